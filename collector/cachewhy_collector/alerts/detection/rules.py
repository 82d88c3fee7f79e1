"""The rules that need no set-up. The numbers were tuned with benchmarks/alerts.py."""

from collections.abc import Iterator, Sequence
from math import sqrt

from cachewhy_collector.alerts.alert import AlertRule
from cachewhy_collector.alerts.detection.evidence import (
    Contrast,
    avoidable_share,
    missed_share,
    ratio,
)
from cachewhy_collector.alerts.detection.history import Group, Span
from cachewhy_collector.diagnosis.verdict import Cause

MEASURES = {AlertRule.AVOIDABLE_LOSS: avoidable_share, AlertRule.HIT_RATE: missed_share}
RISES = {AlertRule.AVOIDABLE_LOSS: 0.04, AlertRule.HIT_RATE: 0.10}
# A busy service shows a fault in the shortest window, and a quiet one in a longer one.
_WINDOWS = {AlertRule.AVOIDABLE_LOSS: (6, 9, 18, 45, 120, 360), AlertRule.HIT_RATE: (60, 180, 540)}
LONGEST_WINDOW = max(map(max, _WINDOWS.values()))
_OCCURRENCES = 8
# Far beyond chance, since a fault's occurrences bunch in a few conversations.
_SURPRISE = 20
_RUSH_ERRORS = 2.5
_SLOW_CALLS = 200
_SLOW_ERRORS = 6
_NIGHT = 0.75


def tripped(
    group: Group, minute: int, incidents: Sequence[Span]
) -> Iterator[tuple[AlertRule, Contrast, str]]:
    """The faults that trip a rule, by the first rule and the shortest window that shows any."""
    for rule, blame in (
        (AlertRule.AVOIDABLE_LOSS, _avoidable_loss),
        (AlertRule.HIT_RATE, _hit_rate),
    ):
        for length in _WINDOWS[rule]:
            window = minute - length + 1, minute
            if any(last >= window[0] for _, last in incidents):
                break
            if ratio(MEASURES[rule], group.within(window)) < RISES[rule]:
                continue
            seen = Contrast.of(group, window, incidents)
            faults = [f for f in blame(seen) if seen.growth_within_agents(f) > seen.growth(f) / 2]
            yield from ((rule, seen, fault) for fault in faults)
            if faults:
                return


def _avoidable_loss(seen: Contrast) -> list[str]:
    """Tokens say if a fault matters, and calls if it is chance."""
    least = RISES[AlertRule.AVOIDABLE_LOSS]
    if not seen.has_baseline or seen.rise(avoidable_share) < least:
        return []
    grown = [fault for fault in seen.faults() if _grew(seen, fault) and _goes_on(seen, fault)]
    grown.sort(key=seen.growth, reverse=True)
    oldest, _, newest = seen.thirds()
    for span, needed in ((seen.window, least), (oldest, least / 8), (newest, least / 2)):
        if sum(seen.growth(fault, span) for fault in grown) < needed:
            return []
    large = [fault for fault in grown if seen.growth(fault) >= least]
    # Small faults that matter only together get one alert, in the name of the largest.
    return large or ([] if seen.group.aside else grown[:1])


def _grew(seen: Contrast, fault: str) -> bool:
    sums = seen.group.lost_to(fault, seen.window)
    return sums.avoidable > 0 and sums.calls >= _OCCURRENCES and seen.surprise(fault) >= _SURPRISE


def _goes_on(seen: Contrast, fault: str) -> bool:
    """An edit to the prompt costs each conversation one miss, in a rush that dies away."""
    group, last = seen.group, seen.window[1]
    count = group.lost_to(fault, seen.window).calls
    oldest, _, newest = (group.lost_to(fault, third).calls for third in seen.thirds())
    if not oldest or newest < max(3, count / 5):
        return False
    starts = {minute.minute for minute, loss in group.losses(seen.window) if loss.fault == fault}
    spans = ((start, end) for start in starts for end in (start, start + 1) if end < last)
    crowded = (span for span in spans if group.lost_to(fault, span).calls >= count / 3)
    return all(_rush(group, fault, span, last) < _RUSH_ERRORS for span in crowded)


def _rush(group: Group, fault: str, span: Span, last: int) -> float:
    """By how many standard errors the span has more than its share of the occurrences since."""
    onward = span[0], last
    share = group.within(span).calls / group.within(onward).calls
    count = group.lost_to(fault, onward).calls
    surplus = group.lost_to(fault, span).calls - share * count
    return surplus / sqrt(count * share * (1 - share) or 1)


def _hit_rate(seen: Contrast) -> list[str]:
    """The hit rate fell, and lost tokens are why, whatever lost them."""
    least = RISES[AlertRule.HIT_RATE]
    fell = (
        min(seen.now.calls, seen.usual.calls) >= _SLOW_CALLS
        and seen.usual.spared_rate - seen.now.spared_rate >= least / 2
        and (rise := seen.rise(missed_share)) >= least
        and seen.usual_minutes >= seen.minutes
        and all(seen.rise(missed_share, third) >= least / 2 for third in seen.thirds())
        and rise >= _SLOW_ERRORS * (error := seen.error(missed_share))
        and rise - 2 * error >= least
    )
    if not fell:
        return []
    causes = {loss.fault: loss.cause for _, loss in seen.group.losses(seen.window)}
    worst = max(sorted(causes), key=seen.growth)
    # Expiry comes with thin traffic.
    thin = seen.now.calls / seen.minutes < seen.usual.calls / seen.usual_minutes * _NIGHT
    return [] if thin and causes[worst] is Cause.EXPIRED else [worst]
