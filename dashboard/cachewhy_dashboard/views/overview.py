"""What is wasted, and on what."""

from msgspec import Struct

from cachewhy_collector.diagnosis.verdict import Cause, Fix
from cachewhy_collector.store import gaps, reviews, series
from cachewhy_collector.store.gaps import Gaps
from cachewhy_collector.store.series import Slice
from cachewhy_dashboard.views.alerts import Alert, alerts_of
from cachewhy_dashboard.views.events import Release, releases
from cachewhy_dashboard.views.findings import FindingSummary, summaries
from cachewhy_dashboard.views.selection import Frame, Selected, Selection, Steps
from cachewhy_dashboard.views.totals import Totals, dearest_first, grouped, points, total

_TOP_FINDINGS = 5


class Share(Struct):
    """The calls of one cause, or of one service."""

    name: str
    totals: Totals


class Overview(Struct, kw_only=True):
    frame: Frame
    totals: Totals
    # Some of the loss was scaled from sizes.
    estimated: bool
    # The calls that continue a conversation.
    continuing: Totals
    # The period of the same length before this one. None if it has too little to compare.
    previous: Totals | None
    # Lost tokens for which a fix is known, and the estimated hit rate with all of them read.
    fixable_tokens: int
    reachable_hit_rate: float | None
    steps: Steps
    points: list[Totals | None]
    releases: list[Release]
    alerts: list[Alert]
    gaps: Gaps
    causes: list[Share]
    services: list[Share]
    # Those that are not ignored.
    finding_count: int
    findings: list[FindingSummary]


def overview(selection: Selected) -> Overview:
    """Hit rate, money lost and the top findings"""
    scope, steps = selection.stepped()
    slices = series.slices(selection.connection, scope)
    found = selection.findings()
    ignored = reviews.ignored(selection.connection)
    heeded = [finding for finding in found if finding.id not in ignored]
    totals = total(slices)
    fixable = sum(finding.lost_tokens for finding in found if finding.fix is not Fix.NONE)
    reachable = totals.read_tokens + fixable
    return Overview(
        frame=selection.frame,
        totals=totals,
        estimated=any(finding.estimated for finding in found),
        continuing=total(part for part in slices if part.continues),
        previous=_previous(selection),
        fixable_tokens=fixable,
        reachable_hit_rate=reachable / totals.prompt_tokens if totals.prompt_tokens else None,
        steps=steps,
        points=points(series.steps(selection.connection, scope, steps.seconds // 60), steps.count),
        releases=releases(selection),
        alerts=alerts_of(selection),
        gaps=gaps.within(
            selection.connection, scope.service, scope.first_minute, scope.last_minute
        ),
        causes=_shares(grouped([s for s in slices if s.cause is not Cause.HIT], lambda s: s.cause)),
        services=_shares(grouped(slices, lambda part: part.service)),
        finding_count=len(heeded),
        findings=summaries(selection, heeded[:_TOP_FINDINGS]),
    )


def _previous(selection: Selection) -> Totals | None:
    before = selection.period_before
    sums = series.total(selection.connection, before) if before else None
    return Totals.of(sums) if sums and sums.calls else None


def _shares(groups: dict[str, list[Slice]]) -> list[Share]:
    shares = (Share(name, total(group)) for name, group in groups.items())
    return sorted(shares, key=lambda share: (dearest_first(share.totals), share.name))
