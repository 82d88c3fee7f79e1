"""How much content two calls share, wherever it stands and whatever its clocks and ids say."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from functools import cached_property
from itertools import chain, compress
from operator import mul

from cachewhy.fingerprint.values import Value
from cachewhy.model.outline import Line, Section
from cachewhy_collector.diagnosis.entry import Entry, OutlineSource, common_prefix

# Two texts are versions of one if they share this much.
ALIKE = 0.7
# Outlines are slow to load, so lines are compared only this near the ends of a history.
_ENDS = 8
# Two instructions of this length that are nearly equal in size are one, with a word changed.
_PARAGRAPH_BYTES, _CHANGED_SHARE = 512, 0.03

_Form = tuple[int, int | None]


class Overlap:
    """Segments are matched by hash, and those that are left by their lines. Sizes are in bytes."""

    def __init__(self, old: Entry, new: Entry, outlines: OutlineSource, is_parent: bool = False):
        self.old, self.new, self.is_parent = old, new, is_parent
        # The segments, and the bytes, with which both open.
        self.prefix = prefix = old.shared_prefix(new)
        self.opening = old.size if prefix == len(old.kinds) else old.bytes_between(0, prefix)
        # For each of the old call's later segments, how much of it the new call has.
        self.held: list[int] = []
        # The lines that they share behind their first difference.
        self._lines: list[Line] = []
        self.shared = self.opening
        # The part of that in short messages whose every line has other values now.
        self._restated = 0
        # The sections of the new call that lines were looked for in.
        self._come: list[Section] = []
        if prefix < len(old.kinds):
            self._match(outlines)

    def _match(self, outlines: OutlineSource) -> None:
        old, new, prefix = self.old, self.new, self.prefix
        hashes, theirs = old.hashes[prefix:], set(new.hashes[prefix:])
        self.held = list(map(mul, old.sizes[prefix:], map(theirs.__contains__, hashes)))
        fresh = theirs.difference(hashes)
        come = [j for j in _near_the_ends(new, prefix) if new.hashes[j] in fresh]
        gone = [i for i in _near_the_ends(old, prefix) if old.hashes[i] not in theirs]
        self._come = sections = new.sections(come, outlines)
        for i in gone if sections else ():
            if own := old.sections([i], outlines):
                # A head's sections are mostly unchanged, and need no look inside.
                same = {s.hash for s in own} & {s.hash for s in sections} if i < old.head else ()
                was, now = pieces(own, same), pieces(sections, same)
                if not (kept := shared_lines(was, now, paragraphs=i < old.head)):
                    continue
                self.held[i - prefix] = old.sizes[i] * size_of(kept) // max(size_of(was), 1)
                is_short = i >= old.head and old.sizes[i] < _PARAGRAPH_BYTES
                if is_short and {x.hash for x in kept}.isdisjoint([x.hash for x in now]):
                    self._restated += self.held[i - prefix]
                if i == prefix == come[0] and was[0].hash == now[0].hash:
                    opening = common_prefix([x.hash for x in was], [x.hash for x in now])
                    self.opening += min(size_of(was[:opening]), self.held[0])
                    kept = kept[opening:]
                self._lines += kept
        self.shared = min(self.shared + sum(self.held), new.size)

    @property
    def sent_again(self) -> int:
        """`shared`, less what only looks it in an unrelated call.

        "Order 17" and "Order 18" are two users' own words. And a heading that the old call has in
        every turn is sent again only as often as the new call has it.
        """
        if self.is_parent or not self._lines:
            return self.shared
        spare, repeats = Counter([line.hash for line in pieces(self._come)]), 0
        for line in [line for line in self._lines if line.hash in spare]:
            spare[line.hash] -= 1
            repeats += line.size * (spare[line.hash] < 0)
        return min(self.between(0) - self._restated - repeats, self.new.size)

    @cached_property
    def behind(self) -> dict[int, int]:
        """What they share behind their first difference: sizes, by a segment's or line's hash."""
        hashes, sizes = self.old.hashes[self.prefix :], self.old.sizes[self.prefix :]
        whole = map(set(self.new.hashes[self.prefix :]).__contains__, hashes)
        segments = dict(compress(zip(hashes, sizes, strict=True), whole))
        return segments | {line.hash: line.size for line in self._lines}

    def between(self, start: int, end: int | None = None) -> int:
        """How much of these segments of the old call the new one has."""
        end, prefix = len(self.old.kinds) if end is None else end, self.prefix
        later = self.held[max(start - prefix, 0) : max(end - prefix, 0)]
        return self.old.bytes_between(start, min(end, prefix)) + sum(later)

    def likeness(self, old: range, new: range) -> float:
        """From 0 to 1: how much of these segments of the two calls is shared."""
        sizes = sum(self.old.sizes[old.start : old.stop]) + sum(
            self.new.sizes[new.start : new.stop]
        )
        return 2 * self.between(old.start, old.stop) / sizes if sizes else 1

    @property
    def head_likeness(self) -> float:
        old, new = self.old, self.new
        return (
            1 if old.head_key == new.head_key else self.likeness(range(old.head), range(new.head))
        )

    @property
    def end(self) -> int:
        """Behind the last segment of the old call that is mostly shared."""
        pairs = enumerate(zip(self.held, self.old.sizes[self.prefix :], strict=True), 1)
        return self.prefix + max([n for n, (held, size) in pairs if 2 * held > size], default=0)


def shared_lines(
    lines: Sequence[Line], other: Sequence[Line], *, paragraphs: bool = False
) -> list[Line]:
    """The `lines` that `other` has too, their values aside.

    Rows of one form, as in a table or a log, are nothing but their values, and must be equal.
    """
    kept = {x.hash for x in other}
    if not (changed := {x.hash: x for x in lines if x.hash not in kept}):
        return list(lines)
    own = {x.hash for x in lines}
    come = [x for x in other if x.hash not in own]
    kept.update(_restamped(changed.values(), come))
    for size in [x.size for x in come if x.size >= _PARAGRAPH_BYTES] if paragraphs else ():
        kept.update([x.hash for x in lines if abs(x.size - size) <= _CHANGED_SHARE * size])
    return [x for x in lines if x.hash in kept]


def shared_bytes(lines: Sequence[Line], other: Sequence[Line]) -> int:
    return size_of(shared_lines(lines, other))


def size_of(lines: Sequence[Line]) -> int:
    return sum([line.size for line in lines])


def pieces(sections: list[Section], whole: Container[int] = ()) -> list[Line]:
    """Their lines, with each of the `whole` sections as one, and each very long line as several."""
    found: list[Line] = []
    for each in sections:
        found += [Line(each.hash, each.size, 0, 0)] if each.hash in whole else each.lines
    if not [line for line in found if line.stretches]:
        return found
    cut = ([Line(hash, size, hash, 0) for hash, size in x.stretches] or [x] for x in found)
    return list(chain.from_iterable(cut))


def _restamped(gone: Iterable[Line], come: list[Line]) -> list[int]:
    """The hashes of the lines that are alone of their form, and came again with other values."""
    masks = {x.masked_hash for x in come}
    rows: dict[_Form, list[int]] = {}
    for line in gone:
        if line.masked_hash in masks:
            rows.setdefault(_form(line), []).append(line.hash)
    masks = {mask for mask, _ in rows}
    found = [rows.get(_form(x), ()) for x in come if x.masked_hash in masks]
    return [hashes[0] for hashes in found if len(hashes) == 1]


def _form(line: Line) -> _Form:
    """A long line may be a whole table, whose numbers are its content."""
    return line.masked_hash, line.values.get(Value.COUNTER) if line.size >= _PARAGRAPH_BYTES else 0


def _near_the_ends(entry: Entry, start: int) -> Sequence[int]:
    middle, late = entry.head + _ENDS, entry.last_reply - _ENDS
    every = range(start, len(entry.kinds))
    if late <= middle:
        return every
    return [*every[: max(middle - start, 0)], *every[max(late - start, 0) :]]
