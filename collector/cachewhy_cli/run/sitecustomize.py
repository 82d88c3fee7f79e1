"""Instruments each Python process of a run. A copy of it is first on their PYTHONPATH.

The process may have another environment or version of Python, so this file needs nothing but an
old standard library. Where the SDK cannot be loaded, the proxy sees the calls.
"""

import json
import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

_FOLDER = Path(__file__).parent


class _Lender:
    """Finds a few packages in cachewhy's own environment, and shows nothing else of it."""

    def __init__(self, folders: "dict[str, str]") -> None:
        self._folders = folders

    def find_spec(self, name: str, *_: Any) -> Any:
        return PathFinder.find_spec(name, [self._folders[name]]) if name in self._folders else None


def _instrument(plan: Any) -> None:
    # The SDK must be the one that the report is made by. The program's own libraries come first.
    first, last = _Lender(plan["sdk"]), _Lender(plan["libraries"])
    loaded = set(sys.modules)
    sys.meta_path[:] = [first, *sys.meta_path, last]
    try:
        if sys.version_info < (3, 11):  # noqa: UP036
            raise ImportError("cachewhy needs Python 3.11")
        for name in plan["libraries"]:
            __import__(name)
        __import__("cachewhy").instrument()
    except Exception as error:
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder not in (first, last)]
        for name in set(sys.modules) - loaded:
            if name.partition(".")[0] in {**plan["sdk"], **plan["libraries"]}:
                del sys.modules[name]
        with (_FOLDER / "uninstrumented").open("a", encoding="utf-8") as notes:
            notes.write(f"{sys.executable} ({error})\n")
    else:
        _bypass_proxy(plan["variables"])


def _bypass_proxy(variables: "dict[str, list[str]]") -> None:
    """This process gets the base URLs as they were, and the programs that it starts the proxy's."""
    import subprocess

    for name, (original, proxied) in variables.items():
        if os.environ.get(name) == proxied:
            if original is None:
                del os.environ[name]
            else:
                os.environ[name] = original
            os.putenv(name, proxied)
    start = subprocess.Popen.__init__

    def start_proxied(self: Any, *args: Any, **options: Any) -> None:
        given = options.get("env")
        if given and "CACHEWHY_SPOOL" in given:
            kept = {n: new for n, (old, new) in variables.items() if given.get(n) == old}
            options["env"] = {**given, **kept}
        start(self, *args, **options)

    subprocess.Popen.__init__ = start_proxied  # type: ignore[method-assign]


def _start() -> None:
    sys.path[:] = [folder for folder in sys.path if Path(folder) != _FOLDER]
    _instrument(json.loads((_FOLDER / "plan.json").read_text(encoding="utf-8")))
    # The one that this file hides, if there is one.
    own = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)


if __name__ == "sitecustomize":
    _start()
