"""Applies the rules to one service and model, a minute at a time."""

from collections.abc import Iterator, Sequence

from cachewhy_collector.alerts import rules
from cachewhy_collector.alerts.alert import Alert, Limits, Recovery, Rule
from cachewhy_collector.alerts.blame import describe
from cachewhy_collector.alerts.evidence import Comparison
from cachewhy_collector.alerts.history import WEEK, History, Minute, Span


class Watch:
    def __init__(self, service: str, model: str, limits: Limits) -> None:
        self._series, self._limits = (service, model), limits
        self.history = History()
        self.alerts: list[Alert] = []

    def judge(self, minute: Minute) -> None:
        """Take in the next minute that had calls, and fire or recover alerts."""
        self.lapse(minute.minute)
        self.history.add(minute)
        for alert in self.firing():
            if sums := rules.recovered(alert, self.history, minute.minute, self._limits):
                alert.recovery = Recovery(minute.minute, sums.hit_rate)
        if alert_on_baseline := self._against_baseline(minute.minute):
            self.alerts.append(alert_on_baseline)
        if self._limits != Limits():
            self.alerts += self._against_limits(minute.minute)

    def lapse(self, minute: int) -> None:
        """Silence proves no recovery, but a model that was retired must not fire for ever."""
        for alert in self.firing():
            last = self.history.minutes[-1].minute if self.history.minutes else alert.fired
            if minute - last > WEEK:
                alert.recovery = Recovery(last + WEEK, None)

    def firing(self) -> list[Alert]:
        return [alert for alert in self.alerts if not alert.recovery]

    def _against_baseline(self, minute: int) -> Alert | None:
        firing = [alert for alert in self.firing() if alert.rule in rules.MEASURES]
        blamed = {finding for alert in firing for finding in alert.findings}
        for seen in self._comparisons(minute, rules.FAST_WINDOWS):
            if grown := rules.avoidable_loss(seen, blamed):
                return describe(self._series, Rule.AVOIDABLE_LOSS, seen, grown)
        for seen in () if firing else self._comparisons(minute, rules.SLOW_WINDOWS):
            if rules.hit_rate(seen):
                return describe(self._series, Rule.HIT_RATE, seen, seen.findings())
        return None

    def _against_limits(self, minute: int) -> Iterator[Alert]:
        seen = Comparison.of(self.history, (minute - 59, minute), self._incidents())
        for rule in sorted({Rule.FLOOR, Rule.COST} - {alert.rule for alert in self.firing()}):
            if breach := rules.breach(rule, seen.now, self._limits):
                yield describe(self._series, rule, seen, seen.findings(), breach)

    def _comparisons(self, minute: int, lengths: Sequence[int]) -> Iterator[Comparison]:
        incidents = self._incidents()
        for length in lengths:
            if all(last <= minute - length for _, last in incidents):
                yield Comparison.of(self.history, (minute - length + 1, minute), incidents)

    def _incidents(self) -> list[Span]:
        """Past faults belong in no window and no baseline, or a relapse would look usual."""
        return sorted(
            (alert.since, alert.recovery.minute)
            for alert in self.alerts
            if alert.recovery and alert.rule in rules.MEASURES
        )
