"""One finding: the verdict, its cost, the fix and the evidence."""

from collections import Counter
from datetime import datetime

from fastapi import HTTPException
from msgspec import Struct

from cachewhy_collector.diagnosis.advice.findings import Finding
from cachewhy_collector.diagnosis.advice.plan import LeftOut, Plan, Step
from cachewhy_collector.diagnosis.advice.results import Result
from cachewhy_collector.diagnosis.advice.texts import Advice
from cachewhy_collector.store.advice import reviews
from cachewhy_collector.store.records import lookups
from cachewhy_collector.store.sums import series
from cachewhy_collector.store.sums.series import Origin
from cachewhy_dashboard.brief import brief
from cachewhy_dashboard.views.alerts import AlertSummary, firing_of
from cachewhy_dashboard.views.conversation import excerpt
from cachewhy_dashboard.views.events import Release, releases
from cachewhy_dashboard.views.findings import FindingSummary, summaries
from cachewhy_dashboard.views.selection import FILTERS, Frame, Selected, Selection, Steps, moment
from cachewhy_dashboard.views.summary import CallSummary, ChangeSummary
from cachewhy_dashboard.views.timeline import Timeline
from cachewhy_dashboard.views.totals import Totals, points

_OCCURRENCES = 8
_EXCERPT_CALLS = 40
_LEADS = 4
# Fewer calls, or a smaller difference between two shares, point nowhere.
_TELLING_CALLS = 5
_TELLING_DIFFERENCE = 0.1


class Lead(Struct, kw_only=True):
    """A value that is commoner among the finding's calls than among its agent's others."""

    field: str
    value: str
    calls: int
    share: float
    other_calls: int
    other_share: float


class Occurrence(Struct, kw_only=True):
    """The last occurrence."""

    call: CallSummary
    provider_diagnosis: str | None
    change: ChangeSummary | None
    timeline: Timeline | None


class Prediction(Struct, kw_only=True):
    """This finding's step in its agent's plan, which replays that one's latest `calls`."""

    calls: int
    hit_rate: float
    to_month: float | None
    step: Step
    # Its place in the plan, from 1.
    position: int
    steps: int


class FindingDetail(Struct, kw_only=True):
    frame: Frame
    # The finding had no call in the range that was asked for, so all time is shown.
    widened: bool
    finding: FindingSummary
    first_seen: datetime
    # Those of its agent, or of its service if it has none.
    service_calls: int
    # The application's line, where a library wrote the text.
    called_from: str | None
    advice: Advice
    # All of it as a task for a coding agent, in Markdown.
    brief: str
    # The class was set by the user, in code or here.
    declared: bool
    prediction: Prediction | None
    # Set in its place if the plan has no step for this fix.
    left_out: LeftOut | None
    # Set once the finding is resolved.
    result: Result | None
    # Those that fire now.
    alerts: list[AlertSummary]
    steps: Steps
    points: list[Totals | None]
    releases: list[Release]
    leads: list[Lead]
    evidence: Occurrence | None
    occurrences: list[CallSummary]


def finding(selection: Selected, id: str) -> FindingDetail:
    """A finding, with its fix and its evidence"""
    connection = selection.connection
    if widened := not (found := selection.findings(id)):
        selection.widen()
        found = selection.findings(id)
    if not found:
        raise HTTPException(404, "No finding has this id.")
    this = found[0]
    id = this.id
    selection.narrow(this.service)
    scope, steps = selection.stepped()
    lost = series.losses(connection, scope, steps.seconds // 60, [id])[id]
    examples = lookups.examples(connection, scope, id, _OCCURRENCES)
    occurrences = lookups.by_ids(connection, [(this.service, each.call) for each in examples])
    peers = [origin for origin in selection.origins if this.agent in ("", origin.agent)]
    plan = reviews.plan_of(connection, this.service, this.agent)
    prediction = _prediction(plan, this) if plan else None
    return FindingDetail(
        frame=selection.frame,
        widened=widened,
        finding=summaries(selection, found)[0],
        first_seen=moment(this.first_seen),
        service_calls=sum(origin.calls for origin in peers),
        called_from=this.called_from,
        advice=this.advice,
        brief=brief(this, prediction.step if prediction else None),
        declared=this.declared,
        prediction=prediction,
        left_out=next((f for f in plan.left_out if f.finding == id), None) if plan else None,
        result=reviews.standings_of(connection, found)[id].result,
        alerts=[alert for alert in firing_of(selection) if id in alert.findings],
        steps=steps,
        points=points(lost, steps.count),
        releases=releases(selection),
        leads=_leads(series.origins_of(connection, scope, id), peers),
        evidence=_evidence(selection, this),
        occurrences=[CallSummary.of(stored) for stored in reversed(occurrences)],
    )


def _prediction(plan: Plan, this: Finding) -> Prediction | None:
    for position, step in enumerate(plan.steps, 1):
        if any(each.finding == this.id for each in [step, *step.along_with]):
            return Prediction(
                calls=plan.calls,
                hit_rate=plan.hit_rate,
                to_month=plan.to_month,
                step=step,
                position=position,
                steps=len(plan.steps),
            )
    return None


def _evidence(selection: Selection, this: Finding) -> Occurrence | None:
    if (stored := lookups.call(selection.connection, this.example.call)) is None:
        return None
    blame = this.example.blame
    return Occurrence(
        call=CallSummary.of(stored),
        provider_diagnosis=stored.call.provider_diagnosis,
        change=ChangeSummary.of(blame, this.id) if blame.how else None,
        timeline=excerpt(selection.connection, stored, _EXCERPT_CALLS),
    )


def _leads(own: list[Origin], everything: list[Origin]) -> list[Lead]:
    calls = sum(origin.calls for origin in own)
    other_calls = sum(origin.calls for origin in everything) - calls
    counts, other_counts = _counts(own), _counts(everything) - _counts(own)
    leads = [
        Lead(
            field=field,
            value=value,
            calls=count,
            share=count / calls,
            other_calls=other_counts[field, value],
            other_share=other_counts[field, value] / other_calls,
        )
        for (field, value), count in counts.items()
        if field != "agent" and value and other_calls and count >= _TELLING_CALLS
    ]
    leads.sort(key=lambda lead: lead.other_share - lead.share)
    return [lead for lead in leads if lead.share - lead.other_share >= _TELLING_DIFFERENCE][:_LEADS]


def _counts(origins: list[Origin]) -> Counter[tuple[str, str]]:
    counts = Counter[tuple[str, str]]()
    for origin in origins:
        counts.update({(name, getattr(origin, name)): origin.calls for name in FILTERS})
    return counts
