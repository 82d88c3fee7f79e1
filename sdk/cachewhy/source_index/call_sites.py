"""Reads a call's frames: which are the application's, and which framework stands below them."""

from functools import lru_cache
from types import CodeType
from typing import NamedTuple

from cachewhy.capture.frames import Frames
from cachewhy.model import frameworks
from cachewhy.model.call import MAX_STACK
from cachewhy.model.outline import Location
from cachewhy.source_index import modules


class CallSite(NamedTuple):
    stack: tuple[Location, ...]
    framework: str


class _File(NamedTuple):
    # Only if it is the application's.
    name: str = ""
    framework: str = ""


def read(frames: Frames) -> CallSite:
    """The framework is the outermost one that the application's innermost frame called.

    One further out only called the application, as an agent calls a tool.
    """
    stack: dict[tuple[str, str], Location] = {}
    framework = ""
    for code, instruction in frames:
        file = _file(code.co_filename)
        if file.name:
            line, function = _place(code, instruction)
            stack.setdefault((file.name, function), Location(file.name, line, function))
            if len(stack) == MAX_STACK:
                break
        elif file.framework and not stack and not _is_part(file.framework, framework):
            framework = file.framework
    return CallSite(tuple(stack.values()), framework)


def _is_part(outer: str, inner: str) -> bool:
    """LangChain's agents run inside its core's runnables, as well as around its models."""
    return outer.startswith(f"{inner}-")


@lru_cache(maxsize=8192)
def _file(path: str) -> _File:
    module = modules.at(path)
    if module is None:
        return _File()
    if module.installed and (framework := frameworks.of_file(module.file)):
        return _File(framework=framework)
    if module.installed and not modules.uses_cachewhy(module.package):
        return _File()
    return _File(module.file.encode(errors="replace").decode())


@lru_cache(maxsize=4096)
def _place(code: CodeType, instruction: int) -> tuple[int, str]:
    """A lambda or a comprehension goes by the function that it stands in."""
    lines = (line for start, end, line in code.co_lines() if start <= instruction < end)
    named = [name for name in code.co_qualname.split(".") if not name.startswith("<")]
    return next(lines, None) or code.co_firstlineno, named[-1] if named else ""
