"""Finds template files, and tells them from files that hold users' text.

Neither its folder nor its looks make a file code, since users have templates too. Only the code
can vouch for a file, by spelling out its path, or an installer, by having recorded its bytes.
A user can also put a file at a path that the code spells, so it must have come with the code.
"""

import os
import re
import time
from base64 import urlsafe_b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import islice
from pathlib import Path

from cachewhy.host.notices import log
from cachewhy.source_index.checkout import Checkout
from cachewhy.source_index.document import Document, read_template
from cachewhy.source_index.mentions import SUFFIXES, TEMPLATE_SUFFIXES, Mention, Mentions
from cachewhy.source_index.modules import LARGEST_FILE_BYTES, Module, installed_files

_STARTED = time.time()
_MOST_FILES, _MOST_ENTRIES = 2000, 20_000
_DEEPEST = 6
# A checkout, a copy or an image's layer puts all its files on disk within this time.
_DEPLOY_SECONDS = 60
_REPLACED = (
    "cachewhy will not send the headings of %s, which could be a user's file: it did not come with"
    " the code. If it is yours, add it to git, or deploy it together with the code."
)
# Libraries ship much other text, which is not worth reading.
_PROMPT_OF_LIBRARY = re.compile(r"prompt|template", re.IGNORECASE)


class Templates:
    def __init__(self, started: float = _STARTED) -> None:
        """A file that has changed since `started` is data."""
        self.mentions = Mentions()
        self._code_arrivals: set[float] = set()
        self._started = started
        self._roots: set[Path] = set()
        self._seen: set[Path] = set()

    def note(self, root: Path, file: str, source: str) -> None:
        """Take in one of the application's source files."""
        self.mentions.note(root, file, source)
        with suppress(OSError):
            self._code_arrivals.add(_arrival(root / file))

    def new(self, modules: list[tuple[Module, str]]) -> Iterator[Document]:
        """The templates that these newly imported modules bring with them."""
        own = [(module, source) for module, source in modules if not module.library]
        for module, source in own:
            self.note(module.root, module.file, source)
            if not module.installed:
                self._roots.update(_project_folders(module.root))
        for package in {(m.root, m.package, m.library) for m, _ in modules if m.installed}:
            yield from self._installed(*package)
        if own:
            yield from self.named(self._roots)

    def named(self, roots: Iterable[Path]) -> Iterator[Document]:
        """The files below `roots` that the code names, and those that its templates include."""
        # Innermost first, so that a file ends up named from the application's root.
        roots = sorted(roots, key=lambda root: -len(root.parts))
        known = None
        while known != len(self._seen):
            known = len(self._seen)
            files = {
                path: root
                for root in roots
                for path in islice(self._walk(root), _MOST_FILES)
                if not self.mentions.is_written(path.relative_to(root).as_posix())
            }
            for path, mentions in self.mentions.resolve(files).items():
                with suppress(OSError, UnicodeError):
                    if data := self._read(path):
                        yield self._named(path, files[path], data, mentions)

    def _named(self, path: Path, root: Path, data: bytes, mentions: list[Mention]) -> Document:
        """Code also names files of notes, so headings are its own only in a file that it fills."""
        file, text = path.relative_to(root).as_posix(), data.decode("utf-8-sig")
        fillers = [mention for mention in mentions if mention.fills(text)]
        if fillers and not self._came_with_code(path, root, data):
            log.warning(_REPLACED, file)
            fillers = []
        for mention in fillers:
            self.mentions.note_includes(path, text, mention)
        return _document(file, "", text, nameable=bool(fillers))

    def _came_with_code(self, path: Path, root: Path, data: bytes) -> bool:
        if (checkout := Checkout(root)).tracks(path):
            return checkout.holds(path, data)
        arrival = _arrival(path)
        return any(abs(arrival - other) <= _DEPLOY_SECONDS for other in self._code_arrivals)

    def _installed(self, root: Path, package: str, library: str) -> Iterator[Document]:
        for file, recorded in installed_files(root).get(package, {}).items():
            if library:
                wanted = file.endswith(TEMPLATE_SUFFIXES) or bool(_PROMPT_OF_LIBRARY.search(file))
            else:
                wanted = not self.mentions.is_written(file)
            if wanted and file.endswith(SUFFIXES):
                with suppress(OSError, UnicodeError):
                    if (data := self._read(root / file)) and recorded in ("", _digest(data)):
                        yield _document(file, library, data.decode("utf-8-sig"), nameable=True)

    def _walk(self, folder: Path, depth: int = 0) -> Iterator[Path]:
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in islice(entries, _MOST_ENTRIES):
                if not entry.is_dir():
                    if self.mentions.of(entry.name):
                        yield folder / entry.name
                elif entry.name in self.mentions.folders and depth < _DEEPEST:
                    yield from self._walk(folder / entry.name, depth + 1)

    def _read(self, path: Path) -> bytes:
        if path in self._seen or len(self._seen) >= _MOST_FILES:
            return b""
        self._seen.add(path)
        status = path.stat()
        fits = status.st_mtime <= self._started and status.st_size <= LARGEST_FILE_BYTES
        return path.read_bytes() if fits and path.is_file() else b""


def _document(file: str, library: str, text: str, *, nameable: bool) -> Document:
    document = Document(file, library, nameable=nameable)
    read_template(document, text.replace("\r\n", "\n"))
    return document


def _arrival(path: Path) -> float:
    """When these bytes got here. A copy can keep the time of the last edit, but not this one."""
    status = path.stat()
    return max(status.st_ctime, status.st_mtime)


def _digest(data: bytes) -> str:
    """As an installer records it."""
    return "sha256=" + urlsafe_b64encode(sha256(data).digest()).decode().rstrip("=")


def _project_folders(root: Path) -> list[Path]:
    """Not any working directory: a command-line tool runs among its user's files."""
    folders = [root]
    with suppress(OSError):
        if root.name == "src" or root.parent == Path.cwd():
            folders.append(root.parent)
    return [folder for folder in folders if folder.name]
