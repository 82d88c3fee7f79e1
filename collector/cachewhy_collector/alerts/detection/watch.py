"""Applies the rules to one service a minute at a time, and gathers what they find by fault."""

from collections.abc import Container, Iterator, Sequence

from cachewhy_collector.alerts.alert import (
    Alert,
    AlertRule,
    Breach,
    Ending,
    EndReason,
    Limits,
    Part,
    Series,
)
from cachewhy_collector.alerts.detection import blame, limits, recovery, rules
from cachewhy_collector.alerts.detection.evidence import Contrast
from cachewhy_collector.alerts.detection.history import (
    DAY,
    HOUR,
    Group,
    Minute,
    MinuteHistory,
    Span,
)


class Watch:
    def __init__(self, service: str, limits: Limits) -> None:
        self._service, self._limits = service, limits
        self._histories: dict[Part, MinuteHistory] = {}
        self.calls = Group(self._histories)
        self.alerts: list[Alert] = []
        self.ignored: Container[str] = ()

    def add(self, parts: Sequence[Minute]) -> None:
        """Takes in the next minute that had calls."""
        for minute in parts:
            if minute.part not in self._histories:
                self._histories[minute.part] = MinuteHistory()
            self._histories[minute.part].add(minute)

    def judge(self, parts: Sequence[Minute]) -> None:
        """Also fires and ends alerts."""
        minute = parts[0].minute
        for _, breach in self._open():
            breach.ending = recovery.lapsed(breach, self.calls, minute - 1)
        self.add(parts)
        for alert, breach in self._open():
            if not self._withdrawn(alert, breach, minute):
                breach.ending = self._recovered(alert, breach, minute)
        watched = list(self._watched(parts))
        for series in watched:
            self._against_baseline(series, minute)
        for rule in self._limits:
            for series in watched if rule is AlertRule.FLOOR else [Series()]:
                self._against_limit(rule, series, minute)

    def settle(self, minute: int) -> None:
        """Ends what no call can: the breaches of a silent series, or of a rule no longer there."""
        for alert, breach in self._open():
            reason = self._withdrawn(alert, breach, minute)
            withdrawal = Ending(max(minute, breach.fired), reason) if reason else None
            breach.ending = withdrawal or recovery.lapsed(breach, self.calls, minute)
            if not reason and self._limits.get(breach.rule, breach.baseline) != breach.baseline:
                breach.new_limit = self._limits[breach.rule]

    def forget(self, minute: int) -> None:
        """The calls of this minute and all later ones."""
        for part, history in list(self._histories.items()):
            history.rewind(minute)
            if not history.minutes:
                del self._histories[part]

    def resume(self, alerts: Sequence[Alert], minute: int) -> None:
        """With these alerts as they stood before this minute."""
        self.alerts = [alert for alert in alerts if alert.fired < minute]
        for alert in self.alerts:
            alert.breaches = [breach for breach in alert.breaches if breach.fired < minute]
            for breach in alert.breaches:
                if breach.ending and breach.ending.minute >= minute:
                    breach.ending = alert.total = None

    def firing(self) -> list[Alert]:
        return [alert for alert in self.alerts if not alert.ending]

    def _watched(self, parts: Sequence[Minute]) -> Iterator[Series]:
        """Each agent that shares its model with another, and then each model."""
        for model, agent in (minute.part for minute in parts):
            if sum(model == other for other, _ in self._histories) > 1:
                yield Series(model, agent)
        yield from map(Series, dict.fromkeys(minute.part[0] for minute in parts))

    def _against_baseline(self, series: Series, minute: int) -> None:
        blamed = {
            alert.fault: minute
            for alert, breach in self._open()
            if not breach.rule.is_limit and series in (breach.series, Series(breach.series.model))
        }
        group = self.calls.only(series.holds).without(blamed)
        for rule, seen, fault in rules.tripped(group, minute, self._incidents(group)):
            self._charge(rule, series, seen, fault)

    def _against_limit(self, rule: AlertRule, series: Series, minute: int) -> None:
        limit, window = self._limits[rule], (minute - HOUR + 1, minute)
        blamed = {a.fault: minute for a, b in self._open() if (b.rule, b.series) == (rule, series)}
        # The hour still holds what a fault lost before it was mended.
        mended = {a.fault: e.minute for a, _, e in self._ended() if e.reason is EndReason.MENDED}
        recent = {fault: last for fault, last in mended.items() if last >= window[0]}
        group = self.calls.only(series.holds).without(recent | blamed)
        hour = group.within(window)
        if "" in blamed or not limits.is_beyond(rule, limit, hour, again=bool(blamed)):
            return
        seen = Contrast.of(group, window, self._incidents(group))
        calm = seen.on(group.without({alert.fault: minute for alert in self.firing()}))
        if blamed and not limits.used_to_hold(rule, limit, calm):
            return
        fault = limits.suspect(rule, limit, seen, calm)
        # Some agents have nothing to reuse, and the floor was not meant for them.
        if series.agent is None or (fault and limits.is_within_reach(limit, hour)):
            self._charge(rule, series, seen, fault)

    def _charge(self, rule: AlertRule, series: Series, seen: Contrast, fault: str) -> None:
        """Opens the fault's alert, or adds to its evidence."""
        earliest = max((e.minute + 1 for a, _, e in self._ended() if a.fault == fault), default=0)
        breach = blame.breach(rule, series, seen, fault, earliest, self._limits.get(rule, 0))
        if alert := next((alert for alert in self.firing() if alert.fault == fault), None):
            # A fault that lasts for months may cross a limit every day.
            alert.breaches[1:] = [
                old
                for old in alert.breaches[1:]
                if not (old.rule.is_limit and old.ending and old.ending.minute < breach.fired - DAY)
            ] + [breach]
        else:
            culprit = blame.culprit(self.calls, breach, fault)
            self.alerts.append(Alert.opened(self._service, culprit, breach))

    def _recovered(self, alert: Alert, breach: Breach, minute: int) -> Ending | None:
        ending = recovery.mended(breach, alert.fault, self.calls, minute)
        if ending or not breach.rule.is_limit:
            return ending
        return recovery.within_limit(breach, self._limits[breach.rule], self.calls, minute)

    def _withdrawn(self, alert: Alert, breach: Breach, minute: int) -> EndReason | None:
        parts = breach.parts or [*filter(breach.covers, self._histories)]
        ignored = [alert.fault + agent in self.ignored for _, agent in parts]
        if alert.fault and (all if breach.parts else any)(ignored):
            return EndReason.IGNORED
        if not breach.rule.is_limit:
            return None
        if (limit := self._limits.get(breach.rule)) is None:
            return EndReason.LIMIT_CHANGED
        hour = self.calls.only(breach.series.holds).within((minute - HOUR + 1, minute))
        same = limit in (breach.baseline, breach.new_limit)
        return (
            None if same or limits.is_beyond(breach.rule, limit, hour) else EndReason.LIMIT_CHANGED
        )

    def _open(self) -> list[tuple[Alert, Breach]]:
        return [(a, breach) for a in self.alerts for breach in a.breaches if not breach.ending]

    def _ended(self) -> list[tuple[Alert, Breach, Ending]]:
        return [(a, b, b.ending) for a in self.alerts for b in a.breaches if b.ending]

    def _incidents(self, group: Group) -> list[Span]:
        """Past faults belong in no window and no baseline, or a relapse would look usual."""
        return sorted(
            (breach.since, ending.minute)
            for _, breach, ending in self._ended()
            if not breach.rule.is_limit and any(map(breach.covers, group.histories))
        )
