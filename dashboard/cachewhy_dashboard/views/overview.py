"""What is wasted, and on what."""

from collections.abc import Iterable

from fastapi import Request
from msgspec import Struct

from cachewhy_collector.diagnosis.advice.resolution import FindingState
from cachewhy_collector.diagnosis.sums import Sums
from cachewhy_collector.diagnosis.verdict import Cause
from cachewhy_collector.store.advice import reviews
from cachewhy_collector.store.sums import gaps, series
from cachewhy_collector.store.sums.gaps import Gaps
from cachewhy_collector.store.sums.series import Slice
from cachewhy_dashboard.views import spend
from cachewhy_dashboard.views.alerts import AlertSummary, alerts_of, firing_of
from cachewhy_dashboard.views.events import Release, releases
from cachewhy_dashboard.views.findings import FindingSummary, summaries
from cachewhy_dashboard.views.plan import plans_of, reach_of
from cachewhy_dashboard.views.selection import Frame, Selected, Selection, Steps
from cachewhy_dashboard.views.spend import Month, Spenders
from cachewhy_dashboard.views.strings import ListedString, listed_strings
from cachewhy_dashboard.views.totals import Totals, dearest_first, grouped, points, total

_TOP_FINDINGS = 5


class Share(Struct):
    """The calls of one cause, or of one service."""

    name: str
    totals: Totals
    # Further calls, in which the cause stood behind another. Its share of their loss is counted.
    hidden_calls: int = 0


class Overview(Struct, kw_only=True):
    frame: Frame
    # A finding for each service whose calls come under several hash keys, and so hide losses.
    several_keys: list[FindingSummary]
    totals: Totals
    much_is_excused: bool
    # Some of the loss was scaled from sizes.
    estimated: bool
    # The calls that continue a conversation.
    continuing: Totals
    # The period of the same length before this one. None if it has too little to compare.
    previous: Totals | None
    # Lost tokens for which a fix is known.
    fixable_tokens: int
    # The hit rate that the plans predict for the latest calls, and their steps' monthly saving.
    # Both are None while a service has no plan.
    reachable_hit_rate: float | None
    monthly_saving: float | None
    # How many steps the plans have, and how many findings with a fix they leave out.
    plan_steps: int
    left_out: int
    month: Month | None
    agents: Spenders
    tags: dict[str, Spenders]
    steps: Steps
    points: list[Totals | None]
    releases: list[Release]
    # Those that fired in the range, and those that fire now.
    alerts: list[AlertSummary]
    firing: list[AlertSummary]
    gaps: Gaps
    strings: list[ListedString]
    # New calls are turned away for lack of room.
    disk_is_full: bool
    causes: list[Share]
    services: list[Share]
    # The dearest finding that is neither resolved nor ignored, and whether any is dearer.
    top: FindingSummary | None
    top_is_dearest: bool
    # Those that are not ignored.
    finding_count: int
    findings: list[FindingSummary]


def overview(selection: Selected, request: Request) -> Overview:
    """Hit rate, money lost and the top findings"""
    scope, steps = selection.stepped()
    slices = series.slices(selection.connection, scope)
    found = selection.findings()
    standings = reviews.standings_of(selection.connection, found)
    heeded = [
        finding for finding in found if standings[finding.id].state is not FindingState.IGNORED
    ]
    top = [
        finding for finding in heeded if standings[finding.id].state is not FindingState.RESOLVED
    ][:1]
    sums = Sums.of(part.sums for part in slices)
    totals = Totals.of(sums)
    fixable = sum(finding.lost_tokens for finding in found if finding.offered)
    split = [finding for finding in heeded if finding.is_several_keys]
    causes = grouped([part for part in slices if part.cause is not Cause.HIT], lambda s: s.cause)
    services = grouped(slices, lambda part: part.service)
    planned = plans_of(selection)
    plans, reach = [each.plan for each in planned if each.plan], reach_of(planned)
    return Overview(
        frame=selection.frame,
        several_keys=summaries(selection, split) if split else [],
        totals=totals,
        much_is_excused=sums.much_is_excused,
        estimated=any(finding.estimated for finding in found),
        continuing=total(part for part in slices if part.continues),
        previous=_previous(selection),
        fixable_tokens=fixable,
        reachable_hit_rate=reach.hit_rate,
        monthly_saving=reach.monthly_saving,
        plan_steps=sum(len(plan.steps) for plan in plans),
        left_out=sum(len(plan.left_out) for plan in plans),
        month=spend.month(selection),
        agents=spend.agents(selection),
        tags=spend.tags(selection),
        steps=steps,
        points=points(series.steps(selection.connection, scope, steps.seconds // 60), steps.count),
        releases=releases(selection),
        alerts=alerts_of(selection),
        firing=firing_of(selection),
        strings=listed_strings(selection),
        gaps=gaps.within(
            selection.connection, scope.service, scope.first_minute, scope.last_minute
        ),
        disk_is_full=request.app.state.database.is_full(),
        causes=_ranked(_cause(*each) for each in causes.items()),
        services=_ranked(Share(name, total(group)) for name, group in services.items()),
        top=summaries(selection, top)[0] if top else None,
        top_is_dearest=top == found[:1],
        finding_count=len(heeded),
        findings=summaries(selection, heeded[:_TOP_FINDINGS]),
    )


def _previous(selection: Selection) -> Totals | None:
    before = selection.period_before
    sums = series.total(selection.connection, before) if before else None
    return Totals.of(sums) if sums and sums.calls else None


def _cause(cause: Cause, group: list[Slice]) -> Share:
    return Share(cause, total(group), sum(part.sums.hidden_calls for part in group))


def _ranked(shares: Iterable[Share]) -> list[Share]:
    return sorted(shares, key=lambda share: (dearest_first(share.totals), share.name))
