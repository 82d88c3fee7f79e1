"""Splits a text into sections by the way people structure prompts."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from cachewhy.sources import Declaration

_HEADING = re.compile(r"(#{1,6}) +(\S.*?)[ #]*")
_BANNER = re.compile(
    r"""[=\-*#~_━─═]{3,}\ *([^\W_].*?)\ *[=\-*#~_━─═]{3,} | ==\ (.+?)\ == | \*\*([^*]+?):?\*\*:?
    | \[\[?([^\W_][^\[\]]+)\]\]? | 【(.+)】 | ([A-Z][A-Z\ &/_-]{3,}[A-Z])""",
    re.VERBOSE,
)
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_TAG = re.compile(r"<([^\W\d][\w.:-]*)(\s[^<>]*)?>")
_LAYOUT_TAG = re.compile(r'<context name="([^"]+)"')
_LABEL = re.compile(r"([^\W\d_][^:：]{0,79})[:：]")
_KEY = re.compile(r"(?:[-*•] )?\**([^\W\d_][^:：=.,!?]{0,39}?)\**(?::\**\s|：|\s?=\s?\S)")
_BULLET = re.compile(r"[-*•]|\d+[.)]")
_MAX_HEADING_CHARACTERS = 120
# Ranks nest like heading levels. Tags close only at their end tag, so they rank above all.
_TAG_RANK, _BANNER_RANK, _LABEL_RANK, _KEY_RANK = 0, 2, 7, 8


class Title(Struct, frozen=True):
    """A heading, tag, label or key: `text` as it would be shown, and the line it stands in."""

    text: str
    line: str
    rank: int
    tag: str = ""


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
        return "subheading" if nested and self.titles[-1].rank > _BANNER_RANK else "heading"


def key_of(line: str) -> str | None:
    """The `Key` of a `Key: value` line."""
    match = _KEY.match(line.lstrip())
    return match[1].strip() if match else None


def split(text: str, lines: Sequence[str], declared: Mapping[int, Declaration]) -> list[Passage]:
    passages: list[Passage] = []
    for number, titles, opens in _walk(text, lines):
        declaration = declared.get(number)
        last = passages[-1] if passages else None
        same_source = last and last.declaration == declaration
        if not (last and same_source and (declaration or (last.titles == titles and not opens))):
            listed = last and _BULLET.match(lines[number].lstrip())
            opening = f"list {last.opening}" if last and listed else lines[number]
            passages.append(Passage(titles, declaration, [], opening[:_MAX_HEADING_CHARACTERS]))
        passages[-1].lines.append(lines[number])
    return passages


def _walk(text: str, lines: Sequence[str]) -> Iterator[tuple[int, tuple[Title, ...], bool]]:
    """For each line that is not blank: its number, its titles, and whether it opens a section."""
    titles: tuple[Title, ...] = ()
    after_blank, fenced, previous, bullets = True, False, "", 0
    for number, raw in enumerate(lines):
        if not (line := raw.strip()):
            after_blank = not fenced
            continue
        fenced ^= line.startswith("```") and line.count("```") == 1
        # A label or key reaches to the end of its paragraph. A list belongs to the text that
        # introduces it, and its items may stand apart, but a second list is a new paragraph.
        bullet = _BULLET.match(line)
        in_list = bullet and bullets < 2 and not (titles and titles[-1].rank == _KEY_RANK)
        new_paragraph = after_blank and not in_list and previous[-1:] not in ":："
        bullets = (0 if after_blank else bullets) + 1 if bullet else 0
        if new_paragraph:
            titles = tuple(title for title in titles if title.rank < _LABEL_RANK)
        underlined = number + 1 < len(lines) and bool(_UNDERLINE.fullmatch(lines[number + 1]))
        title = None if fenced else _title(line, text, titles, after_blank, underlined)
        if title:
            titles = (*_enclosing(titles, title), title)
        yield number, titles, bool(title) or (new_paragraph and not titles)
        if line.endswith(">") and not fenced:
            titles = _closed(titles, line)
        after_blank, previous = False, line


def _title(
    line: str, text: str, titles: tuple[Title, ...], after_blank: bool, underlined: bool
) -> Title | None:
    if tag := _TAG.match(line):
        name, around = tag[1], [title.tag for title in titles if title.tag]
        # Inside a tag, `<note id="3">` or the `<task>` of `<tasks>` is a record, not a section.
        record = around and (tag[2] or around[-1].startswith(name[:-1]) or name in ("item", "li"))
        shown = layout[1] if (layout := _LAYOUT_TAG.match(line)) else name
        return Title(shown, line, _TAG_RANK, name) if not record and f"</{name}>" in text else None
    if len(line) <= _MAX_HEADING_CHARACTERS:
        if heading := _HEADING.fullmatch(line):
            return Title(_before_colon(heading[2]), line, len(heading[1]))
        if banner := _BANNER.fullmatch(line):
            return Title(_before_colon(banner[banner.lastindex or 0]), line, _BANNER_RANK)
        if after_blank and underlined:
            return Title(_before_colon(line), line, _BANNER_RANK)
    untitled = not titles or titles[0].rank == _KEY_RANK
    if (after_blank or untitled) and (label := _LABEL.fullmatch(line)):
        return Title(label[1].strip(), line, _LABEL_RANK)
    if untitled and not _BULLET.match(line) and (key := key_of(line)):
        return Title(key, line, _KEY_RANK)
    return None


def _before_colon(heading: str) -> str:
    """In `Skill: audit` and `Tasks (3 open)`, what follows the first words is content."""
    return re.split(r"[:：(（]", heading, maxsplit=1)[0].strip() or heading


def _enclosing(titles: tuple[Title, ...], new: Title) -> tuple[Title, ...]:
    # A tag ends the heading before it: prompts often put tagged blocks behind their last one.
    rank = new.rank or 1
    while titles and titles[-1].rank >= rank:
        titles = titles[:-1]
    return titles


def _closed(titles: tuple[Title, ...], line: str) -> tuple[Title, ...]:
    for depth, title in enumerate(titles):
        if title.tag and line.endswith(f"</{title.tag}>"):
            return titles[:depth]
    return titles
