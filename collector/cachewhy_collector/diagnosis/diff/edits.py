"""Compares two outlined texts, and groups the lines that differ by the source they belong to."""

from collections import Counter
from collections.abc import Iterator, Sequence
from operator import attrgetter

from msgspec import Struct

from cachewhy.model.outline import Line, Location, Section
from cachewhy_collector.diagnosis.diff import sequences
from cachewhy_collector.diagnosis.diff.sources import (
    name_of,
    opens_with_key,
    owner_of,
    parent_of,
    position_of,
    source_of,
)
from cachewhy_collector.diagnosis.matching.overlap import size_of
from cachewhy_collector.diagnosis.verdict import Address, How

# With it go the brackets, bars, colons and commas that only separate words.
WHITESPACE = "whitespace"
# This many subsections with a line in common are a list of records. Rules and fences do not count.
_RECORDS, _RULE_BYTES = 3, 8
_ALL = slice(None)
_HASH, _KEY, _MASKED, _UNORDERED, _OFFSET = map(
    attrgetter, ("hash", "key", "masked_hash", "unordered_hash", "offset")
)


class Text(Struct, gc=False):
    """The sections of some segments, and where each starts in its prompt."""

    sections: list[Section] = []
    segments: list[int] = []
    offsets: list[int] = []

    def only(self, index: int) -> "Text":
        return Text([self.sections[index]], [self.segments[index]], [self.offsets[index]])


class Edit(Struct, kw_only=True, gc=False):
    """Everything that changed in one source. Its position is in the earlier prompt."""

    source: str
    name: str
    section: Section
    segment: int
    offset: int
    before: list[Line] = []
    after: list[Line] = []
    # The sections that these lines are from, by their index in either text.
    gone: list[int] = []
    come: list[int] = []
    # The name of the subsection that came or went, where the source is the section around it.
    inner: str | None = None
    # `settle` works out the rest from `before` and `after`.
    removed: list[Line] = []
    added: list[Line] = []
    how: How = How.EDITED
    # The kinds of value that changed, or nothing if any other text did.
    values: tuple[str, ...] = ()
    address: Address | None = None

    def settle(self, differing: slice = _ALL) -> "Edit":
        before, after = self.before[differing], self.after[differing]
        self.removed, self.added = removed, added = _without(before, after), _without(after, before)
        self.values = _changed_values(removed, added)
        same_size = size_of(removed) == size_of(added) and self.values != (WHITESPACE,)
        if same_size and sorted(map(_UNORDERED, removed)) == sorted(map(_UNORDERED, added)):
            self.how = How.REORDERED
        else:
            self.how = How.of(removed=bool(removed), added=bool(added))
        return self

    @property
    def changed(self) -> list[Line]:
        return (
            self.added + self.removed
            or [b for a, b in zip(self.before, self.after, strict=False) if a.hash != b.hash]
            or self.after
        )

    @property
    def detail(self) -> str | None:
        names = {line.name for line in self.changed}
        return self.inner or (names.pop() if len(names) == 1 else None)

    @property
    def locations(self) -> tuple[Location, ...]:
        """Where the first changed line was written or, for data, the nearest line ahead of it.

        A constant that came or went was chosen by other code, and its heading is nearer to that.
        """
        places = next((line.locations for line in self._outwards() if line.locations), ())
        if places and places[0].file.endswith(".py") and not places[0].function:
            sides = ({line.locations for line in side} for side in (self.before, self.after))
            if places not in set.intersection(*sides):
                return self.section.lines[0].locations or places
        return places

    def _outwards(self) -> Iterator[Line]:
        yield from (changed := self.changed)
        side = self.after if self.added or not self.removed else self.before
        yield from reversed(side[: side.index(changed[0])] if changed else ())
        yield from self.section.lines[:1]


class _Lasting:
    """The keys of the sections that both texts have, and whose headings are not data."""

    def __init__(self, old: list[Section], new: list[Section]) -> None:
        self._old, self._keys = old, set(map(_KEY, old)).intersection(map(_KEY, new))
        self._known: dict[int, bool] = {}

    def __contains__(self, key: int) -> bool:
        if key not in self._known:
            self._known[key] = key in self._keys and not _is_record(key, self._old)
        return self._known[key]


def compare(old: Text, new: Text, part: str, end: int) -> list[Edit]:
    """The edits from `old` to `new`, in order. `part` names the text, which stops at `end`."""
    old_hashes, new_hashes = list(map(_HASH, old.sections)), list(map(_HASH, new.sections))
    lasting = _Lasting(old.sections, new.sections)
    relabelled = _relabelled(old.sections, new.sections)
    edits: dict[str, Edit] = {}
    shifted: list[Edit] = []
    for gone, come in sequences.gaps(old_hashes, new_hashes):
        swapped = _strangers(old, gone, lasting) == 1 and _strangers(new, come, lasting) == 1
        for side, indexes in ((old, gone), (new, come)):
            for index in indexes:
                section = side.sections[index]
                source, name = _source(side.sections, index, lasting, swapped, part)
                segment, offset = _place(old, index if side is old else gone.start, end)
                edit = Edit(
                    source=source, name=name, section=section, segment=segment, offset=offset
                )
                if old_hashes.count(section.hash) == new_hashes.count(section.hash):
                    shifted.append(edit)
                    continue
                if section.opener == "subheading" and source != source_of(section.key):
                    edit.inner = section.name
                edit = edits.setdefault(source, edit)
                (edit.gone if side is old else edit.come).append(index)
                lines: Sequence[Line] = section.lines
                if relabelled:
                    lines = [line for line in lines if line.hash not in relabelled]
                (edit.before if side is old else edit.after).extend(lines)
    found: list[Edit] = []
    for edit in edits.values():
        was, now = list(map(_HASH, edit.before)), list(map(_HASH, edit.after))
        if was != now:
            differing = sequences.between_equal_ends(was, now)
            edit.offset += size_of(edit.before[: differing.start])
            edit.settle(differing)
            if edit.come and _shares_its_key(edit, new.sections):
                edit.name = position_of(edit.section, edit.come[0], part)
            # Several sections under one title that changed places are like any others that did.
            (shifted if edit.how is How.REORDERED and edit.gone[1:] else found).append(edit)
    return sorted(found + _reordering(shifted, part), key=_OFFSET)


def _source(
    side: list[Section], index: int, lasting: _Lasting, swapped: bool, part: str
) -> tuple[str, str]:
    """A section's source and its name. Sections that come and go belong to what is around them."""
    section = side[index]
    position = position_of(section, index, part)
    if section.key in lasting or section.opener == "declared":
        return source_of(section.key), name_of(section, position)
    for outer in reversed(side[:index]):  # What arrives inside a new section is part of it.
        if outer.key == section.parent_key and outer.key not in lasting:
            return _source(side, side.index(outer), lasting, swapped, part)
    # A heading that takes another's place is made from data, and so names no source.
    if section.opener == "heading" and not swapped:
        return source_of(section.key), name_of(section, position)
    anchor = next((other.key for other in reversed(side[:index]) if other.key in lasting), 0)
    name = section.parent_name or position if parent_of(section) else name_of(section, position)
    return owner_of(section, anchor), name


def _shares_its_key(edit: Edit, side: list[Section]) -> bool:
    """Its section opens with an unchanged `Kind: …` line, as others do. That is no name for it."""
    own = side[edit.come[0]]
    is_unchanged_key = opens_with_key(own) and own.lines[0] not in edit.changed
    return is_unchanged_key and [*map(_KEY, side)].count(own.key) > 1


def _is_record(key: int, side: list[Section]) -> bool:
    """The subsection is one of several that a template made, so its heading is data."""
    subsections = [section for section in side if section.opener == "subheading"]
    for own in [section for section in subsections if section.key == key]:
        shapes = {line.masked_hash for line in own.lines if _is_telling(line)}
        holders: dict[int, set[int]] = {}
        for peer in subsections:
            if peer.parent_key != own.parent_key or shapes.isdisjoint(map(_MASKED, peer.lines)):
                continue
            for shape in shapes.intersection(map(_MASKED, filter(_is_telling, peer.lines))):
                holders.setdefault(shape, set()).add(peer.key)
                if len(holders[shape] | {key}) >= _RECORDS:
                    return True
    return False


def _is_telling(line: Line) -> bool:
    return bool(line.values) or line.size > _RULE_BYTES


def _strangers(side: Text, indexes: range, lasting: _Lasting) -> int:
    sections = side.sections[indexes.start : indexes.stop]
    return len([s for s in sections if s.opener == "heading" and s.key not in lasting])


def _reordering(shifted: list[Edit], part: str) -> list[Edit]:
    """Unchanged sections that changed places are one fault, however many they are."""
    if not shifted:
        return []
    first = min(shifted, key=_OFFSET)
    section = first.section
    first.before = first.after = list(section.lines)
    if parent := parent_of(section):
        first.source, first.name = parent, section.parent_name or first.name
    else:
        first.source = f"order of {part}"
        first.name = section.parent_name or f"order of sections in the {part}"
    return [first.settle()]


def _relabelled(old: list[Section], new: list[Section]) -> set[int]:
    """Lines that stayed as they were, but that `cachewhy.source` named in only one of the texts."""
    if "declared" not in [section.opener for section in old + new]:
        return set()
    unchanged = set(map(_HASH, old)).intersection(map(_HASH, new))

    def lines(side: list[Section], declared: bool) -> set[int]:
        sections = (section for section in side if section.hash not in unchanged)
        return {x.hash for s in sections if (s.opener == "declared") == declared for x in s.lines}

    return (lines(old, True) & lines(new, False)) | (lines(new, True) & lines(old, False))


def _place(old: Text, index: int, end: int) -> tuple[int, int]:
    """The segment and offset of one of the old sections, or of the end behind the last."""
    if index < len(old.sections):
        return old.segments[index], old.offsets[index]
    return old.segments[-1] if old.segments else 0, end


def _without(lines: list[Line], other: list[Line]) -> list[Line]:
    """Each of the `other` lines takes away one equal line."""
    if set(map(_HASH, other)).isdisjoint(map(_HASH, lines)):
        return lines
    spare = Counter(map(_HASH, other))
    kept = []
    for line in lines:
        if spare.get(line.hash):
            spare[line.hash] -= 1
        else:
            kept.append(line)
    return kept


def _changed_values(removed: Sequence[Line], added: Sequence[Line]) -> tuple[str, ...]:
    if not added or len(removed) != len(added):
        return ()
    kinds: set[str] = set()
    for old, new in zip(sorted(removed, key=_MASKED), sorted(added, key=_MASKED), strict=True):
        if old.masked_hash != new.masked_hash:
            return ()
        kinds.update(dict(old.values.items() ^ new.values.items()))
    return tuple(sorted(kinds)) or (WHITESPACE,)
