"""Holds a window of recent traffic against its baseline, and tells a change from chance."""

from collections.abc import Callable, Sequence
from math import hypot, log, sqrt

from msgspec import Struct

from cachewhy_collector.alerts.detection.history import DAY, WEEK, Group, Span, Volume, total

# With fewer calls in the last day, as after a weekend, the baseline is the last week.
_AMPLE_CALLS = 500
BASELINE_CALLS = 50

# Picks a ratio's two terms.
Measure = Callable[[Volume], tuple[int, int]]


def avoidable_share(sums: Volume) -> tuple[int, int]:
    return sums.avoidable, sums.prompt


def missed_share(sums: Volume) -> tuple[int, int]:
    """Of the tokens that could have been read. New conversations and compaction leave it alone."""
    return sums.missed, sums.missed + sums.read + sums.spared


def ratio(measure: Measure, sums: Volume) -> float:
    part, whole = measure(sums)
    return part / (whole or 1)


def standard_error(terms: Sequence[tuple[int, int]]) -> float:
    """Of a ratio, from the scatter between minutes, so that a few huge prompts count as few."""
    size = sum(whole for _, whole in terms) or 1
    mean = sum(part for part, _ in terms) / size
    return sqrt(sum((part - mean * whole) ** 2 for part, whole in terms)) / size


class Contrast(Struct):
    group: Group
    window: Span
    incidents: Sequence[Span]
    baseline: list[Span]
    now: Volume
    usual: Volume

    @classmethod
    def of(cls, group: Group, window: Span, incidents: Sequence[Span]) -> "Contrast":
        """The baseline is the day before the window, less the `incidents`, which are sorted."""
        for length in (DAY, WEEK):
            baseline = _without((window[0] - length, window[0] - 1), incidents)
            if (usual := group.within(*baseline)).calls >= _AMPLE_CALLS:
                break
        return cls(group, window, incidents, baseline, group.within(window), usual)

    def on(self, group: Group) -> "Contrast":
        return Contrast.of(group, self.window, self.incidents)

    @property
    def has_baseline(self) -> bool:
        return self.usual.calls >= BASELINE_CALLS

    @property
    def minutes(self) -> int:
        return self.window[1] + 1 - self.window[0]

    @property
    def usual_minutes(self) -> int:
        began = self.group.began
        return sum(max(0, last + 1 - max(first, began)) for first, last in self.baseline)

    def thirds(self) -> list[Span]:
        first, last = self.window
        step = self.minutes // 3
        return [(start, start + step - 1) for start in range(first, last, step)]

    def rise(self, measure: Measure, span: Span | None = None) -> float:
        sums = self.group.within(span) if span else self.now
        return ratio(measure, sums) - ratio(measure, self.usual)

    def error(self, measure: Measure) -> float:
        """The standard error of `rise`."""
        sides = self.group.entries(self.window), self.group.entries(*self.baseline)
        return hypot(*(_error(measure, entries) for entries in sides))

    def faults(self) -> list[str]:
        return sorted({loss.fault for _, loss in self.group.losses(self.window)})

    def usual_share(self, fault: str) -> float:
        return self.group.lost_to(fault, *self.baseline).lost / (self.usual.prompt or 1)

    def growth(self, fault: str, span: Span | None = None) -> float:
        """How much more of the prompt tokens than usual the fault loses."""
        return self.group.share(fault, span or self.window) - self.usual_share(fault)

    def growth_within_agents(self, fault: str) -> float:
        """Without what comes of an agent that always had the fault being busier than usual."""
        expected = 0.0
        for part, history in self.group.histories.items():
            own = self.on(Group({part: history}))
            expected += (own if own.has_baseline else self).usual_share(fault) * own.now.prompt
        return self.group.share(fault, self.window) - expected / self.now.prompt

    def surprise(self, fault: str) -> float:
        """The log-likelihood ratio for the fault's occurring more often per call than it did."""
        now = self.group.lost_to(fault, self.window).calls
        usual = self.group.lost_to(fault, *self.baseline).calls
        pooled = (now + usual) / (self.now.calls + self.usual.calls)
        if now <= pooled * self.now.calls:
            return 0
        sides = (now, self.now.calls), (usual, self.usual.calls)
        return sum(count * log(count / (pooled * calls)) for count, calls in sides if count)


def _error(measure: Measure, entries: Sequence[Volume]) -> float:
    """A few busy minutes may agree by chance, so it is never less than chance among their calls."""
    terms, mean = [*map(measure, entries)], ratio(measure, total(entries))
    weights = (
        whole**2 / (sums.calls or 1) for sums, (_, whole) in zip(entries, terms, strict=True)
    )
    chance = sqrt(mean * (1 - mean) * sum(weights)) / (sum(whole for _, whole in terms) or 1)
    return max(standard_error(terms), chance)


def _without(span: Span, holes: Sequence[Span]) -> list[Span]:
    (start, end), kept = span, []
    for first, last in holes:
        kept.append((start, min(first - 1, end)))
        start = max(start, last + 1)
    return [(first, last) for first, last in (*kept, (start, end)) if first <= last]
