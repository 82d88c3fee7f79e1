"""When a breach is over. Only the calls of the agents that had the fault can show that."""

from cachewhy_collector.alerts.alert import AlertRule, Breach, Ending, EndReason
from cachewhy_collector.alerts.detection import limits
from cachewhy_collector.alerts.detection.evidence import standard_error
from cachewhy_collector.alerts.detection.history import DAY, HOUR, WEEK, Group, Volume
from cachewhy_collector.alerts.detection.rules import RISES

_WINDOWS = (30, 120, 360, DAY, 3 * DAY)
# A floor needs its calls, however thin the traffic has become.
_FLOOR_WINDOWS = (HOUR, 360, DAY, 3 * DAY)
# With fewer of the calls judged than this, an unchanged cost would seem clear of its limit.
_STILL_JUDGED = limits.COST_MARGIN


def mended(breach: Breach, fault: str, service: Group, minute: int) -> Ending | None:
    """The fault has gone, whatever else the service loses."""
    group, rule = service.only(breach.covers), breach.rule
    least = RISES[AlertRule.AVOIDABLE_LOSS if rule.is_limit else rule]
    if (grown := breach.share - breach.usual_share) > 0:
        least = min(least, grown)
    for length in _WINDOWS:
        if not fault or minute - breach.fired < length:
            break
        window = minute - length + 1, minute
        sums = group.within(window)
        if sums.calls < breach.proving_calls or not _would_show(breach, sums):
            continue
        if (rise := group.share(fault, window) - breach.usual_share) >= least / 2:
            continue
        terms = [(each.lost_to(fault), each.prompt_tokens) for each in group.minutes(window)]
        if length >= DAY or rise + 3 * standard_error(terms) < least:
            return Ending(minute, EndReason.MENDED, sums.hit_rate)
    return None


def within_limit(breach: Breach, limit: float, service: Group, minute: int) -> Ending | None:
    group = service.only(breach.series.holds)
    if breach.rule is AlertRule.COST:
        sums = group.within((minute - HOUR + 1, minute))
        telling = _would_show(breach, sums)
    else:
        for length in _FLOOR_WINDOWS:
            sums = group.within((max(minute - length, breach.fired - HOUR) + 1, minute))
            if telling := sums.calls >= limits.FLOOR_CALLS:
                break
    clear = telling and limits.is_clear(breach.rule, limit, sums)
    return Ending(minute, EndReason.WITHIN_LIMIT, sums.hit_rate) if clear else None


def lapsed(breach: Breach, service: Group, minute: int) -> Ending | None:
    """Silence proves no recovery. But it costs nothing, and what was retired must not fire on."""
    is_cost = breach.rule is AlertRule.COST
    last_call = service.only(breach.series.holds if is_cost else breach.covers).last_call
    end = max(last_call or 0, breach.fired) + (HOUR if is_cost else WEEK)
    return Ending(end, EndReason.QUIET) if end <= minute else None


def _would_show(breach: Breach, sums: Volume) -> bool:
    """A loss that can no longer be seen has not ended."""
    return sums.judged_share >= _STILL_JUDGED * breach.judged_share
