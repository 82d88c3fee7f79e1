"""Findings by what they cost."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated

from fastapi import Query
from msgspec import Struct

from cachewhy.model.outline import FixClass
from cachewhy_collector.diagnosis.advice.findings import Finding
from cachewhy_collector.diagnosis.advice.resolution import FindingState
from cachewhy_collector.diagnosis.verdict import Cause, Fix
from cachewhy_collector.store.advice import reviews
from cachewhy_collector.store.sums import series
from cachewhy_dashboard.views.paging import PageNumber, paged
from cachewhy_dashboard.views.selection import Frame, Selected, Selection, moment
from cachewhy_dashboard.views.strings import ListedString, listed_strings

_PAGE_FINDINGS = 40
_TREND_STEPS = 30


class FindingSummary(Struct, kw_only=True):
    id: str
    service: str
    agent: str
    agent_name: str
    cause: Cause
    source: str
    state: FindingState
    # The calls since its last loss that could have shown it, and how many of them resolve it.
    clean_calls: int
    needed_calls: int
    first_release: str | None
    fix: Fix
    # What to do, in one line.
    advice: str
    # The replay has not shown that the fix saves nothing.
    offered: bool
    # The string that makes the fix, and those that have been making it since the last loss.
    apply: str | None
    fixed_by: list[str]
    fix_class: FixClass | None
    calls: int
    lost_tokens: int
    unpriced_tokens: int
    # In dollars. None if no lost token has a price.
    cost: float | None
    estimated: bool
    locations: list[str]
    # No line was found to have written it, so its location is where the call is made.
    is_at_call_site: bool
    last_seen: datetime
    # Its calls in equal steps of the range.
    trend: list[int]


class Findings(Struct, kw_only=True):
    frame: Frame
    cause: Cause | None
    state: FindingState | None
    counts: dict[FindingState, int]
    page: int
    pages: int
    findings: list[FindingSummary]
    strings: list[ListedString]


def findings(
    selection: Selected,
    cause: Cause | None = None,
    state: Annotated[FindingState | None, Query(description="By default, all but ignored.")] = None,
    page: PageNumber = 1,
) -> Findings:
    """Findings, the dearest first"""
    found = [finding for finding in selection.findings() if cause in (None, finding.cause)]
    standings = reviews.standings_of(selection.connection, found)
    counts = Counter(standing.state for standing in standings.values())
    wanted = {state} if state else set(FindingState) - {FindingState.IGNORED}
    found = [finding for finding in found if standings[finding.id].state in wanted]
    page, pages, some = paged(len(found), _PAGE_FINDINGS, page)
    return Findings(
        frame=selection.frame,
        cause=cause,
        state=state,
        strings=listed_strings(selection),
        counts={each: counts[each] for each in FindingState},
        page=page,
        pages=pages,
        findings=summaries(selection, found[some.start : some.stop]),
    )


def summaries(selection: Selection, found: Sequence[Finding]) -> list[FindingSummary]:
    scope, steps = selection.stepped(_TREND_STEPS)
    losses = series.losses(selection.connection, scope, steps.seconds // 60, [f.id for f in found])
    standings = reviews.standings_of(selection.connection, found)
    return [
        FindingSummary(
            id=f.id,
            service=f.service,
            agent=f.agent,
            agent_name=f.agent_name,
            cause=f.cause,
            source=f.source,
            state=standings[f.id].state,
            clean_calls=standings[f.id].clean_calls,
            needed_calls=standings[f.id].needed_calls,
            first_release=standings[f.id].first_release,
            fix=f.fix,
            advice=f.advice.title,
            offered=f.offered,
            apply=f.apply,
            fixed_by=standings[f.id].fixed_by,
            fix_class=f.fix_class,
            calls=f.calls,
            lost_tokens=f.lost_tokens,
            unpriced_tokens=f.unpriced_tokens,
            cost=f.cost,
            estimated=f.estimated,
            locations=f.locations,
            is_at_call_site=f.is_at_call_site,
            last_seen=moment(f.last_seen),
            trend=[losses[f.id][n].calls if n in losses[f.id] else 0 for n in range(steps.count)],
        )
        for f in found
    ]
