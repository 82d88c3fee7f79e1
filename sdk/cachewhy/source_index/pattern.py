"""One line of a literal or a template: fixed text around holes."""

import re
from collections.abc import Iterator
from string import punctuation

from msgspec import Struct

from cachewhy.model.outline import Location

HOLE = "\0"
# First and last line, inclusive.
LineRange = tuple[int, int]

# The weight of about two words: less than this turns up by chance.
PHRASE = 12
# A heading's markup makes chance as unlikely as this many letters do.
_MARKUP_WEIGHT = 9
_KEY_SIZES = (24, 12, 8, 4, 2)
_LONGEST_SEARCHED = 4000
_WORDS_FILED, _SHORTEST_WORD = 2, 4
_PUNCTUATION = bytes.maketrans(punctuation.encode(), b" " * len(punctuation))

_HEADING = re.compile(
    r"#{1,6} .+|<[^<>]+>|\*\*.+\*\*:?|[=~#*━─═-]{2,} ?[\w\0].*[=~#━─═-]{2}"
    r"|\[[^\[\]]+\]|【.+】|[A-Z][A-Z &]{4,}"
)
_NOT_LETTER = re.compile(r"[\W\d_]+")


class Pattern(Struct, frozen=True, eq=False, gc=False):
    # The fixed text. A hole lies between each two parts, so "- {x}" is ("- ", "").
    parts: tuple[str, ...]
    location: Location
    # The lines of its file that write the same section.
    reach: LineRange
    weight: int
    heading: bool
    # False in a file that could hold users' data.
    nameable: bool

    @property
    def distinct(self) -> bool:
        """Whether a match means something without the help of the lines around it."""
        if self.weight >= PHRASE:
            return True
        return not self.location.library and self.labelled and weigh(self.parts[0]) >= 3

    @property
    def labelled(self) -> bool:
        return any(":" in part or "：" in part for part in self.parts)

    @property
    def frames_value(self) -> bool:
        """Whether it has a hole with fixed text on both sides."""
        return sum(map(bool, self.parts)) > 1

    def match(self, line: str) -> list[int] | None:
        """Where each part starts in `line`. Never backtracks, whatever the line holds."""
        if len(self.parts) == 1:
            return [0] if line == self.parts[0] else None
        first, *middle, last = self.parts
        if not last:
            line += " "  # "Notes: {x}" with nothing in x has lost its space.
        if not (line.startswith(first) and line.endswith(last, len(first))):
            return None
        starts, position, end = [0], len(first), len(line) - len(last)
        for part in middle:
            if (start := line.find(part, position, end)) < 0:
                return None
            starts.append(start)
            position = start + len(part)
        return [*starts, end]

    def stands_in(self, line: str) -> bool:
        """Whether it may have written a piece of `line`."""
        position = 0
        for part in self.parts:
            if (start := line.find(part, position)) < 0:
                return False
            position = start + len(part)
        return True

    def fixed_text(self, line: str, title: str) -> str:
        """`title`, which stands in `line`, with an ellipsis for whatever came through a hole."""
        low = line.find(title)
        starts = self.match(line)
        if low < 0 or starts is None:
            return ""
        text, position, high = "", low, low + len(title)
        for start, part in zip(starts, self.parts, strict=True):
            if piece := part[max(low - start, 0) : max(high - start, 0)]:
                text += "…" * (start > position) + piece
                position = max(start, low) + len(piece)
        return text + "…" * (position < high)


def weigh(text: str) -> int:
    """Letters, counting double in scripts such as Chinese, where two make a word."""
    letters = _NOT_LETTER.sub("", text)
    wide = 0 if letters.isascii() else sum(letter >= "\u2e80" for letter in letters)
    return len(letters) + wide


def is_heading(line: str) -> bool:
    if len(line) > 120:
        return False
    return line.endswith((":", "：")) or _HEADING.fullmatch(line) is not None


def weigh_line(text: str) -> int:
    weight = weigh(text)
    return weight + _MARKUP_WEIGHT * bool(weight >= 3 and _HEADING.fullmatch(text[:120]))


def keys_of_part(part: str) -> Iterator[str]:
    """What to file fixed text under: its opening, its ending and, for mid-line, its long words."""
    text = part.strip()
    for size in _KEY_SIZES:
        if len(text) >= size:
            yield text[:size]
            yield text[-size:] + "\n"
            if part[0] == " " or len(text) >= PHRASE:
                words = sorted(_words(text[: _LONGEST_SEARCHED // 4]), key=len)[-_WORDS_FILED:]
                yield from (word for word in words if len(word) >= _SHORTEST_WORD)
            return


def _words(text: str) -> list[str]:
    """In scripts without spaces, clauses. Bytes translate many times faster than text."""
    spaced = text.replace("。", " ").replace("，", " ").encode(errors="replace")
    return spaced.translate(_PUNCTUATION).decode().split()


def keys_of_line(line: str) -> list[str]:
    """The keys under which a pattern that matches `line` may be filed."""
    keys = _words(line[:_LONGEST_SEARCHED])
    ending = line[-_KEY_SIZES[0] :] + "\n"
    for size in _KEY_SIZES:
        keys += line[:size], ending[-size - 1 :]
    return keys
