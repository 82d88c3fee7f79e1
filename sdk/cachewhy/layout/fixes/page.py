"""One block of a prompt's text, from which sources are taken out."""

import re
from bisect import bisect
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import accumulate, compress, count, dropwhile, takewhile

from cachewhy.fingerprint import sources, values
from cachewhy.fingerprint.sections import Passage, Splitter
from cachewhy.fingerprint.titles import BULLET, KEY_RANK, UNDERLINE, Title, key_of
from cachewhy.layout.fixes.names import Name
from cachewhy.layout.fixes.strings import NESTED

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[^\sa-z0-9])|(?<=。)")
_NUMBERED = re.compile(r"\s*\d+[.)]")


class Page:
    """It is divided by the fingerprinter's own rules, so a finding's sections are its sections."""

    def __init__(self, text: str, splitter: Splitter) -> None:
        self.text = text
        self.cuts = 0
        self._splitter = splitter
        self._taken: set[int] = set()

    @cached_property
    def passages(self) -> list[Passage]:
        return self._splitter.split(self.text, sources.declared_lines(self.text))

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _filled(self) -> list[int]:
        """The numbers of the lines that are not blank, which are all that passages hold."""
        return list(compress(count(), map(str.strip, self._lines)))

    @cached_property
    def _starts(self) -> list[int]:
        """For each passage, how many such lines stand ahead of it."""
        sizes = ["\n".join(passage.pieces).count("\n") + 1 for passage in self.passages]
        return list(accumulate(sizes, initial=0))

    def sections(self, name: Name) -> list[range]:
        """The passages of each section that has the name, with its subsections."""
        declared = sources.may_be_declared()
        if not (declared or name.clue in self.text):
            return []
        found: list[range] = []
        for at, passage in enumerate(self.passages):
            is_inside = found and at < found[-1].stop
            if (passage.titles or declared) and not is_inside and _is_named(passage, name):
                found.append(self.section_at(at))
        return found

    def section_at(self, at: int) -> range:
        first = self.passages[at]
        if first.declaration or not first.titles:
            return range(at, at + 1)
        title, depth = first.titles[-1], len(first.titles)

        def belongs(passage: Passage) -> bool:
            inner = title.tag or len(passage.titles) == depth or passage.opener != "heading"
            return bool(inner) and passage.titles[:depth] == first.titles

        return range(at, at + 1 + len(list(takewhile(belongs, self.passages[at + 1 :]))))

    def take(self, section: range, *, by_title: bool) -> str:
        """A key's section runs to the end of its paragraph, but its name means only its value."""
        first, *rest = numbers = self._numbers(section)
        passage = self.passages[section.start]
        if by_title and not passage.declaration and passage.titles[-1].rank == KEY_RANK:
            listed = takewhile(lambda n: BULLET.match(self._lines[n].lstrip()), rest)
            is_clock = values.Value.CLOCK in _kinds(self._lines[first])
            numbers = [first, *(self._below(first, rest) or ([] if is_clock else listed))]
        return self._take(numbers)

    def take_key(self, section: range, key: Name, *, nested: bool) -> str:
        """The `Key: value` lines and those indented below them. A bare name takes no list item."""
        numbers, lines, clue, found = self._numbers(section), self._lines, key.clue, []
        for number in [n for n in numbers if clue in lines[n]]:
            is_item = BULLET.match(lines[number].lstrip())
            if key.matches(key_of(lines[number]) or "\n") and (nested or not is_item):
                following = numbers[bisect(numbers, number) :]
                found.append(self._take([number, *self._below(number, following)]))
        return "\n".join(filter(None, found))

    def take_line(self, section: range, index: int) -> str:
        return "".join(self._take([n]) for n in self._numbers(section)[index : index + 1])

    def take_values(self, section: range, kind: str) -> str:
        """The sentences that hold a value of the kind. The section's title stays."""
        found = []
        for number in self._numbers(section)[bool(self.heading(section)) :]:
            line = self._lines[number]
            if number in self._taken or not (parts := _parted(line, kind)):
                continue
            kept, gone = parts
            if kept:
                self._lines[number] = kept
                self.cuts += 1
            found.append(gone if kept else self._take([number]))
        return "\n".join(found)

    def heading(self, section: range) -> str:
        """The section's title, where that is a line of its own."""
        titles = self.passages[section.start].titles
        return titles[-1].text if titles and not key_of(titles[-1].line.lstrip("#")) else ""

    def sort(self, section: range) -> bool:
        """Sort its subsections, or else its list, or else its lines. Tells whether any moved."""
        numbers = self._numbers(section)
        if section[1:]:
            depth = len(self.passages[section[1]].titles)
            tops = [at for at in section[1:] if len(self.passages[at].titles) == depth]
            starts = [self._filled[self._starts[at]] for at in tops]
        else:
            starts = self._items(section, numbers)
        titles = self.passages[section.start].titles
        end = numbers[-1] + (not (titles and titles[-1].tag and len(numbers) > 1))
        if not section[1:] and starts:  # Text behind a list is no part of its last item.
            rest = [n for n in numbers if starts[-1] < n < end]
            end = max([starts[-1], *self._below(starts[-1], rest)]) + 1
        items = [
            "\n".join(self._lines[a:b]) for a, b in zip(starts, [*starts[1:], end], strict=False)
        ]
        bare = [item.rstrip() for item in items]
        if bare == sorted(bare):
            return False
        # The spacing between items stays in its place.
        spaced = (
            new + item[len(old) :] for new, old, item in zip(sorted(bare), bare, items, strict=True)
        )
        self._lines[starts[0] : end] = "\n".join(spaced).split("\n")
        self.text = "\n".join(self._lines)
        return True

    def rest(self) -> str:
        """What is left, spaced as if the sources had never been there."""
        if not self.cuts:
            return self.text
        kept: list[str] = []
        start, gap = 0, False
        for number in [*sorted(self._taken), len(self._lines)]:
            lines = self._lines[start:number]
            if gap and number == len(self._lines) and not any(map(str.strip, lines)):
                kept = list(dropwhile(_is_blank, reversed(kept)))[::-1]
            elif gap and (not kept or _is_blank(kept[-1])):
                lines = list(dropwhile(_is_blank, lines))
            kept += lines
            start, gap = number + 1, True
        return "\n".join(kept)

    def _numbers(self, section: range) -> list[int]:
        """Its lines that are not blank, without the end tags of what surrounds it."""
        numbers = self._filled[self._starts[section.start] : self._starts[section.stop]]
        first = self.passages[section.start]
        around = {f"</{title.tag}>" for title in first.titles[:-1] if title.tag}
        while around and numbers[1:] and self._lines[numbers[-1]].strip() in around:
            numbers.pop()
        return numbers

    def _take(self, numbers: list[int]) -> str:
        fresh = [n for n in range(numbers[0], numbers[-1] + 1) if n not in self._taken]
        self._taken.update(fresh)
        self.cuts += bool(fresh)
        return "\n".join([self._lines[number] for number in fresh]).rstrip()

    def _below(self, number: int, following: list[int]) -> list[int]:
        """The lines that are indented under this one."""
        indent = _indent(self._lines[number])
        return list(takewhile(lambda n: _indent(self._lines[n]) > indent, following))

    def _items(self, section: range, numbers: list[int]) -> list[int]:
        """The line at which each item starts. A numbered list has an order that means something."""
        passage = self.passages[section.start]
        body = [n for n in numbers[bool(passage.titles) :] if _is_content(self._lines[n], passage)]
        listed = [n for n in body if BULLET.match(self._lines[n].lstrip())] or body
        if not listed or _NUMBERED.match(self._lines[listed[0]]):
            return []
        least = min(_indent(self._lines[n]) for n in listed)
        return [n for n in listed if _indent(self._lines[n]) == least]


def _is_named(passage: Passage, name: Name) -> bool:
    if passage.declaration:
        return name.matches(passage.declaration.name)
    return any(map(name.matches, _labels(passage.titles[-2:])))


@lru_cache(maxsize=4096)
def _labels(titles: tuple[Title, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_nested([title.text for title in titles])))


def _nested(titles: list[str]) -> Iterator[str]:
    return (NESTED.join(titles[start:]) for start in range(len(titles)))


def _is_content(line: str, passage: Passage) -> bool:
    line = line.strip()
    closes = any(title.tag and line == f"</{title.tag}>" for title in passage.titles)
    return not closes and not UNDERLINE.fullmatch(line)


def _parted(line: str, kind: str) -> tuple[str, str] | None:
    """The line's other sentences, and those with such a value, if it has any."""
    sentences = _sentences(line)
    gone = [sentence for sentence in sentences if kind in _kinds(sentence)]
    kept = [sentence for sentence in sentences if sentence not in gone]
    return (" ".join(kept), " ".join(gone)) if gone else None


@lru_cache(maxsize=4096)
def _sentences(line: str) -> tuple[str, ...]:
    """An item of a list is not to be torn apart."""
    is_item = BULLET.match(line.lstrip())
    return (line,) if is_item else tuple(filter(None, _SENTENCE_END.split(line)))


@lru_cache(maxsize=8192)
def _kinds(sentence: str) -> frozenset[str]:
    return frozenset(values.mask(sentence)[1])


def _is_blank(line: str) -> bool:
    return not line.strip()


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
