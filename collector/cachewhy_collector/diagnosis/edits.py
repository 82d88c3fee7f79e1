"""Compares two outlined texts, and groups the lines that differ by the source they belong to."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec import Struct

from cachewhy.outline import Line, Location, Section
from cachewhy_collector.diagnosis import matching
from cachewhy_collector.diagnosis.verdict import How, labelled

WHITESPACE = "whitespace"
# This many subsections with a line in common are a list of records. Rules and fences do not count.
_RECORDS, _RULE_BYTES = 3, 8


class Placed(Struct, frozen=True):
    """A section and where it starts in its prompt."""

    section: Section
    segment: int
    offset: int


class Edit(Struct, kw_only=True, dict=True):
    """Everything that changed in one source. Its position is in the earlier prompt."""

    source: str
    name: str
    section: Section
    segment: int
    offset: int
    before: list[Line] = []
    after: list[Line] = []
    # The name of the subsection that came or went, where the source is the section around it.
    inner: str | None = None

    @cached_property
    def removed(self) -> list[Line]:
        return _without(self.before, self.after)

    @cached_property
    def added(self) -> list[Line]:
        return _without(self.after, self.before)

    @cached_property
    def how(self) -> How:
        removed, added = self.removed, self.added
        same_words = sorted(line.bag for line in removed) == sorted(line.bag for line in added)
        same_size = sum(line.size for line in removed) == sum(line.size for line in added)
        if same_words and same_size and self.values != (WHITESPACE,):
            return How.REORDERED
        return How.of(removed=bool(removed), added=bool(added))

    @cached_property
    def values(self) -> tuple[str, ...]:
        """The kinds of value that changed, or nothing if any other text did."""
        removed, added = (sorted(ls, key=lambda x: x.shape) for ls in (self.removed, self.added))
        if not added or [line.shape for line in removed] != [line.shape for line in added]:
            return ()
        kinds = {
            kind
            for old, new in zip(removed, added, strict=True)
            for kind, _ in old.values.items() ^ new.values.items()
        }
        return tuple(sorted(kinds)) or (WHITESPACE,)

    @property
    def changed(self) -> list[Line]:
        out_of_place = [
            b for a, b in zip(self.before, self.after, strict=False) if a.hash != b.hash
        ]
        return [*self.added, *self.removed] or out_of_place or self.after

    @property
    def detail(self) -> str | None:
        names = {line.name for line in self.changed}
        return self.inner or (names.pop() if len(names) == 1 else None)

    @property
    def locations(self) -> tuple[Location, ...]:
        """Where the first changed line was written or, failing that, its heading."""
        lines = [*self.changed, *self.section.lines[:1]]
        return next((line.locations for line in lines if line.locations), ())


def compare(old: Sequence[Placed], new: Sequence[Placed], part: str, end: int) -> list[Edit]:
    """The edits from `old` to `new`, in order. `part` names the text, which stops at `end`."""
    old_hashes, new_hashes = ([p.section.hash for p in side] for side in (old, new))
    lasting = ({p.section.key for p in old} & {p.section.key for p in new}) - _records(old)
    unchanged = set(old_hashes) & set(new_hashes)
    relabelled = _relabelled(old, new, unchanged)
    edits: dict[str, Edit] = {}
    shifted: list[Edit] = []
    for before, after in matching.gaps(old_hashes, new_hashes):
        i1, j1 = before.start, after.start
        gone, come = old[i1 : before.stop], new[j1 : after.stop]
        swapped = all(_strangers(side, lasting) == 1 for side in (gone, come))
        segment, offset = (old[i1].segment, old[i1].offset) if i1 < len(old) else _end(old, end)
        for side, placed, index in [
            *((old, p, i) for i, p in enumerate(gone, i1)),
            *((new, p, j) for j, p in enumerate(come, j1)),
        ]:
            section = placed.section
            source, name = _source(side, index, lasting, swapped, part)
            at = (placed.segment, placed.offset) if side is old else (segment, offset)
            edit = Edit(source=source, name=name, section=section, segment=at[0], offset=at[1])
            if section.hash in unchanged and old_hashes.count(section.hash) == new_hashes.count(
                section.hash
            ):
                shifted.append(edit)
                continue
            if section.opener == "subheading" and source != source_of(section.key):
                edit.inner = section.name
            edit = edits.setdefault(source, edit)
            lines = [line for line in section.lines if line.hash not in relabelled]
            (edit.before if side is old else edit.after).extend(lines)
    found = [e for e in edits.values() if _hashes(e.before) != _hashes(e.after)]
    for edit in found:
        edit.offset += sum(line.size for line in _common_opening(edit.before, edit.after))
    return sorted([*found, *_reordering(shifted, part)], key=lambda edit: edit.offset)


def name_of(section: Section, fallback: str) -> str:
    if section.name and section.opener == "subheading" and section.parent_name:
        return labelled(section.parent_name, section.name)
    return section.name or section.parent_name or fallback


def source_of(key: int) -> str:
    return f"{key & 0xFFFFFFFFFFFF:012x}"


def _source(
    side: Sequence[Placed], index: int, lasting: set[int], swapped: bool, part: str
) -> tuple[str, str]:
    """A section's source and its name. Sections that come and go belong to what is around them."""
    section = side[index].section
    position = f"{part}, {'paragraph' if section.opener == 'paragraph' else 'section'} {index + 1}"
    if section.key in lasting or section.opener == "declared":
        return source_of(section.key), name_of(section, position)
    for outer in reversed(side[:index]):  # What arrives inside a new section is part of it.
        if outer.section.key == section.parent_key and outer.section.key not in lasting:
            return _source(side, side.index(outer), lasting, swapped, part)
    if section.opener == "subheading" and section.parent_key is not None:
        return source_of(section.parent_key), section.parent_name or position
    # A heading that takes another's place is made from data, and so names no source.
    if section.opener == "heading" and not swapped:
        return source_of(section.key), name_of(section, position)
    anchor = next((p.section.key for p in reversed(side[:index]) if p.section.key in lasting), 0)
    return f"after {source_of(anchor)}", name_of(section, position)


def _records(side: Sequence[Placed]) -> set[int]:
    """The keys of subsections that one template made, whose headings are therefore data."""
    alike: dict[tuple[int | None, int], set[int]] = defaultdict(set)
    for section in (p.section for p in side if p.section.opener == "subheading"):
        for line in section.lines:
            if line.values or line.size > _RULE_BYTES:
                alike[section.parent_key, line.shape].add(section.key)
    return {key for keys in alike.values() if len(keys) >= _RECORDS for key in keys}


def _strangers(side: Iterable[Placed], lasting: set[int]) -> int:
    return sum(p.section.key not in lasting and p.section.opener == "heading" for p in side)


def _reordering(shifted: list[Edit], part: str) -> list[Edit]:
    """Unchanged sections that changed places are one fault, however many they are."""
    if not shifted:
        return []
    first = min(shifted, key=lambda edit: edit.offset)
    section = first.section
    first.before = first.after = list(section.lines)
    if section.opener == "subheading" and section.parent_key is not None:
        first.source, first.name = source_of(section.parent_key), section.parent_name or first.name
    else:
        first.source, first.name = f"order of {part}", f"order of sections in the {part}"
    return [first]


def _relabelled(old: Sequence[Placed], new: Sequence[Placed], unchanged: set[int]) -> set[int]:
    """Lines that stayed as they were, but that `cachewhy.source` named in only one of the texts."""

    def lines(side: Sequence[Placed], declared: bool) -> set[int]:
        sections = (p.section for p in side if p.section.hash not in unchanged)
        return {x.hash for s in sections if (s.opener == "declared") == declared for x in s.lines}

    was, now = lines(old, True), lines(new, True)
    return (was & lines(new, False)) | (now & lines(old, False)) if was or now else set()


def _end(old: Sequence[Placed], end: int) -> tuple[int, int]:
    return old[-1].segment if old else 0, end


def _hashes(lines: Iterable[Line]) -> list[int]:
    return [line.hash for line in lines]


def _without(lines: list[Line], other: list[Line]) -> list[Line]:
    spare = Counter(_hashes(other))
    kept = []
    for line in lines:
        spare[line.hash] -= 1
        if spare[line.hash] < 0:
            kept.append(line)
    return kept


def _common_opening(before: list[Line], after: list[Line]) -> Iterable[Line]:
    for old, new in zip(before, after, strict=False):
        if old.hash != new.hash:
            return
        yield old
