"""Every fix in the best order, for each service."""

from datetime import datetime
from statistics import fmean

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Connection

from cachewhy_collector.diagnosis.advice.plan import Plan
from cachewhy_collector.diagnosis.sums import Sums
from cachewhy_collector.store.advice import reviews
from cachewhy_collector.store.days import DAY_MINUTES
from cachewhy_collector.store.sums import series
from cachewhy_collector.store.sums.queries import Scope
from cachewhy_dashboard.views.selection import Frame, Selected, Selection, moment

_RECENT_MINUTES = 10


class Period(Struct):
    """The stretch of traffic that gives a plan its monthly rate."""

    seconds: int
    end: datetime
    # Calls have come since that the plan does not know yet.
    is_behind: bool


class Planned(Struct, kw_only=True):
    """A service's plan, and the traffic that it speaks for."""

    service: str
    plan: Plan | None
    period: Period
    sums: Sums
    # A service that has been silent for a day beside the others loses nothing now.
    silent: bool


class PlanTotals(Struct, kw_only=True):
    """What the plans of the services that are not silent come to.

    Each figure is None while one of them has no plan.
    """

    hit_rate: float | None
    monthly_saving: float | None


class Plans(Struct, kw_only=True):
    """A plan replays the latest calls, so only the service and agent filters apply."""

    frame: Frame
    reach: PlanTotals
    # Those that have a step or leave a finding out, the one that saves most a month first.
    plans: list[Plan]
    # By service.
    periods: dict[str, Period]
    # Services with a plan that `reach` leaves out.
    silent: list[str]
    # Services that have nothing to fix.
    clean: list[str]
    # Services whose plan is not worked out yet, or whose calls report no tokens.
    unplanned: list[str]


def plan(selection: Selected) -> Plans:
    """All fixes in order, with the hit rate after each"""
    service, agent = selection.scope.service, selection.scope.agent
    selection.widen()
    selection.scope = replace(selection.scope, service=service, agent=agent)
    found = plans_of(selection)
    plans = [p for each in found if (p := each.plan) and (p.steps or p.left_out)]
    silent = [each.service for each in found if each.silent and each.plan in plans]
    return Plans(
        frame=selection.frame,
        reach=reach_of(found),
        plans=sorted(plans, key=lambda p: (p.service not in silent, *_gain(p)), reverse=True),
        periods={each.service: each.period for each in found},
        silent=silent,
        clean=[each.service for each in found if each.plan and each.plan not in plans],
        unplanned=[each.service for each in found if each.plan is None],
    )


def plans_of(selection: Selection) -> list[Planned]:
    """Of the selected service or agent, or else of all, whatever the range and other filters."""
    connection, agent = selection.connection, selection.scope.agent
    ever = series.by(connection, Scope(service=selection.scope.service, agent=agent), "service")
    ends = {name: series.last_minute(connection, name) or 0 for (name,) in sorted(ever)}
    latest = max(ends.values(), default=0)
    return [_planned(connection, name, agent, last, latest) for name, last in ends.items()]


def reach_of(found: list[Planned]) -> PlanTotals:
    active = [each for each in found if not each.silent]
    counted = [each for each in active if each.sums.prompt_tokens]
    plans = [each.plan for each in counted if each.plan]
    if not plans or len(plans) < len(counted):
        return PlanTotals(hit_rate=None, monthly_saving=None)
    sums, weights = Sums.of(e.sums for e in active), [e.sums.prompt_tokens for e in counted]
    # Without a step, calls that could not be judged would pass for the best there is.
    known = sums.hit_rate is not None and (not sums.unknown_calls or any(p.steps for p in plans))
    savings = [p.together.saving * p.to_month for p in plans if p.together.saving and p.to_month]
    return PlanTotals(
        hit_rate=fmean([p.together.hit_rate for p in plans], weights) if known else None,
        monthly_saving=sum(savings) if savings else None,
    )


def _planned(
    connection: Connection, service: str, agent: str | None, last_minute: int, latest: int
) -> Planned:
    review = reviews.stored(connection, service)
    known = review.last_minute or last_minute
    current = series.current(connection, service, known)
    return Planned(
        service=service,
        plan=reviews.plan_in(review, connection, service, agent),
        period=Period(
            current.seconds, moment(known * 60 + 60), last_minute - known > _RECENT_MINUTES
        ),
        sums=series.total(connection, replace(current.scope, agent=agent)),
        silent=last_minute <= latest - DAY_MINUTES,
    )


def _gain(plan: Plan) -> tuple[float, float]:
    monthly = (plan.together.saving or 0) * (plan.to_month or 1)
    return monthly, plan.together.hit_rate - plan.hit_rate
