"""The drift timeline: calls across, sources down, and what became of each in each call."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate
from operator import attrgetter

from msgspec import Struct

from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.verdict import Blame, Cause, Relation
from cachewhy_collector.store.records.calls import Diagnosed
from cachewhy_collector.store.records.outlines import StoredOutlines
from cachewhy_dashboard.views import rows
from cachewhy_dashboard.views.prompt import Fate, Reading
from cachewhy_dashboard.views.summary import CallSummary, changes_of, finding_of

# The shortest lifetime that providers give an entry.
_IDLE_SECONDS = 300


class Row(Struct, kw_only=True):
    """A source, neighbours that are shown as one, or another cause of a loss.

    `cells` has a letter for each call: read, partly read, lost, new, changed, ? unknown, . absent.
    """

    name: str
    cells: str
    changes: int = 0
    lost_tokens: int = 0
    finding: str | None = None
    locations: list[str] = []
    # How many sources the row stands for.
    sources: int = 1


class HistoryCounts(Struct):
    """Counts of segments behind the head: the first `read`, then those up to `reusable`."""

    segments: int
    read: int | None
    reusable: int
    changed: list[int]


class Column(Struct, kw_only=True):
    # Its place in the conversation, from 1.
    number: int
    call: CallSummary
    history: HistoryCounts
    # The names of the sources that changed, also where their rows are folded.
    changed: list[str]
    # Set if the call came after a gap in which an entry may expire.
    idle_seconds: float | None


class Timeline(Struct, kw_only=True):
    rows: list[Row]
    columns: list[Column]
    system_prompts: int


def timeline(
    calls: Sequence[Diagnosed],
    ids: Sequence[str],
    outlines: StoredOutlines,
    *,
    unfold: bool = False,
) -> Timeline:
    """Of some calls of a conversation, which has these `ids`."""
    entries = [Entry(stored.call) for stored in calls]
    readings = [Reading.of(e, stored.verdict) for e, stored in zip(entries, calls, strict=True)]
    systems = {tuple(entry.hashes[entry.tools : entry.head]) for entry in entries} - {()}
    columns = [
        _column(bisect_right(ids, stored.call.id), stored, entry, reading)
        for stored, entry, reading in zip(calls, entries, readings, strict=True)
    ]
    found = _rows(calls, entries, readings, outlines)
    sources = found if unfold or len(found) <= rows.MOST_ROWS else _folded(found)
    return Timeline(
        rows=[*_obstacles(columns), *sources],
        columns=columns,
        system_prompts=len(systems),
    )


def _obstacles(columns: list[Column]) -> list[Row]:
    """A row for each finding that lost tokens, and is no change in the prompt."""
    found: dict[str, Row] = {}
    for index, column in enumerate(columns):
        for charge in column.call.charges:
            if charge.lost_tokens and charge.cause is not Cause.DRIFT:
                blank = Row(
                    name=charge.name, cells=Fate.ABSENT * len(columns), finding=charge.finding
                )
                row = found.setdefault(charge.finding, blank)
                row.cells = row.cells[:index] + Fate.LOST + row.cells[index + 1 :]
                row.lost_tokens += charge.lost_tokens
    return list(found.values())


def _rows(
    calls: Sequence[Diagnosed],
    entries: list[Entry],
    readings: list[Reading],
    outlines: StoredOutlines,
) -> list[Row]:
    changes = [{change.source: change for change in changes_of(stored)} for stored in calls]
    heads = rows.heads(entries, outlines, {source for each in changes for source in each})
    spans = [heads[entry.head_key] for entry in entries]
    order = rows.merged_order(map(rows.order, spans, changes))
    cells = {source: [Fate.ABSENT] * len(calls) for source in order}
    found = {source: Row(name="", cells="") for source in order}
    for index, stored in enumerate(calls):
        for source, span in spans[index].items():
            cells[source][index] = readings[index].fate_between(span.start, span.end)
            found[source].name = found[source].name or span.name
        for source, change in changes[index].items():
            cells[source][index] = Fate.CHANGED
            _charge(found[source], change, finding_of(stored, change))
    for source, row in found.items():
        row.cells = "".join(cells[source])
    return list(found.values())


def _charge(row: Row, change: Blame, finding: str | None) -> None:
    row.name, row.finding = change.name, finding or row.finding
    row.changes += 1
    row.lost_tokens += change.lost_tokens
    row.locations = row.locations or [str(location) for location in change.locations]


def _folded(found: list[Row]) -> list[Row]:
    changed = sorted((r for r in found if r.changes), key=attrgetter("lost_tokens", "changes"))
    alone = {id(row) for row in changed[-rows.MOST_ROWS // 2 :]}
    return [*map(_joined, rows.folded(found, lambda row: id(row) in alone))]


def _joined(group: list[Row]) -> Row:
    if len(group) == 1:
        return group[0]
    columns = map(set, zip(*(row.cells for row in group), strict=True))
    cells = "".join(map(_joined_fate, columns))
    return Row(
        name=f"{len(group)} {'more' if Fate.CHANGED in cells else 'unchanged'} sources",
        cells=cells,
        changes=cells.count(Fate.CHANGED),
        lost_tokens=sum(row.lost_tokens for row in group),
        sources=len(group),
    )


def _joined_fate(fates: set[str]) -> Fate:
    if {Fate.READ, Fate.LOST} <= fates:
        fates.add(Fate.PARTLY)
    return next(fate for fate in Fate if fate in fates)


def _column(number: int, stored: Diagnosed, entry: Entry, reading: Reading) -> Column:
    verdict, head = stored.verdict, entry.head
    ends = list(accumulate(entry.sizes[head:], initial=entry.bytes_between(0, head)))

    def within(offset: float) -> int:
        """How many segments of history lie ahead of the offset, to the nearest boundary."""
        after = min(bisect_left(ends, offset), len(ends) - 1)
        return after - (after > 0 and offset - ends[after - 1] < ends[after] - offset)

    changed = {bisect_right(ends, c.offset) - 1 for c in changes_of(stored) if c.segment >= head}
    idle = verdict.idle_seconds if verdict and verdict.relation is Relation.PARENT else None
    return Column(
        number=number,
        call=CallSummary.of(stored),
        history=HistoryCounts(
            segments=len(ends) - 1,
            read=None if reading.read is None else within(reading.read),
            reusable=within(reading.reusable),
            changed=sorted({max(min(at, len(ends) - 2), 0) for at in changed}),
        ),
        changed=[*dict.fromkeys(change.name for change in changes_of(stored))],
        idle_seconds=idle if idle and idle > _IDLE_SECONDS else None,
    )
