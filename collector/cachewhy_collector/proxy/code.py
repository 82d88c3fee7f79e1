"""Indexes the code of an application that runs elsewhere, so that its headings can be named."""

import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from cachewhy.source_index import CodeIndex
from cachewhy.source_index.catalog import Catalog
from cachewhy.source_index.checkout import Checkout
from cachewhy.source_index.document import Document
from cachewhy.source_index.modules import LARGEST_FILE_BYTES
from cachewhy.source_index.python import read_module
from cachewhy.source_index.templates import Templates
from cachewhy_collector.proxy.strings import SUFFIXES, read_source

_MOST_FILES, _MOST_PATTERNS = 20_000, 200_000
_NOT_THE_APPLICATION = {
    "__tests__", "build", "dist", "node_modules", "site-packages", "target", "test", "tests",
    "vendor", "venv",
}  # fmt: skip
# Frameworks and build tools find the code in these without an import.
_CUSTOMARY_FOLDERS = {"api", "app", "cmd", "java", "lib", "main", "pages", "routes", "src"}
# Statements only: the prose of a prompt also says "from" and "use".
_IMPORTS = re.compile(
    r"""^[ \t]*(?:
        from[ ][\w.]+[ ]import[ ](?:\([^()]*|.*)
        | import[ ]\([^()]*
        | (?:import|using|(?:pub[ ])?(?:mod|use))[ ](?:static[ ])?[\w.:\\]+(?=[ ]as[ ]|[;,{]|$).*
    ) | \b(?:from|import|require|require_once|require_relative)[ (]+["'][^"'\n]+""",
    re.MULTILINE | re.VERBOSE,
)
_WORD = re.compile(r"[\w-]+")


class _Source(NamedTuple):
    root: Path
    file: str
    text: str

    @property
    def path(self) -> Path:
        return self.root / self.file


class FolderIndex(CodeIndex):
    """Reads the folders once, now: a file that is written later could hold a user's words."""

    def __init__(self, folders: Iterable[Path]) -> None:
        super().__init__()
        self._catalog = catalog = _Folders(folders, time.time())
        self.files = catalog.files


class LateIndex(CodeIndex):
    """Reads the folder on the worker's thread, without the files written since `started`."""

    def __init__(self, folder: Path, started: float) -> None:
        super().__init__()
        self._folder, self._started = folder, started

    def refresh(self) -> None:
        if not isinstance(self._catalog, _Folders):
            self._catalog = _Folders([self._folder], self._started)


class _Folders(Catalog):
    def __init__(self, folders: Iterable[Path], started: float) -> None:
        super().__init__()
        self.files = patterns = 0
        for document in _documents(folders, started):
            self._add(document)
            self.files += 1
            patterns += len(document.patterns)
            if patterns > _MOST_PATTERNS:
                break

    def refresh(self) -> None:
        """The modules of this process are the proxy's own, and write no prompt."""


def _documents(folders: Iterable[Path], started: float) -> Iterator[Document]:
    roots = [folder.resolve() for folder in folders]
    templates = Templates(started=started)
    sources = (source for root in roots for source in _sources(root, started))
    for source in _code(list(islice(sources, _MOST_FILES))):
        templates.note(*source)
        read = read_module if source.file.endswith(".py") else read_source
        with suppress(SyntaxError, ValueError, RecursionError):
            document = Document(source.file, library="")
            read(document, source.text)
            yield document
    yield from templates.named(roots)


def _code(sources: list[_Source]) -> Iterator[_Source]:
    """Users upload source files too, so git or an import must vouch for those further down."""
    if not sources:
        return
    checkouts = {root: Checkout(root) for root in {source.root for source in sources}}
    # Such as `src/main/java/com/shop`, if no source file lies outside it.
    top = Path(os.path.commonpath([source.path.parent for source in sources]))
    needs = {source: _names(source, top) for source in sources}
    found = [s for s in sources if not needs[s] or checkouts[s.root].tracks(s.path)]
    waiting = set(sources).difference(found)
    imported: set[str] = set()
    while found:
        yield from found
        lines = (line for source in found for line in _IMPORTS.findall(source.text))
        imported.update(word for line in lines for word in _WORD.findall(line))
        found = sorted(source for source in waiting if needs[source] <= imported)
        waiting.difference_update(found)


def _names(source: _Source, top: Path) -> set[str]:
    """What imports must say for the file to count. Nothing, at the top or in a customary folder."""
    path = source.path
    below = path.parent.relative_to(top if top.is_relative_to(source.root) else source.root)
    folders = set(below.parts) - _CUSTOMARY_FOLDERS
    by_folder = path.stem in ("__init__", "index", "mod") or path.suffix in (".cs", ".go")
    return folders if by_folder or not folders else {*folders, path.stem}


def _sources(root: Path, started: float) -> Iterator[_Source]:
    for folder, inner, names in os.walk(root):
        inner[:] = sorted(n for n in inner if n[0] != "." and n not in _NOT_THE_APPLICATION)
        for path in (Path(folder, name) for name in sorted(names)):
            with suppress(OSError, ValueError):
                is_source = path.suffix == ".py" or path.suffix in SUFFIXES
                is_plain = is_source and path.is_file() and not path.is_symlink()
                is_small = is_plain and path.stat().st_size <= LARGEST_FILE_BYTES
                if is_small and not started < path.stat().st_mtime <= time.time():
                    file = path.relative_to(root).as_posix()
                    yield _Source(root, file, path.read_text("utf-8-sig"))
