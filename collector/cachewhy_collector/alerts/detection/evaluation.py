"""Keeps one service's alerts in step with its rollups.

An alert that nobody was told of is derived data: when calls arrive late, the rules go back to their
hour and judge again. What was announced stands.
"""

from collections.abc import Container

import msgspec
from sqlalchemy import Connection, delete, func, or_, select

from cachewhy_collector.alerts.alert import Alert, Limits
from cachewhy_collector.alerts.delivery.outbox import Outbox
from cachewhy_collector.alerts.detection import rollups
from cachewhy_collector.alerts.detection.history import DAY, HOUR, WEEK, Minute
from cachewhy_collector.alerts.detection.rollups import Digest
from cachewhy_collector.alerts.detection.rules import LONGEST_WINDOW
from cachewhy_collector.alerts.detection.tolls import Reach
from cachewhy_collector.alerts.detection.watch import Watch
from cachewhy_collector.alerts.tables import ALERT, EVALUATED
from cachewhy_collector.store import services
from cachewhy_collector.store.advice import agents
from cachewhy_collector.store.database import Database
from cachewhy_collector.store.engines.bulk import upsert

# The longest baseline and the window behind it.
_MEMORY_MINUTES = WEEK + DAY
# Only the longest window and the day before it are held by the minute, and the rest by the hour.
_DETAILED_MINUTES = LONGEST_WINDOW + DAY
# So many more let a late call be judged without reading them all again.
_SPARE_MINUTES = 3 * HOUR
_MOST_SPARE_MINUTES = 10 * HOUR


class Evaluation:
    def __init__(self, database: Database, outbox: Outbox, service: str, limits: Limits) -> None:
        self._database, self._outbox = database, outbox
        self._service, self._limits = service, limits
        self._token: int | None = None
        self._start_afresh()

    def run(self, now: float, ignored: Container[str]) -> None:
        with self._database.read() as connection:
            if (token := services.fencing_token(connection, self._service)) is None:
                return
            chosen_anew = any((f in ignored) != was for f, was in self._findings.items())
            if chosen_anew or not services.is_same_service(self._token, token):
                self._start_afresh()
            self._token = token
            last = rollups.last_settled(connection, self._service, now)
            first, changed = self._changes(connection, last)
            # With nothing new, an alert can still lapse.
            if self._held and not changed and not (self._watch.firing() and last not in self._held):
                return
            stored = self._stored(connection, first)
            self._watch.ignored = ignored
            self._replay(connection, stored, first, last)
            self._describe(connection, [alert for alert, _ in stored])
        with self._database.write() as connection:
            if (token := services.hold(connection, self._service)) is None:
                return
            if services.is_same_service(self._token, token):
                self._save(connection, {alert.id: messages for alert, messages in stored}, now)
                self._mark(connection, changed, last)

    def _start_afresh(self) -> None:
        self._watch = Watch(self._service, self._limits)
        # The minutes that the watch holds, and whether it took each of their findings as ignored.
        self._held = range(0)
        self._findings: dict[str, bool] = {}

    def _changes(self, connection: Connection, last: int) -> tuple[int, dict[int, Digest]]:
        """The first minute to judge, and the hours that are not as the rules last saw them."""
        c, own = EVALUATED.c, EVALUATED.c.service == self._service
        latest = connection.scalar(select(func.max(c.hour)).where(own)) or 0
        oldest = latest - _MEMORY_MINUTES // 60
        rows = connection.execute(select(EVALUATED).where(own, c.hour >= oldest))
        seen = {row.hour: (row.calls, row.lost_tokens, row.blames) for row in rows}
        current = rollups.digests(connection, self._service, (oldest * 60, last))
        changed = {hour: digest for hour, digest in current.items() if seen.get(hour) != digest}
        if not changed:
            return last + 1, changed
        hour, unjudged = min(changed), self._held.stop
        # Usually the hour has only grown.
        if hour * 60 < unjudged <= min(hour * 60 + 59, last):
            judged = rollups.digests(connection, self._service, (hour * 60, unjudged - 1))
            if judged.get(hour) == seen.get(hour):
                return unjudged, changed
        return hour * 60, changed

    def _load(self, connection: Connection, first: int, last: int) -> list[list[Minute]]:
        """What the watch lacks. A few times a day that is everything, so that old minutes go."""
        service, watch, found = self._service, self._watch, []
        needed = first - _DETAILED_MINUTES
        if not self._held or not 0 <= needed - self._held.start <= _MOST_SPARE_MINUTES:
            oldest = (first - _MEMORY_MINUTES) // HOUR * HOUR
            start = (needed - _SPARE_MINUTES) // HOUR * HOUR
            watch.forget(0)
            self._held, self._findings = range(start, start), {}
            found = rollups.minutes(connection, service, (oldest, start - 1), watch.ignored, HOUR)
        start, self._held = min(first, self._held.stop), range(self._held.start, last + 1)
        watch.forget(start)
        found += rollups.minutes(connection, service, (start, last), watch.ignored)
        losses = (loss for parts in found for minute in parts for loss in minute.losses)
        self._findings |= {loss.finding: loss.ignored for loss in losses}
        return found

    def _stored(self, connection: Connection, first: int) -> list[tuple[Alert, int]]:
        c = ALERT.c
        recent = or_(c.recovered.is_(None), c.recovered >= first - _MEMORY_MINUTES)
        rows = select(c.body, c.announced).where(c.service == self._service, recent)
        return [
            (msgspec.json.decode(body, type=Alert), messages)
            for body, messages in connection.execute(rows.order_by(c.fired, c.id))
        ]

    def _replay(
        self, connection: Connection, stored: list[tuple[Alert, int]], first: int, last: int
    ) -> None:
        told = [(a.ending.minute if a.ending else a.fired) for a, messages in stored if messages]
        judged, watch = max(first, max(told, default=0) + 1), self._watch
        watch.resume([alert for alert, _ in stored], judged)
        # An hour at a time, so that a month's backlog takes no more memory than live traffic.
        hours = rollups.digests(connection, self._service, (first, last))
        for end in sorted({min(hour * 60 + 59, last) for hour in hours} | {last}):
            for parts in self._load(connection, first, end):
                (watch.judge if parts[0].minute >= judged else watch.add)(parts)
            first = end + 1
        watch.settle(last)

    def _describe(self, connection: Connection, stored: list[Alert]) -> None:
        """Adds what the rules do not know: the agents' names, and the tolls."""
        ignored, kept = self._watch.ignored, set(map(id, stored))
        unfinished = [alert for alert in self._watch.alerts if alert.total is None]
        names = agents.names(connection, [self._service]) if unfinished else {}
        for alert in unfinished:
            parts = {part for breach in alert.breaches for part in breach.parts}
            if id(alert) not in kept:
                reach = Reach(connection, alert, alert.fired, ignored)
                alert.per_day, parts = reach.per_day(), reach.parts
            if ending := alert.ending:
                alert.total = Reach(connection, alert, ending.minute, ignored).total()
            for _, agent in sorted(parts) if len(names) > 1 else ():
                if name := names.get((self._service, agent)):
                    alert.agents[agent] = name

    def _save(self, connection: Connection, announced: dict[str, int], now: float) -> None:
        rows, firing = [], self._watch.firing()
        for alert in self._watch.alerts:
            messages = announced.pop(alert.id, 0)
            if alert.ending and messages == 1:
                self._outbox.close(connection, alert, len(firing), now)
                messages = 2
            elif not alert.ending and (messages or self._is_live(alert, now)):
                self._outbox.open(connection, alert, now, is_new=not messages)
                messages = 1
            rows.append(_row(alert) | {"announced": messages})
        upsert(connection, ALERT, rows)
        revoked = ALERT.c.service == self._service, ALERT.c.id.in_(announced)
        connection.execute(delete(ALERT).where(*revoked))

    def _is_live(self, alert: Alert, now: float) -> bool:
        """An alert is news only if it still fires on calls of the last hour."""
        return (self._watch.calls.only(alert.covers).last_call or 0) > now / 60 - HOUR

    def _mark(self, connection: Connection, changed: dict[int, Digest], last: int) -> None:
        c, own = EVALUATED.c, EVALUATED.c.service == self._service
        # Later hours were undone by the replay, and are judged again once they have settled.
        oldest = max(changed, default=0) - _MEMORY_MINUTES // 60
        connection.execute(
            delete(EVALUATED).where(own, ~c.hour.between(oldest, (last + 1) // 60 - 1))
        )
        rows = [
            dict(zip(c.keys(), (self._service, hour, *digest), strict=True))
            for hour, digest in changed.items()
        ]
        upsert(connection, EVALUATED, rows)


def _row(alert: Alert) -> dict[str, object]:
    return {
        "service": alert.service,
        "id": alert.id,
        "fault": alert.fault,
        "fired": alert.fired,
        "recovered": alert.ending and alert.ending.minute,
        "body": msgspec.json.encode(alert).decode(),
    }
