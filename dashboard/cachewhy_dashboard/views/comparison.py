"""A prompt beside an earlier one, part by part."""

from itertools import groupby

from msgspec import Struct

from cachewhy_collector.diagnosis.entry import Entry, OutlineSource
from cachewhy_dashboard.views.pairing import Difference, pairing
from cachewhy_dashboard.views.prompt import Fate, PromptPart, Reading, label, parts
from cachewhy_dashboard.views.words import KINDS

_CONTEXT_ROWS = 2


class Side(Struct, kw_only=True):
    name: str | None
    kind: str
    segment: int
    bytes: int
    # A cache marker stands behind it.
    marked: bool


class Pair(Struct, kw_only=True):
    """A part of either prompt or of both, or a run of `parts` that are alike."""

    earlier: Side | None
    this: Side | None
    difference: Difference
    fate: Fate
    parts: int = 1


def comparison(
    earlier: Entry | None, this: Entry, reading: Reading, outlines: OutlineSource
) -> list[Pair]:
    was, now = (_labels(entry, outlines) if entry else {} for entry in (earlier, this))
    pairs = [
        Pair(
            earlier=_side(earlier, old, was) if earlier and old else None,
            this=_side(this, new, now) if new else None,
            difference=difference,
            fate=reading.fate(new.middle) if new else Fate.ABSENT,
        )
        for old, new, difference in pairing(earlier, this, outlines)
    ]
    return [pair for _, run in groupby(pairs, _likeness) for pair in _folded(list(run))]


def _labels(entry: Entry, outlines: OutlineSource) -> dict[int, str]:
    """Of the system prompt's parts, by their offsets."""
    system = parts(entry, outlines, range(entry.tools, entry.head))
    return {part.offset: label(part, index) for index, part in enumerate(system)}


def _side(entry: Entry, part: PromptPart, labels: dict[int, str]) -> Side:
    marked = any(marker.end == part.segment + 1 for marker in entry.call.caching.markers)
    return Side(
        name=(labels.get(part.offset) or part.section.name) if part.section else None,
        kind=KINDS[part.kind],
        segment=part.segment + 1,
        bytes=part.size,
        marked=marked and part.is_last,
    )


def _likeness(pair: Pair) -> object:
    notable = pair.difference == "edited" or any(s and s.marked for s in (pair.earlier, pair.this))
    return id(pair) if notable else (pair.difference, pair.fate)


def _folded(run: list[Pair]) -> list[Pair]:
    """The middle of a long run becomes one pair."""
    middle = run[_CONTEXT_ROWS:-_CONTEXT_ROWS]
    if len(middle) < 3:
        return run
    fold = Pair(
        earlier=_summed([pair.earlier for pair in middle if pair.earlier]),
        this=_summed([pair.this for pair in middle if pair.this]),
        difference=middle[0].difference,
        fate=middle[0].fate,
        parts=len(middle),
    )
    return [*run[:_CONTEXT_ROWS], fold, *run[-_CONTEXT_ROWS:]]


def _summed(sides: list[Side]) -> Side | None:
    if not sides:
        return None
    size = sum(side.bytes for side in sides)
    return Side(name=None, kind="parts", segment=sides[0].segment, bytes=size, marked=False)
