"""Splits a text into sections. A paragraph that was seen before is not read line by line again."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

from cachewhy.fingerprint.sources import Declaration
from cachewhy.fingerprint.titles import (
    BANNER_RANK,
    BULLET,
    COLONS,
    END_TAG,
    KEY_RANK,
    LABEL_RANK,
    MAX_HEADING_CHARACTERS,
    UNDERLINE,
    Title,
    closed,
    enclosing,
    title_of,
)
from cachewhy.host.memo import Memo

_REMEMBERED_CHARACTERS = 2_000_000


class Passage(Struct):
    """A section's text: its lines that are not blank, and the titles around it, outermost first.

    The lines come in pieces. A piece that was seen before is the same object, and quick to look up.
    """

    titles: tuple[Title, ...]
    declaration: Declaration | None
    pieces: list[str]
    # What an untitled passage is known by: its first line, or for a list, the text before it.
    opening: str = ""

    @property
    def opener(self) -> Literal["declared", "heading", "subheading", "paragraph"]:
        if self.declaration:
            return "declared"
        if not self.titles:
            return "paragraph"
        # Under a proper heading, deeper ones tend to be the items of a list.
        nested = any(title.rank != 1 for title in self.titles[:-1])
        return "subheading" if nested and self.titles[-1].rank > BANNER_RANK else "heading"


class _State(Struct, frozen=True, cache_hash=True, gc=False):
    """All that a paragraph's structure depends on, besides its own text."""

    end_tags: frozenset[str]
    titles: tuple[Title, ...] = ()
    fenced: bool = False
    after_colon: bool = False
    bullets: int = 0


class _Run(Struct, gc=False):
    """Lines of one paragraph under the same titles, with their numbers in that paragraph."""

    titles: tuple[Title, ...]
    opens_section: bool
    text: str
    numbers: tuple[int, ...]


class Splitter:
    def __init__(self) -> None:
        self._seen: Memo[tuple[_State, str], tuple[tuple[_Run, ...], _State]] = Memo(
            _REMEMBERED_CHARACTERS
        )

    def split(self, text: str, declared: Mapping[int, Declaration]) -> list[Passage]:
        """`declared` names the source of some lines, by their number."""
        passages: list[Passage] = []
        last = None
        for run, declaration, piece in self._pieces(text, declared):
            goes_on = last and not run.opens_section and last.titles == run.titles
            if last and last.declaration == declaration and (declaration or goes_on):
                last.pieces.append(piece)
                continue
            opening = piece[:MAX_HEADING_CHARACTERS].partition("\n")[0]
            if last and BULLET.match(opening.lstrip()):
                opening = f"list {last.opening}"[:MAX_HEADING_CHARACTERS]
            passages.append(last := Passage(run.titles, declaration, [piece], opening))
        return passages

    def _pieces(
        self, text: str, declared: Mapping[int, Declaration]
    ) -> Iterator[tuple[_Run, Declaration | None, str]]:
        state, start = _State(frozenset(END_TAG.findall(text) if "<" in text else ())), 0
        for paragraph in text.split("\n\n"):
            key = state, paragraph
            runs, state = self._seen.get(key) or self._seen.put(
                key, _read(*key), len(paragraph) + 600
            )
            for run in runs:
                sources = declared and [declared.get(start + number) for number in run.numbers]
                if not any(sources):
                    yield run, None, run.text
                    continue
                lines = zip(sources, run.text.split("\n"), strict=True)
                for source, group in groupby(lines, lambda pair: pair[0]):
                    yield run, source, "\n".join(line for _, line in group)
            start += paragraph.count("\n") + 2 if declared else 0


def _read(state: _State, paragraph: str) -> tuple[tuple[_Run, ...], _State]:
    end_tags, titles, fenced, after_colon, bullets = astuple(state)
    lines, after_blank = paragraph.split("\n"), not fenced
    found: list[tuple[tuple[Title, ...], bool, list[int]]] = []
    for number, raw in enumerate(lines):
        if not (line := raw.strip()):
            after_blank = not fenced
            continue
        fenced ^= line[0] == "`" and line.startswith("```") and line.count("```") == 1
        # A label or key reaches to the end of its paragraph. A list belongs to the text that
        # introduces it, and its items may stand apart, but a second list is a new paragraph.
        bullet = BULLET.match(line)
        in_list = bullet and bullets < 2 and not (titles and titles[-1].rank == KEY_RANK)
        if new_paragraph := after_blank and not in_list and not after_colon:
            titles = tuple(title for title in titles if title.rank < LABEL_RANK)
        below = lines[number + 1] if after_blank and number + 1 < len(lines) else ""
        underlined = bool(below and UNDERLINE.fullmatch(below))
        title = None if fenced else title_of(line, end_tags, titles, after_blank, underlined)
        if title:
            titles = (*enclosing(titles, title), title)
        opens = bool(title) or (new_paragraph and not titles)
        if opens or not found or found[-1][0] != titles:
            found.append((titles, opens, []))
        found[-1][2].append(number)
        if line[-1] == ">" and not fenced:
            titles = closed(titles, line)
        bullets = min(2, (0 if after_blank else bullets) + 1) if bullet else 0
        after_blank, after_colon = False, line[-1] in COLONS
    runs = [
        _Run(around, opens, "\n".join([lines[number] for number in numbers]), tuple(numbers))
        for around, opens, numbers in found
    ]
    return tuple(runs), _State(end_tags, titles, fenced, after_colon, bullets)
