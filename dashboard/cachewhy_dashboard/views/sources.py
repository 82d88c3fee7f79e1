"""The drift timeline of a whole service: time across, and each agent's sources down."""

from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from cachewhy_collector.diagnosis.advice.findings import Finding
from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.sums import Sums
from cachewhy_collector.diagnosis.verdict import Cause
from cachewhy_collector.store.records import lookups
from cachewhy_collector.store.records.outlines import StoredOutlines
from cachewhy_collector.store.sums import series
from cachewhy_collector.store.sums.queries import Scope
from cachewhy_dashboard.views import rows
from cachewhy_dashboard.views.events import Release, releases
from cachewhy_dashboard.views.rows import Unfolded
from cachewhy_dashboard.views.selection import Frame, Selected, Selection, Steps
from cachewhy_dashboard.views.summary import changes_of
from cachewhy_dashboard.views.totals import Totals, points

_SAMPLED_CALLS = 20
_MOST_STEPS = 48
_MOST_AGENTS = 8


class Churn(Struct, kw_only=True):
    """A source, and in how many calls of each step its change lost tokens."""

    name: str
    calls: list[int]
    lost_tokens: int = 0
    finding: str | None = None
    locations: list[str] = []
    # How many sources the row stands for. Only steady ones share a row.
    sources: int = 1


class Agent(Struct, kw_only=True):
    id: str
    # None if it is the service's only one.
    name: str | None
    # Its calls in each step, and whether they reported their tokens.
    calls: list[int]
    reported: list[bool]
    rows: list[Churn]


class Sources(Struct, kw_only=True):
    frame: Frame
    steps: Steps
    points: list[Totals | None]
    releases: list[Release]
    # Those that lost the most to drift, and then the busiest.
    agents: list[Agent]
    more_agents: int


def sources(selection: Selected, unfold: Unfolded = False) -> Sources:
    """Which sources of a service churn, over time"""
    drifts = [f for f in selection.findings() if f.cause is Cause.DRIFT]
    service = selection.settle_on_service(drifts)
    drifts = [finding for finding in drifts if finding.service == service]
    scope, steps = selection.stepped(_MOST_STEPS)
    calls, lost = Counter[str](), Counter[str]()
    for origin in selection.origins:
        calls[origin.agent] += origin.calls
    for finding in drifts:
        lost[finding.agent] += finding.lost_tokens
    ranked = sorted(calls, key=lambda agent: (-lost[agent], -calls[agent], agent))
    agents = [
        _agent(selection, replace(scope, agent=id), steps, drifts) for id in ranked[:_MOST_AGENTS]
    ]
    if not unfold and sum(len(agent.rows) for agent in agents) > rows.MOST_ROWS:
        for agent in agents:
            agent.rows = [*map(_joined, rows.folded(agent.rows, lambda row: bool(row.finding)))]
    return Sources(
        frame=selection.frame,
        steps=steps,
        points=points(series.steps(selection.connection, scope, steps.seconds // 60), steps.count),
        releases=releases(selection),
        agents=agents,
        more_agents=len(ranked[_MOST_AGENTS:]),
    )


def _agent(selection: Selection, scope: Scope, steps: Steps, drifts: list[Finding]) -> Agent:
    connection, minutes, agent = selection.connection, steps.seconds // 60, scope.agent or ""
    drifts = [finding for finding in drifts if finding.agent == agent]
    losses = series.losses(connection, scope, minutes, [finding.id for finding in drifts])
    found = {
        source: Churn(name=name, calls=[0] * steps.count)
        for source, name in _names_in_order(selection, scope, drifts).items()
    }
    for finding in drifts:
        found[finding.example.blame.source] = Churn(
            name=finding.source,
            calls=[losses[finding.id].get(step, Sums()).calls for step in range(steps.count)],
            lost_tokens=finding.lost_tokens,
            finding=finding.id,
            locations=finding.locations,
        )
    traffic = points(series.steps(connection, scope, minutes), steps.count)
    return Agent(
        id=agent,
        name=selection.agent_among_several(scope.service or "", agent),
        calls=[point.calls if point else 0 for point in traffic],
        reported=[bool(point and point.hit_rate is not None) for point in traffic],
        rows=[*found.values()],
    )


def _names_in_order(selection: Selection, scope: Scope, drifts: list[Finding]) -> dict[str, str]:
    """The sources of a few calls: those that show the drift, or else the latest."""
    connection, blamed = selection.connection, {f.example.blame.source for f in drifts}
    examples = {(f.service, f.example.call) for f in drifts[:_SAMPLED_CALLS]}
    calls = lookups.by_ids(connection, examples) or lookups.latest(
        connection, scope, _SAMPLED_CALLS
    )
    entries = [Entry(stored.call) for stored in calls]
    heads = rows.heads(entries, StoredOutlines(connection, scope.service or ""), blamed)
    names = {source: span.name for head in heads.values() for source, span in head.items()}
    orders = (
        rows.order(heads[entry.head_key], {c.source: c for c in changes_of(stored)})
        for entry, stored in zip(entries, calls, strict=True)
    )
    return {s: names.get(s, "") for s in rows.merged_order(orders) if s in names or s in blamed}


def _joined(group: list[Churn]) -> Churn:
    if len(group) == 1:
        return group[0]
    return Churn(name=f"{len(group)} steady sources", calls=group[0].calls, sources=len(group))
