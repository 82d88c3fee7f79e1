"""Pieces of prompt text that the application named itself."""

import re
from threading import Lock
from typing import get_args

from msgspec import Struct

from cachewhy.outline import FixClass

_MAX_PIECES = 2048
_MAX_CHARACTERS = 8_000_000
# A shorter piece could stand anywhere by chance, so it counts only as the value of a line.
_DISTINCTIVE_CHARACTERS = 12


class Declaration(Struct, frozen=True, gc=False):
    name: str
    fix_class: FixClass | None


class _Pieces:
    """The latest pieces, by their text. It is global because text crosses threads and tasks."""

    def __init__(self) -> None:
        self.declared: dict[str, Declaration] = {}
        self._characters = 0
        self._trimming = Lock()

    def add(self, piece: str, declaration: Declaration) -> None:
        if self.declared.pop(piece, None) is None:
            self._characters += len(piece)
        self.declared[piece] = declaration
        full = len(self.declared) > _MAX_PIECES or self._characters > _MAX_CHARACTERS
        # Never waits: the caller is the application, perhaps in a freshly forked child.
        if full and self._trimming.acquire(blocking=False):
            for old in list(self.declared)[: len(self.declared) // 2 + 1]:
                self.declared.pop(old, None)
            self._characters = sum(map(len, list(self.declared)))
            self._trimming.release()


_pieces = _Pieces()


def source(
    name: str, text: str, *, delivered_by_tools: bool = False, fix_class: FixClass | None = None
) -> str:
    """Name a piece of a prompt, and return it unchanged.

        system = RULES + cachewhy.source("tasks", render_tasks())

    `delivered_by_tools=True` says that tool calls or results already tell the model of every
    change, so freezing the piece is safe (class A). `fix_class` sets the class outright:
    "A" freeze, "B" append at the tail, "C" attach to the turn.
    """
    if fix_class not in (None, *get_args(FixClass)):
        raise ValueError(f'fix_class must be "A", "B" or "C", not {fix_class!r}')
    if isinstance(text, str) and (piece := text.strip()):
        fix_class = fix_class or ("A" if delivered_by_tools else None)
        _pieces.add(piece, Declaration(str(name), fix_class))
    return text


def declared_lines(text: str) -> dict[int, Declaration]:
    """For each of the text's lines that holds a declared piece, its declaration."""
    if not _pieces.declared:
        return {}
    whole_lines = set(text.split("\n"))
    found: dict[int, Declaration] = {}
    # Longest first, so that a piece declared inside another keeps its own name.
    for piece, declaration in sorted(_pieces.declared.copy().items(), key=lambda p: -len(p[0])):
        opening = piece.split("\n", 2)
        if len(opening) == 3 and opening[1] not in whole_lines:
            continue
        if (start := _find(piece, text)) >= 0:
            first = text.count("\n", 0, start)
            found |= dict.fromkeys(range(first, first + piece.count("\n") + 1), declaration)
    return found


def _find(piece: str, text: str) -> int:
    start = text.find(piece)
    if start < 0 or len(piece) >= _DISTINCTIVE_CHARACTERS:
        return start
    match = re.search(rf"(?m)(?:^|[:=：] ?)({re.escape(piece)})[ .]*$", text)
    return match.start(1) if match else -1
