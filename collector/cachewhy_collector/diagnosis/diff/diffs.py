"""Shows lines of a prompt to a person. They are users' text, of any length and any characters."""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Literal
from unicodedata import normalize

from msgspec import Struct

# Characters that are kept on either side of a change.
_CONTEXT, _TERMINAL_CONTEXT = 150, 40
_TURNING = "\u202a-\u202e\u2066-\u2069"
# Controls, which a terminal obeys, and characters that are invisible or turn the text around.
_UNPRINTABLE = re.compile(f"[\x00-\x1f\x7f-\x9f\u200b\u2028\u2029{_TURNING}\ud800-\udfff\ufeff]")
_OVERRIDES = re.compile(f"[{_TURNING}]")
# Unicode counts these as marks and letters, but they have no ink.
_BLANK = re.compile("[\u034f\u115f\u1160\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_WORD_START, _WORD_END = re.compile(r"(?<!\w)\w{1,16}\Z"), re.compile(r"\w{1,16}(?!\w)")


class Run(Struct):
    text: str
    changed: bool
    # The text is an escape, which stands for what could not be seen.
    spelled: bool


class Line(Struct):
    sign: Literal["-", "+"]
    runs: list[Run]


class _Split(Struct):
    """A line around the place where it differs from its counterpart."""

    before: str
    changed: str
    after: str
    # What the counterpart has in that place. None if the line has no counterpart.
    instead: str | None


def excerpts(own: Sequence[str], others: Sequence[str]) -> tuple[str, ...]:
    """The lines of one side of a diff, the long ones cut down to where they differ."""
    if all(len(line) <= 4 * _CONTEXT for line in own):
        return tuple(own)
    return tuple(cut.before + cut.changed + cut.after for cut in _splits(own, others, _CONTEXT))


def marked(removed: Sequence[str], added: Sequence[str], context: int = _CONTEXT) -> list[Line]:
    return [
        *(Line("-", _runs(split)) for split in _splits(removed, added, context)),
        *(Line("+", _runs(split)) for split in _splits(added, removed, context)),
    ]


def lines(removed: Sequence[str], added: Sequence[str], left_out: int = 0) -> list[str]:
    """A diff in plain text."""
    found = marked(removed, added, _TERMINAL_CONTEXT)
    shown = [f"{line.sign} {''.join(run.text for run in line.runs)}" for line in found]
    return [*shown, f"  … and {left_out:,} more"] if shown and left_out else shown


def printable(text: str) -> str:
    """One line, in which any character that could act or hide is spelled as an escape."""
    return _UNPRINTABLE.sub(lambda match: _escape(match[0]), text)


def without_overrides(text: str) -> str:
    """The characters that turn the text behind them around are spelled as escapes."""
    return _OVERRIDES.sub(lambda match: _escape(match[0]), text)


def _splits(own: Sequence[str], others: Sequence[str], context: int) -> Iterator[_Split]:
    """A line's counterpart is the one that shares the most at its two ends."""
    for line in own:
        ends = [(*_shared_ends(line, other), other) for other in others]
        start, end, other = max(ends, key=lambda each: each[0] + each[1], default=(0, 0, ""))
        unlike = 4 * (start + end) < min(len(line), len(other)) and (own[1:] or others[1:])
        if unlike or not other:
            yield _cut(_Split("", line, "", None), context)
        else:
            stop, instead = len(line) - end, other[start : len(other) - end]
            yield _cut(_Split(line[:start], line[start:stop], line[stop:], instead), context)


def _shared_ends(a: str, b: str) -> tuple[int, int]:
    """How many characters are the same at the start, and then at the end."""
    most = min(len(a), len(b))
    start = bisect(range(1, most + 1), False, key=lambda n: a[:n] != b[:n])
    return start, bisect(range(1, most - start + 1), False, key=lambda n: a[-n:] != b[-n:])


def _cut(split: _Split, context: int) -> _Split:
    before, changed, after = split.before, split.changed, split.after
    if len(before) + len(changed) + len(after) <= 4 * context:
        return split
    if len(changed) > 3 * context + 1:
        changed = f"{changed[: 2 * context]}…{changed[-context:]}"
    before = f"…{before[-context:]}" if len(before) > context else before
    after = f"{after[:context]}…" if len(after) > context else after
    return _Split(before, changed, after, split.instead)


def _runs(split: _Split) -> list[Run]:
    before, changed, after = split.before, split.changed, split.after
    if split.instead is None:
        return _spelled(changed, changed=False)
    if _looks(changed, after) == _looks(split.instead, after):
        middle = [Run("".join(map(_escape, changed)), True, True)] if changed else []
    else:
        # Whole words, or joined letters and their accents would come apart.
        if changed[:1].isalnum() and (start := _WORD_START.search(before)):
            before, changed = before[: start.start()], start[0] + changed
        if changed[-1:].isalnum() and (end := _WORD_END.match(after)):
            changed, after = changed + end[0], after[end.end() :]
        middle = _spelled(changed, changed=True)
    return [*_spelled(before, changed=False), *middle, *_spelled(after, changed=False)]


def _looks(text: str, after: str) -> str:
    """The same for two texts that a reader could not tell apart."""
    return normalize("NFKC", text if after else text.rstrip())


def _spelled(text: str, *, changed: bool) -> list[Run]:
    groups = groupby(text, lambda c: not c.isprintable() or bool(_BLANK.match(c)))
    return [
        Run("".join(map(_escape, run) if hidden else run), changed, hidden)
        for hidden, run in groups
    ]


def _escape(character: str) -> str:
    return "\\x20" if character == " " else ascii(character)[1:-1]
