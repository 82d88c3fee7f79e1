"""Finds the modules that the process has imported, and tells the application from libraries."""

import re
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from msgspec import Struct

from cachewhy.host.pace import breathe

# Parsing holds the GIL throughout, and a larger file is generated code or data.
LARGEST_FILE_BYTES = 500_000

_OWN = {"cachewhy", "cachewhy_cli", "cachewhy_collector", "cachewhy_dashboard"}
_SITE_FOLDERS = ("site-packages", "dist-packages")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_IMPORTS_CACHEWHY = re.compile(r"^[ \t]*(?:import|from) cachewhy\b", re.MULTILINE)


class Module(Struct):
    # The folder it is imported from, and its path below that.
    root: Path
    file: str
    loader: Any
    library: str = ""

    @property
    def package(self) -> str:
        return self.file.partition("/")[0]

    @property
    def installed(self) -> bool:
        return self.root.name in _SITE_FOLDERS or self.package in installed_files(self.root)

    def read(self) -> str:
        """Its source, or nothing if that is missing or too large."""
        breathe()
        path = self.root / self.file
        with suppress(OSError, ImportError, SyntaxError, ValueError):
            # The loader can also read from a zip file.
            read = getattr(self.loader, "get_data", None)
            data = read(str(path)) if read else path.read_bytes()
            if len(data) <= LARGEST_FILE_BYTES:
                return decode_source(data)
        return ""


class Modules:
    def __init__(self) -> None:
        self._count = 0
        self._seen: set[str] = set()
        self._applications: set[str] = set()

    def new(self) -> list[tuple[Module, str]]:
        """The modules imported since the last call, each with its source."""
        if len(sys.modules) == self._count:
            return []
        loaded = sys.modules.copy()
        self._count = len(loaded)
        found = [(module, module.read()) for module in self._unseen(loaded)]
        # An installed package is the application if it is the one that uses cachewhy.
        self._applications.update(
            module.package for module, source in found if _imports_cachewhy(source)
        )
        for module, _ in found:
            if module.installed and module.package not in self._applications:
                module.library = module.package.removesuffix(".py")
        return found

    def _unseen(self, loaded: dict[str, ModuleType]) -> Iterator[Module]:
        for path, (names, loader) in _by_path(loaded).items():
            if path not in self._seen:
                breathe()
                self._seen.add(path)
                if _may_write_prompts(names, path):
                    yield Module(*_split(Path(path).absolute(), names), loader)


def at(path: str) -> Module | None:
    """The module that runs from this file, unless it is ours or the standard library's."""
    if not path.endswith(".py") or _is_standard(path):
        return None
    # Some hosts run a script without importing it.
    names, loader = _loaded(len(sys.modules)).get(path) or ([], None)
    if names and names[0] in _OWN:
        return None
    return Module(*_split(Path(path).absolute(), names), loader)


@cache
def uses_cachewhy(package: str) -> bool:
    """Whether an installed package is the application, by the rule of `Modules`."""
    return any(
        _imports_cachewhy(Module(*_split(Path(path).absolute(), names), loader).read())
        for path, (names, loader) in _loaded(len(sys.modules)).items()
        if names[0] == package.removesuffix(".py") and _may_write_prompts(names, path)
    )


def _imports_cachewhy(source: str) -> bool:
    return "cachewhy" in source and bool(_IMPORTS_CACHEWHY.search(source))


@lru_cache(maxsize=1)
def _loaded(count: int) -> dict[str, tuple[list[str], Any]]:
    """Worked out again when the count of modules has changed."""
    return _by_path(sys.modules.copy())


def _by_path(loaded: dict[str, ModuleType]) -> dict[str, tuple[list[str], Any]]:
    """For each source file, the parts of its module's name, and its loader."""
    found: dict[str, tuple[list[str], Any]] = {}
    for name, module in loaded.items():
        breathe()
        if not issubclass(type(module), ModuleType):
            continue
        # Ordinary attribute access would make a lazy module import itself.
        attributes = object.__getattribute__(module, "__dict__")
        path, loader = attributes.get("__file__"), attributes.get("__loader__")
        if name == "__main__":  # A script that has ended loses its __file__ before we flush.
            path = path or getattr(loader, "path", None)
        if isinstance(path, str) and path.endswith(".py") and path not in found:
            found[path] = getattr(attributes.get("__spec__"), "name", name).split("."), loader
    return found


@cache
def installed_files(root: Path) -> dict[str, dict[str, str]]:
    """For each package that an installer put in `root`, the hashes of its files other than code."""
    packages: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for record in root.glob("*.dist-info/RECORD"):
        breathe()
        with suppress(OSError):
            for row in record.read_text("utf-8", "replace").splitlines():
                file, _, rest = row.partition(",")
                files = packages[file.partition("/")[0]]
                if not file.endswith((".py", ".pyc", ".pyi")):
                    files[file] = rest.partition(",")[0]
    return dict(packages)


def _may_write_prompts(names: list[str], path: str) -> bool:
    if names[0] in _OWN:
        return False
    if any(folder in path for folder in _SITE_FOLDERS):
        # Generated API models: nine tenths of the providers' modules, with no prompt in them.
        return "types" not in names[1:-1]
    return not _is_standard(path)


def _is_standard(path: str) -> bool:
    return path.startswith(_STANDARD_LIBRARY) and not any(f in path for f in _SITE_FOLDERS)


def _split(path: Path, names: list[str]) -> tuple[Path, str]:
    """Split a path so that the second half shows no folder but those in the module's name."""
    root = path.parent
    if not names:
        root = next((folder for folder in path.parents if folder.name in _SITE_FOLDERS), root)
    for name in reversed(names if path.stem == "__init__" else names[:-1]):
        if root.name != name:
            break
        root = root.parent
    return root, path.relative_to(root).as_posix()
