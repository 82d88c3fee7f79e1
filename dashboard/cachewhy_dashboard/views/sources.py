"""The drift timeline of a whole service: time across, and its sources down in prefix order."""

from msgspec import Struct

from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.findings import Finding
from cachewhy_collector.diagnosis.verdict import Cause
from cachewhy_collector.store import lookups, series
from cachewhy_collector.store.pieces import Pieces
from cachewhy_dashboard.views import rows
from cachewhy_dashboard.views.events import Release, releases
from cachewhy_dashboard.views.selection import Frame, Selected, Selection, Steps
from cachewhy_dashboard.views.totals import Totals, by_step

_SAMPLED_CALLS = 20


class Churn(Struct, kw_only=True):
    """A source, and in how many calls of each step its change lost tokens."""

    name: str
    calls: list[int]
    lost_tokens: int = 0
    finding: str | None = None
    locations: list[str] = []
    # How many sources the row stands for. Their calls are then the busiest one's.
    sources: int = 1

    @property
    def weight(self) -> tuple[int, int]:
        return self.lost_tokens, 0


class Sources(Struct, kw_only=True):
    frame: Frame
    steps: Steps
    points: list[Totals | None]
    releases: list[Release]
    rows: list[Churn]


def sources(selection: Selected) -> Sources:
    """Which sources of a service churn, over time"""
    connection = selection.connection
    drifts = [f for f in selection.findings() if f.cause is Cause.DRIFT]
    service = selection.settle_on_service(drifts)
    drifts = [finding for finding in drifts if finding.service == service]
    scope, steps = selection.stepped()
    losses = series.losses(connection, scope, steps.seconds // 60, [f.id for f in drifts])
    found = _steady(selection, drifts, steps)
    for finding in drifts:
        blame, lost = finding.example.blame, losses[finding.id]
        churn = Churn(
            name=finding.source,
            calls=[lost[step].calls if step in lost else 0 for step in range(steps.count)],
            lost_tokens=finding.lost_tokens,
            finding=finding.id,
            locations=finding.locations,
        )
        found[blame.source] = found.get(blame.source, (blame.offset,))[0], churn
    ordered = [churn for _, churn in sorted(found.values(), key=lambda placed: placed[0])]
    return Sources(
        frame=selection.frame,
        steps=steps,
        points=by_step(series.slices(connection, scope, steps.seconds // 60), steps.count),
        releases=releases(selection),
        rows=[_joined(group) for group in rows.folded(ordered)],
    )


def _steady(
    selection: Selection, drifts: list[Finding], steps: Steps
) -> dict[str, tuple[int, Churn]]:
    """The head of one call that stands for the service, with each source's offset."""
    connection = selection.connection
    calls = lookups.by_ids(connection, [(f.service, f.example.call) for f in drifts[:1]])
    calls = calls or lookups.latest(connection, selection.scope, _SAMPLED_CALLS)
    if not calls:
        return {}
    entry = max((Entry(stored.call) for stored in calls), key=lambda entry: entry.head)
    head = rows.heads([entry], Pieces(connection, entry.call.service), ())[entry.head_key]
    return {
        source: (span.start, Churn(name=span.name, calls=[0] * steps.count))
        for source, span in head.items()
    }


def _joined(group: list[Churn]) -> Churn:
    if len(group) == 1:
        return group[0]
    lost = sum(row.lost_tokens for row in group)
    return Churn(
        name=f"{len(group)} {'more' if lost else 'steady'} sources",
        calls=list(map(max, zip(*(row.calls for row in group), strict=True))),
        lost_tokens=lost,
        sources=len(group),
    )
