"""Splits a text into sections. A paragraph that was seen before is not read line by line again."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

from cachewhy.memo import Memo
from cachewhy.sources import Declaration
from cachewhy.titles import (
    BANNER_RANK,
    BULLET,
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

_REMEMBERED_CHARACTERS = 2_000_000


class Passage(Struct):
    """A section's text: its lines that are not blank, and the titles around it, outermost first."""

    titles: tuple[Title, ...]
    declaration: Declaration | None
    lines: list[str]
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


class _State(Struct, frozen=True):
    """All that a paragraph's structure depends on, besides its own text."""

    end_tags: frozenset[str]
    titles: tuple[Title, ...] = ()
    fenced: bool = False
    after_colon: bool = False
    bullets: int = 0


class _Run(Struct):
    """Lines of one paragraph under the same titles, with their numbers in that paragraph."""

    titles: tuple[Title, ...]
    opens_section: bool
    lines: list[str] = []
    numbers: list[int] = []


class Splitter:
    def __init__(self) -> None:
        self._seen: Memo[tuple[_State, str], tuple[list[_Run], _State]] = Memo(
            _REMEMBERED_CHARACTERS
        )

    def split(self, text: str, declared: Mapping[int, Declaration]) -> list[Passage]:
        """`declared` names the source of some lines, by their number."""
        passages: list[Passage] = []
        for run, declaration, lines in self._pieces(text, declared):
            last = passages[-1] if passages else None
            goes_on = last and last.titles == run.titles and not run.opens_section
            if last and last.declaration == declaration and (declaration or goes_on):
                last.lines += lines
                continue
            listed = last and BULLET.match(lines[0].lstrip())
            opening = f"list {last.opening}" if last and listed else lines[0]
            passages.append(
                Passage(run.titles, declaration, [*lines], opening[:MAX_HEADING_CHARACTERS])
            )
        return passages

    def _pieces(
        self, text: str, declared: Mapping[int, Declaration]
    ) -> Iterator[tuple[_Run, Declaration | None, list[str]]]:
        state, start = _State(frozenset(END_TAG.findall(text))), 0
        for paragraph in text.split("\n\n"):
            key = state, paragraph
            runs, state = self._seen.get(key) or self._seen.put(
                key, _read(*key), len(paragraph) + 200
            )
            if not declared:
                yield from ((run, None, run.lines) for run in runs)
                continue
            for run in runs:
                sources = [declared.get(start + number) for number in run.numbers]
                for source, group in groupby(zip(sources, run.lines, strict=True), lambda p: p[0]):
                    yield run, source, [line for _, line in group]
            start += paragraph.count("\n") + 2


def _read(state: _State, paragraph: str) -> tuple[list[_Run], _State]:
    end_tags, titles, fenced, after_colon, bullets = astuple(state)
    lines, runs, after_blank = paragraph.split("\n"), list[_Run](), not fenced
    for number, raw in enumerate(lines):
        if not (line := raw.strip()):
            after_blank = not fenced
            continue
        fenced ^= line.startswith("```") and line.count("```") == 1
        # A label or key reaches to the end of its paragraph. A list belongs to the text that
        # introduces it, and its items may stand apart, but a second list is a new paragraph.
        bullet = BULLET.match(line)
        in_list = bullet and bullets < 2 and not (titles and titles[-1].rank == KEY_RANK)
        if new_paragraph := after_blank and not in_list and not after_colon:
            titles = tuple(title for title in titles if title.rank < LABEL_RANK)
        underlined = number + 1 < len(lines) and bool(UNDERLINE.fullmatch(lines[number + 1]))
        title = None if fenced else title_of(line, end_tags, titles, after_blank, underlined)
        if title:
            titles = (*enclosing(titles, title), title)
        opens = bool(title) or (new_paragraph and not titles)
        if opens or not runs or runs[-1].titles != titles:
            runs.append(_Run(titles, opens))
        runs[-1].lines.append(raw)
        runs[-1].numbers.append(number)
        if line.endswith(">") and not fenced:
            titles = closed(titles, line)
        bullets = min(2, (0 if after_blank else bullets) + 1) if bullet else 0
        after_blank, after_colon = False, line[-1] in ":："
    return runs, _State(end_tags, titles, fenced, after_colon, bullets)
