"""Holds a window of recent traffic against its baseline, and tells a change from chance."""

from collections.abc import Callable, Iterable, Sequence
from math import hypot, log, sqrt

from msgspec import Struct

from cachewhy_collector.alerts.history import DAY, WEEK, History, Ledger, Span, Sums

# With fewer calls in the last day, as after a weekend, the baseline is the last week.
_AMPLE_CALLS = 500

# Picks a ratio's two terms.
Measure = Callable[[Sums], tuple[int, int]]


def avoidable_share(sums: Sums) -> tuple[int, int]:
    return sums.avoidable, sums.prompt


def missed_share(sums: Sums) -> tuple[int, int]:
    """Of the tokens that could have been read. New conversations and compaction leave it alone."""
    return sums.lost, sums.lost + sums.read


def ratio(measure: Measure, sums: Sums) -> float:
    part, whole = measure(sums)
    return part / (whole or 1)


def standard_error(measure: Measure, ledger: Ledger, spans: Iterable[Span]) -> float:
    """From the scatter between minutes, so that a few huge prompts count as few."""
    terms = [measure(sums) for span in spans for sums in ledger.entries(span)]
    total = sum(whole for _, whole in terms) or 1
    mean = sum(part for part, _ in terms) / total
    return sqrt(sum((part - mean * whole) ** 2 for part, whole in terms)) / total


class Comparison(Struct):
    history: History
    window: Span
    baseline: list[Span]
    now: Sums
    usual: Sums

    @classmethod
    def of(cls, history: History, window: Span, incidents: Sequence[Span]) -> "Comparison":
        """The baseline is the day before the window, less the `incidents`, which are sorted."""
        for length in (DAY, WEEK):
            baseline = _without((window[0] - length, window[0] - 1), incidents)
            if (usual := history.traffic.over(baseline)).calls >= _AMPLE_CALLS:
                break
        return cls(history, window, baseline, history.traffic.within(window), usual)

    @property
    def minutes(self) -> int:
        return self.window[1] + 1 - self.window[0]

    @property
    def usual_minutes(self) -> int:
        began = self.history.minutes[0].minute
        return sum(max(0, last + 1 - max(first, began)) for first, last in self.baseline)

    def thirds(self) -> list[Span]:
        first, last = self.window
        step = self.minutes // 3
        return [(start, start + step - 1) for start in range(first, last, step)]

    def rise(self, measure: Measure, span: Span | None = None) -> float:
        sums = self.history.traffic.within(span) if span else self.now
        return ratio(measure, sums) - ratio(measure, self.usual)

    def error(self, measure: Measure) -> float:
        """The standard error of `rise`."""
        sides = [self.window], self.baseline
        return hypot(*(standard_error(measure, self.history.traffic, spans) for spans in sides))

    def findings(self) -> set[str]:
        return {loss.finding for _, loss in self.history.losses(self.window)}

    def growth(self, finding: str, span: Span | None = None) -> float:
        """How much more of the prompt tokens than usual the finding loses."""
        ledger, span = self.history.findings[finding], span or self.window
        now = ledger.within(span).lost / (self.history.traffic.within(span).prompt or 1)
        return now - ledger.over(self.baseline).lost / (self.usual.prompt or 1)

    def surprise(self, finding: str) -> float:
        """The log-likelihood ratio for the finding's occurring more often per call than it did."""
        ledger = self.history.findings[finding]
        now, usual = ledger.within(self.window).calls, ledger.over(self.baseline).calls
        pooled = (now + usual) / (self.now.calls + self.usual.calls)
        if now <= pooled * self.now.calls:
            return 0
        sides = (now, self.now.calls), (usual, self.usual.calls)
        return sum(count * log(count / (pooled * calls)) for count, calls in sides if count)


def _without(span: Span, holes: Sequence[Span]) -> list[Span]:
    (start, end), kept = span, []
    for first, last in holes:
        kept.append((start, min(first - 1, end)))
        start = max(start, last + 1)
    return [(first, last) for first, last in (*kept, (start, end)) if first <= last]
