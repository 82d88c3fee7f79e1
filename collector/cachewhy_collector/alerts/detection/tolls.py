"""What an alert's fault loses, from the sums that the overview shows."""

from collections.abc import Container

from msgspec import Struct
from sqlalchemy import Connection, func, select, tuple_

from cachewhy_collector.alerts.alert import Alert, Part, Toll
from cachewhy_collector.alerts.detection.history import DAY, HOUR, Span
from cachewhy_collector.diagnosis.sums import Sums
from cachewhy_collector.store.sums import series
from cachewhy_collector.store.sums.queries import Scope
from cachewhy_collector.store.tables import LOSS, TRAFFIC


class AlertStanding(Struct, kw_only=True):
    """How an alert that still fires stands at some minute."""

    last_call: int | None
    # Of the last hour. None if that had no calls with counts.
    hit_rate: float | None
    hour: Toll
    total: Toll
    per_day: Toll | None
    # `per_day` is then what the last 24 hours lost, and no estimate.
    has_lasted_a_day: bool


class Reach:
    """The parts of a service that an alert's fault has struck by some minute."""

    def __init__(
        self, connection: Connection, alert: Alert, minute: int, ignored: Container[str]
    ) -> None:
        self._connection, self._alert, self._minute = connection, alert, minute
        origins = series.origins(connection, self._scope((0, minute)))
        # A part that tripped no rule counts too, unless it had the fault all along.
        before = self._losses((alert.since - DAY, alert.since - 1))
        new = self._losses((alert.since, minute)).keys() - before.keys()
        known = {(origin.model, origin.agent) for origin in origins}
        self.parts = {part for part in known if alert.covers(part)}
        self.parts |= {part for part in new if alert.fault + part[1] not in ignored}
        own = (o.first_minute for o in origins if (o.model, o.agent) in self.parts)
        self._age = minute + 1 - min(own, default=minute)

    def total(self) -> Toll:
        return self._toll(self._faulty(self._minute + 1))

    def per_day(self) -> Toll | None:
        """The fault's share of the last day's traffic, or of a younger agent's scaled to a day.

        It is unknown in an agent's first hour: a burst says nothing about a day.
        """
        faulty = self._faulty(DAY)
        if self._age < HOUR or not (tokens := self._traffic(faulty).prompt_tokens):
            return None
        times = self._traffic(self._last(DAY)).prompt_tokens * max(DAY / self._age, 1) / tokens
        toll = self._toll(faulty)
        return Toll(toll.cost * times, round(toll.unpriced_tokens * times))

    def standing(self) -> AlertStanding:
        c = TRAFFIC.c
        latest = select(c.minute).where(
            *self._scope((self._alert.since, self._minute)).conditions(TRAFFIC, 1),
            tuple_(c.model, c.agent).in_(self.parts),
        )
        return AlertStanding(
            last_call=self._connection.scalar(latest.order_by(c.minute.desc()).limit(1)),
            hit_rate=self._traffic(self._last(HOUR)).hit_rate,
            hour=self._toll(self._last(HOUR)),
            total=self.total(),
            per_day=self.per_day(),
            has_lasted_a_day=self._faulty(DAY) == self._last(DAY),
        )

    def _last(self, minutes: int) -> Span:
        return self._minute + 1 - minutes, self._minute

    def _faulty(self, minutes: int) -> Span:
        return max(self._alert.since, self._minute + 1 - minutes), self._minute

    def _scope(self, span: Span) -> Scope:
        return Scope(service=self._alert.service, first_minute=span[0], last_minute=span[1])

    def _traffic(self, span: Span) -> Sums:
        by_part = series.by(self._connection, self._scope(span), "model", "agent")
        return Sums.of(sums for part, sums in by_part.items() if part in self.parts)

    def _toll(self, span: Span) -> Toll:
        own = [toll for part, toll in self._losses(span).items() if part in self.parts]
        return Toll(sum(toll.cost for toll in own), sum(toll.unpriced_tokens for toll in own))

    def _losses(self, span: Span) -> dict[Part, Toll]:
        if not self._alert.fault:
            return {}
        c = LOSS.c
        sums = select(c.model, c.agent, func.sum(c.cost), func.sum(c.unpriced_tokens)).where(
            *self._scope(span).conditions(LOSS), c.finding.startswith(self._alert.fault)
        )
        rows = self._connection.execute(sums.group_by(c.model, c.agent))
        return {(model, agent): Toll(cost, int(tokens)) for model, agent, cost, tokens in rows}
