"""Keeps one service's alerts in step with its rollups.

An alert that nobody was told of is derived data: when calls arrive late, the rules go back to their
hour and judge again. What was announced stands.
"""

import msgspec
from sqlalchemy import Connection, delete, func, or_, select

from cachewhy_collector.alerts import rollups
from cachewhy_collector.alerts.alert import Alert, Limits
from cachewhy_collector.alerts.history import DAY, WEEK, Minute
from cachewhy_collector.alerts.outbox import Outbox
from cachewhy_collector.alerts.rollups import Digest
from cachewhy_collector.alerts.tables import ALERT, EVALUATED
from cachewhy_collector.alerts.watch import Watch
from cachewhy_collector.store import reviews
from cachewhy_collector.store.bulk import upsert
from cachewhy_collector.store.database import Database

# The longest baseline and the window behind it.
_MEMORY_MINUTES = WEEK + DAY
# An alert is news only if it still fires on calls as recent as this.
_LIVE_MINUTES = 60


class Evaluation:
    def __init__(self, database: Database, outbox: Outbox, service: str, limits: Limits) -> None:
        self._database, self._outbox = database, outbox
        self._service, self._limits = service, limits
        self._watches: dict[str, Watch] = {}
        # The minutes that the watches hold.
        self._held = range(0)

    def run(self, now: float) -> None:
        with self._database.read() as connection:
            last = rollups.last_settled(connection, self._service, now)
            changed = self._changed_hours(connection, last)
            # With nothing new, an alert can still lapse, so look once an hour.
            if not changed and last // 60 <= (self._held.stop - 1) // 60:
                return
            first = min(changed) * 60 if changed else last + 1
            minutes = self._load(connection, first, last)
            stored = self._stored(connection, first)
        announced = {alert.id: messages for alert, messages in stored}
        for model in {*minutes, *self._watches, *(alert.model for alert, _ in stored)}:
            own = [(alert, messages) for alert, messages in stored if alert.model == model]
            self._replay(self._watch(model), own, minutes.get(model, []), first, last)
        with self._database.write() as connection:
            self._save(connection, announced, now)
            self._mark(connection, changed, last)

    def _changed_hours(self, connection: Connection, last: int) -> dict[int, Digest]:
        c, own = EVALUATED.c, EVALUATED.c.service == self._service
        latest = connection.scalar(select(func.max(c.hour)).where(own)) or 0
        oldest = latest - _MEMORY_MINUTES // 60
        rows = connection.execute(select(EVALUATED).where(own, c.hour >= oldest))
        seen = {row.hour: (row.calls, row.lost_tokens, row.blames) for row in rows}
        current = rollups.digests(connection, self._service, (oldest * 60, last))
        return {hour: digest for hour, digest in current.items() if seen.get(hour) != digest}

    def _load(self, connection: Connection, first: int, last: int) -> dict[str, list[Minute]]:
        """The minutes that the watches lack. They start afresh daily, to let old ones go."""
        oldest, held = first - _MEMORY_MINUTES, self._held
        if not oldest - DAY <= held.start <= oldest + DAY or not held:
            self._watches, held = {}, range(oldest, oldest)
        start, self._held = min(first, held.stop), range(held.start, last + 1)
        for watch in self._watches.values():
            watch.history.rewind(start)
        return rollups.minutes(connection, self._service, (start, last))

    def _stored(self, connection: Connection, first: int) -> list[tuple[Alert, int]]:
        c = ALERT.c
        recent = or_(c.recovered.is_(None), c.recovered >= first - _MEMORY_MINUTES)
        rows = select(c.body, c.announced).where(c.service == self._service, recent)
        return [
            (msgspec.json.decode(body, type=Alert), messages)
            for body, messages in connection.execute(rows.order_by(c.fired))
        ]

    def _watch(self, model: str) -> Watch:
        return self._watches.setdefault(model, Watch(self._service, model, self._limits))

    @staticmethod
    def _replay(
        watch: Watch, stored: list[tuple[Alert, int]], minutes: list[Minute], first: int, last: int
    ) -> None:
        told = [
            (a.recovery.minute if a.recovery else a.fired) for a, messages in stored if messages
        ]
        first = max(first, max(told, default=0) + 1)
        watch.alerts = [alert for alert, _ in stored if alert.fired < first]
        for alert in watch.alerts:
            if alert.recovery and alert.recovery.minute >= first:
                alert.recovery = None
        for minute in minutes:
            (watch.judge if minute.minute >= first else watch.history.add)(minute)
        watch.lapse(last)

    def _save(self, connection: Connection, announced: dict[str, int], now: float) -> None:
        rows, ignored = [], reviews.ignored(connection)
        for watch in self._watches.values():
            live = any(m.minute > now / 60 - _LIVE_MINUTES for m in watch.history.minutes[-1:])
            for alert in watch.alerts:
                messages = announced.pop(alert.id, 0)
                is_news = live and not (alert.culprit and alert.culprit.finding in ignored)
                if messages == 1 if alert.recovery else (messages == 0 and is_news):
                    self._outbox.queue(connection, alert, alert.recovery is not None, now)
                    messages += 1
                rows.append(_row(alert) | {"announced": messages})
        upsert(connection, ALERT, rows)
        revoked = ALERT.c.service == self._service, ALERT.c.id.in_(announced)
        connection.execute(delete(ALERT).where(*revoked))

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
        "model": alert.model,
        "fired": alert.fired,
        "recovered": alert.recovery and alert.recovery.minute,
        "body": msgspec.json.encode(alert).decode(),
    }
