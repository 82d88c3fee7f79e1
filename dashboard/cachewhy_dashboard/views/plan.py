"""Every fix in the best order, for each service."""

from msgspec import Struct
from msgspec.structs import replace

from cachewhy_collector.diagnosis.advice.plan import Plan
from cachewhy_collector.store import reviews
from cachewhy_dashboard.views.selection import Frame, Selected, Selection

# A service that has been silent for this long beside the others loses nothing now.
_CURRENT_SECONDS = 86_400


class Plans(Struct, kw_only=True):
    """A plan replays the latest calls, so only the service and agent filters apply."""

    frame: Frame
    # Those that have a step or leave a finding out, the one that saves most a month first.
    plans: list[Plan]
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
    plans = [each for each in found.values() if each and (each.steps or each.left_out)]
    latest = max((each.last_seen or 0 for each in plans), default=0)
    return Plans(
        frame=selection.frame,
        plans=sorted(plans, key=lambda each: _urgency(each, latest), reverse=True),
        clean=[name for name, each in found.items() if each and each not in plans],
        unplanned=[name for name, each in found.items() if each is None],
    )


def plans_of(selection: Selection) -> dict[str, Plan | None]:
    """For each service that has traffic in the selection."""
    names = sorted({origin.service for origin in selection.origins})
    return {n: reviews.plan_of(selection.connection, n, selection.scope.agent) for n in names}


def _urgency(plan: Plan, latest: float) -> tuple[bool, float, float]:
    current = (plan.last_seen or 0) > latest - _CURRENT_SECONDS
    monthly = (plan.together.saving or 0) * (plan.to_month or 1)
    return current, monthly, plan.together.hit_rate - plan.hit_rate
