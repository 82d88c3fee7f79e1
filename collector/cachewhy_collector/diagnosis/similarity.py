"""How alike two pieces of prompt are, from their outlines."""

from collections import Counter
from collections.abc import Sequence

from cachewhy.call import Kind
from cachewhy.outline import Line, Section
from cachewhy_collector.diagnosis.entry import Entry, OutlineSource

SYSTEM_KINDS = Kind.SYSTEM + Kind.DEVELOPER


def shared_bytes(lines: Sequence[Line], other: Sequence[Line]) -> int:
    """The size of the `lines` that `other` has too, their values aside.

    Rows of one shape, as in a table or a log, are nothing but their values, and must be equal.
    """
    hashes, shapes = {line.hash for line in other}, {line.shape for line in other}
    rows = Counter(line.shape for line in lines)
    return sum(
        x.size for x in lines if x.hash in hashes or (x.shape in shapes and rows[x.shape] == 1)
    )


def size_of(lines: Sequence[Line]) -> int:
    return sum(line.size for line in lines)


def likeness(a: Sequence[Line], b: Sequence[Line]) -> float:
    """From 0 to 1: the share of the larger text that both have."""
    return shared_bytes(a, b) / max(size_of(a), size_of(b), 1)


def contains(outer: Sequence[Line], inner: Sequence[Line]) -> bool:
    return bool(inner) and shared_bytes(inner, outer) == size_of(inner)


def head_likeness(a: Entry, b: Entry, outlines: OutlineSource) -> float:
    if a.head_key == b.head_key:
        return 1.0
    old, new = (_head_sections(entry, outlines) for entry in (a, b))
    # Most sections are the same in both, and need no look at their lines.
    same = sum(old[key].size for key in old.keys() & new.keys())
    was, now = (
        [line for key, section in own.items() if key not in other for line in section.lines]
        for own, other in ((old, new), (new, old))
    )
    share = (same + shared_bytes(was, now)) / max(same + max(size_of(was), size_of(now)), 1)
    # Short of 1, which is kept for a head that is the same to the byte.
    return min(share, 0.999)


def _head_sections(entry: Entry, outlines: OutlineSource) -> dict[int, Section]:
    found = (outlines.get(segment) or () for segment in entry.hashes[: entry.head])
    return {section.hash: section for outline in found for section in outline}


def system_lines(entry: Entry, outlines: OutlineSource) -> list[Line]:
    return entry.lines(entry.positions(SYSTEM_KINDS, 0, entry.head), outlines)


def turn_lines(entry: Entry, outlines: OutlineSource) -> list[Line]:
    """The lines of the user's text since the newest reply."""
    return entry.lines(entry.positions(Kind.USER, entry.last_turn), outlines)
