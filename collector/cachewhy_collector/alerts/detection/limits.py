"""The rules that the user sets: a floor under the hit rate, and a limit on money lost."""

from cachewhy_collector.alerts.alert import AlertRule
from cachewhy_collector.alerts.detection.evidence import Contrast
from cachewhy_collector.alerts.detection.history import HOUR, Volume

FLOOR_CALLS = 30
# A figure that hovers at a limit must get this far clear of it to recover.
_FLOOR_MARGIN = 0.02
COST_MARGIN = 0.8
# A fault with a smaller part in a breach is not to blame for it.
_PART = 0.25
# Losses are often estimates, so a hit rate that counts one as read may be this far off.
_DOUBT = 0.1


def is_beyond(rule: AlertRule, limit: float, hour: Volume, *, again: bool = False) -> bool:
    """`again` is for an hour without the faults that are already blamed for the limit."""
    if rule is AlertRule.COST:
        return hour.cost > limit
    return hour.calls >= FLOOR_CALLS and hour.spared_rate < limit - _DOUBT * again


def is_clear(rule: AlertRule, limit: float, hour: Volume) -> bool:
    if rule is AlertRule.COST:
        return hour.cost <= limit * COST_MARGIN
    return hour.spared_rate >= min(limit + _FLOOR_MARGIN, (limit + 1) / 2)


def used_to_hold(rule: AlertRule, limit: float, seen: Contrast) -> bool:
    if not seen.has_baseline:
        return False
    return (
        _hourly_cost(seen) <= limit if rule is AlertRule.COST else seen.usual.spared_rate >= limit
    )


def is_within_reach(floor: float, hour: Volume) -> bool:
    return hour.read + hour.spared + hour.missed >= floor * hour.prompt


def suspect(rule: AlertRule, limit: float, seen: Contrast, calm: Contrast) -> str:
    """The fault that took the hour beyond the limit, if one did.

    `calm` is the same comparison without the faults that have an alert, which are never usual.
    """

    def weight(sums: Volume) -> float:
        return sums.cost if rule is AlertRule.COST else sums.missed / seen.now.prompt

    weights = {fault: weight(seen.group.lost_to(fault, seen.window)) for fault in seen.faults()}
    largest = max(weights, key=weights.__getitem__, default="")
    if not used_to_hold(rule, limit, calm):
        gap = 0 if rule is AlertRule.COST else limit - seen.now.spared_rate
        return largest if weights.get(largest, 0) >= _PART * gap else ""

    def growth(fault: str) -> float:
        usual = weight(calm.group.lost_to(fault, *calm.baseline))
        return weights.get(fault, 0) - usual * seen.now.prompt / calm.usual.prompt

    grown = max(weights, key=growth, default="")
    if rule is AlertRule.COST:  # More traffic alone can take it over the limit.
        return grown if growth(grown) >= _PART * (seen.now.cost - _hourly_cost(calm)) else largest
    return grown if growth(grown) >= _PART * (calm.usual.spared_rate - seen.now.spared_rate) else ""


def _hourly_cost(seen: Contrast) -> float:
    return seen.usual.cost * HOUR / seen.usual_minutes
