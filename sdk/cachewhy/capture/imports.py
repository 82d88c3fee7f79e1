"""Acts on a module once it is imported, without importing it."""

import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any, cast

from cachewhy.host.guard import guard


class ImportWatcher:
    """Passes each of the named modules to `found`, now or when the application imports it."""

    def __init__(self, names: Collection[str], found: Callable[[ModuleType], None]) -> None:
        self._names = names
        self._found = found
        self._searching: set[str] = set()

    def start(self) -> None:
        sys.meta_path.insert(0, self)
        for name in self._names:
            if sys.modules.get(name):
                with guard:
                    # This waits for the module if another thread is still running it.
                    self._found(import_module(name))

    def stop(self) -> None:
        with suppress(ValueError):
            sys.meta_path.remove(self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._names or name in self._searching:
            return None
        self._searching.add(name)
        try:
            spec = find_spec(name)
        finally:
            self._searching.discard(name)
        if spec and spec.loader:
            spec.loader = cast(Any, _Loader(spec, self._found))
        return spec


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec, found: Callable[[ModuleType], None]) -> None:
        self._spec = spec
        self._loader: Any = spec.loader
        self._found = found

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        with guard:
            self._found(module)
