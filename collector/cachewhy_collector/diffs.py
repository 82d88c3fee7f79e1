"""Shows lines of a prompt to a person. They are users' text, of any length and any characters."""

import re
from collections.abc import Sequence
from itertools import zip_longest

_WIDTH = 160
_LEAD = 40
# Controls, which a terminal obeys, and characters that are invisible or turn the text around.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff]"
)


def lines(removed: Sequence[str], added: Sequence[str]) -> list[str]:
    """A diff. A long line is cut down to the place where it differs from its counterpart."""
    starts = [_first_difference(*pair) for pair in zip_longest(removed, added, fillvalue="")]
    return [
        f"{sign} {_excerpt(line, start)}"
        for sign, side in (("-", removed), ("+", added))
        for line, start in zip(side, starts, strict=False)
    ]


def printable(text: str) -> str:
    """One line, in which any character that could act or hide is spelled as an escape."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def _first_difference(old: str, new: str) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(old), len(new)))


def _excerpt(line: str, difference: int) -> str:
    start = difference - _LEAD if difference > _WIDTH - _LEAD else 0
    end = start + _WIDTH
    return f"{'…' * (start > 0)}{line[start:end]}{'…' * (end < len(line))}"
