"""Pieces of prompt text that the application named itself."""

import re
from threading import Lock
from typing import get_args

from msgspec import Struct

from cachewhy.model.outline import FixClass

_MAX_PIECES = 2048
_MAX_CHARACTERS = 8_000_000
# A shorter piece could stand anywhere by chance, so it counts only as the value of a line.
_DISTINCTIVE_CHARACTERS = 12


class Declaration(Struct, frozen=True, gc=False):
    name: str
    fix_class: FixClass | None


class _Piece(Struct, eq=False, gc=False):
    text: str
    declaration: Declaration
    # How many more times it was declared than found, and the lines in which it was last found.
    awaited: int
    lines: frozenset[int] = frozenset()


class _Pieces:
    """The latest pieces, by their text. It is global because text crosses threads and tasks."""

    def __init__(self) -> None:
        self.declared: dict[str, _Piece] = {}
        self._newest_by_name: dict[str, _Piece] = {}
        self._characters = 0
        self._trimming = Lock()

    def add(self, text: str, declaration: Declaration) -> None:
        if (piece := self.declared.pop(text, None)) is None:
            piece = _Piece(text, declaration, 0)
            self._characters += len(text)
        piece.declaration = declaration
        piece.awaited += 1
        self.declared[text] = self._newest_by_name[declaration.name] = piece
        count = max(len(self.declared), len(self._newest_by_name))
        full = count > _MAX_PIECES or self._characters > _MAX_CHARACTERS
        # Never waits: the caller is the application, perhaps in a freshly forked child.
        if full and self._trimming.acquire(blocking=False):
            self._trim()
            self._trimming.release()

    def candidates(self, lines: set[int]) -> set[_Piece]:
        """Most pieces are old values, so one that was found is expected only in the same lines."""
        likely = [p for p in list(self.declared.values()) if p.awaited or p.lines <= lines]
        return {*likely, *list(self._newest_by_name.values())}

    def _trim(self) -> None:
        """Drops half. A name's newest piece goes last: it may be a constant, declared only once."""
        newest = set(self._newest_by_name.values())
        pieces = sorted(self.declared.copy().values(), key=newest.__contains__)
        for piece in pieces[: len(pieces) // 2 + 1]:
            self.declared.pop(piece.text, None)
        kept = list(self.declared.values())
        self._newest_by_name = {piece.declaration.name: piece for piece in kept}
        self._characters = sum(len(piece.text) for piece in kept)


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


def may_be_declared() -> bool:
    return bool(_pieces.declared)


def declared_lines(text: str) -> dict[int, Declaration]:
    """For each of the text's lines that holds a declared piece, its declaration."""
    if not _pieces.declared:
        return {}
    lines = list(map(hash, text.split("\n")))
    whole_lines = set(lines)
    found: dict[int, Declaration] = {}
    # Longest first, so that a piece declared inside another keeps its own name.
    for piece in sorted(_pieces.candidates(whole_lines), key=lambda p: (-len(p.text), p.text)):
        opening = piece.text.split("\n", 2)
        if len(opening) == 3 and hash(opening[1]) not in whole_lines:
            continue
        if (start := _find(piece.text, text)) >= 0:
            first = text.count("\n", 0, start)
            end = first + piece.text.count("\n") + 1
            found |= dict.fromkeys(range(first, end), piece.declaration)
            piece.awaited, piece.lines = max(piece.awaited - 1, 0), frozenset(lines[first:end])
    return found


def _find(piece: str, text: str) -> int:
    start = text.find(piece)
    if start < 0 or len(piece) >= _DISTINCTIVE_CHARACTERS:
        return start
    match = re.search(rf"(?m)(?:^|[:=：] ?)({re.escape(piece)})[ .]*$", text)
    return match.start(1) if match else -1
