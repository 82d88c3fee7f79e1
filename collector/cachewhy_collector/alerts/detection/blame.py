"""Once a rule has tripped: since when, where, and which source and release."""

from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import accumulate

from cachewhy_collector.alerts.alert import AlertRule, Breach, Culprit, Series
from cachewhy_collector.alerts.detection.evidence import Contrast, ratio
from cachewhy_collector.alerts.detection.history import HOUR, Group, Minute
from cachewhy_collector.alerts.detection.rules import MEASURES
from cachewhy_collector.diagnosis.verdict import labelled

_PROVING_OCCURRENCES = 30


def breach(
    rule: AlertRule, series: Series, seen: Contrast, fault: str, earliest: int, limit: float = 0
) -> Breach:
    """Its figures are those of the overview, whatever `seen` has set aside."""
    group, fired = Group(seen.group.histories), seen.window[1]
    span = _onset(rule, seen, fault, earliest, limit), fired
    since_then = Contrast.of(group, span, seen.incidents)
    seen = since_then if since_then.has_baseline and not rule.is_limit else seen.on(group)
    now, usual = seen.now, seen.usual
    if rule.is_limit:
        level, baseline = now.cost if rule is AlertRule.COST else now.hit_rate, limit
    else:
        level, baseline = ratio(MEASURES[rule], now), ratio(MEASURES[rule], usual)
    parts = sorted({m.part for m in group.minutes(span) if m.lost_to(fault)})
    struck = group.only(parts.__contains__) if parts else group
    theirs = struck.within(span)
    return Breach(
        rule=rule,
        series=series,
        parts=parts,
        since=span[0],
        fired=fired,
        level=level,
        baseline=baseline,
        hit_rate=now.hit_rate,
        usual_hit_rate=usual.hit_rate if seen.has_baseline else None,
        unheeded_cost=now.all_cost - now.cost,
        share=struck.share(fault, span),
        # A limit is about all that is lost, and a baseline about what is lost besides.
        usual_share=0 if rule.is_limit else seen.on(struck).usual_share(fault),
        proving_calls=(
            _PROVING_OCCURRENCES * theirs.calls // (struck.lost_to(fault, span).calls or 1)
        ),
        judged_share=theirs.judged_share,
    )


def culprit(service: Group, breach: Breach, fault: str) -> Culprit | None:
    opening = breach.since, breach.since + HOUR - 1
    found = service.only(breach.covers).losses(opening)
    if not (losses := [loss for _, loss in found if loss.fault == fault]):
        return None
    releases, findings = Counter[str](), Counter[str]()
    for loss in losses:
        releases[loss.release] += loss.tokens
        findings[loss.finding] += loss.tokens
    release, details = releases.most_common(1)[0][0], {loss.detail for loss in losses}
    appeared = min(m.minute for m in service.minutes((0, opening[1])) if release in m.releases)
    return Culprit(
        finding=findings.most_common(1)[0][0],
        cause=losses[-1].cause,
        source=labelled(losses[-1].name, details.pop() if len(details) == 1 else None),
        release=release,
        new_release=appeared > max(breach.since - HOUR, service.began),
    )


def _onset(rule: AlertRule, seen: Contrast, fault: str, earliest: int, limit: float) -> int:
    """The minute with the fault from which on the traffic is furthest beyond what is allowed."""
    excess, allowance = _excess(rule, seen, fault, limit), limit / HOUR * (rule is AlertRule.COST)
    span = min(earliest, seen.window[0]), seen.window[1]
    by_minute, candidates = defaultdict[int, float](float), set()
    for minute in seen.group.minutes(span):
        by_minute[minute.minute] += excess(minute)
        if not fault or minute.lost_to(fault):
            candidates.add(minute.minute)
    minutes = sorted(by_minute, reverse=True)
    totals = dict(zip(minutes, accumulate(by_minute[m] for m in minutes), strict=True))
    later = sorted(m for m in candidates if m >= earliest) or [max(candidates)]
    return max(later, key=lambda m: totals[m] - allowance * (span[1] - m))


def _excess(rule: AlertRule, seen: Contrast, fault: str, limit: float) -> Callable[[Minute], float]:
    if rule is AlertRule.COST:
        return lambda minute: minute.sums.cost
    if rule is AlertRule.FLOOR:
        return lambda minute: (limit - minute.sums.spared_rate) * minute.prompt_tokens
    # Allowing half the growth keeps healthy minutes ahead of the fault out of it.
    allowed = seen.usual_share(fault) + seen.growth(fault) / 2
    return lambda minute: minute.lost_to(fault) - allowed * minute.prompt_tokens
