"""Queues messages in the database, and marks one as sent only after its channel took it."""

import logging
from collections.abc import Sequence
from threading import Lock
from typing import Any

from sqlalchemy import Connection, Row, delete, select, update

from cachewhy_collector.alerts import wording
from cachewhy_collector.alerts.alert import Alert
from cachewhy_collector.alerts.channels import Channel
from cachewhy_collector.alerts.tables import CHANNEL, DELIVERY
from cachewhy_collector.alerts.wording import Message
from cachewhy_collector.store.bulk import insert_new
from cachewhy_collector.store.database import Database

log = logging.getLogger("cachewhy")

_FIRST_RETRY_SECONDS = 5
_LONGEST_RETRY_SECONDS = 300
_GIVE_UP_SECONDS = 24 * 3600


class Outbox:
    def __init__(self, database: Database, channels: Sequence[Channel], public_url: str) -> None:
        self._database, self._channels, self._public_url = database, channels, public_url
        self._sending = Lock()
        names = [channel.name for channel in channels]
        with database.write() as connection:
            connection.execute(delete(CHANNEL).where(CHANNEL.c.name.not_in(names)))
            insert_new(connection, CHANNEL, [{"name": name} for name in names])

    def queue(self, connection: Connection, alert: Alert, recovery: bool, now: float) -> None:
        message = (wording.recovered if recovery else wording.firing)(alert, wording.inert)
        row = {
            "alert": alert.id,
            "recovery": recovery,
            "title": message.title,
            "body": f"{message.body}\n{self._public_url}{wording.path(alert)}",
            "queued": now,
            "attempts": 0,
            "due": now,
        }
        insert_new(connection, DELIVERY, [row | {"channel": c.name} for c in self._channels])
        log.warning("%s. %s", message.title, str(row["body"]).replace("\n", " "))

    def deliver(self, now: float) -> None:
        pending = select(DELIVERY).where(DELIVERY.c.due.is_not(None))
        with self._database.read() as connection:
            rows = connection.execute(pending.order_by("queued", "recovery")).all()
        for row in (row for row in rows if now - row.queued > _GIVE_UP_SECONDS):
            log.warning("Gave up sending an alert to %s after a day.", row.channel)
            self._note(row, due=None)
        rows = [row for row in rows if now - row.queued <= _GIVE_UP_SECONDS]
        for channel in self._channels:
            # A recovery never overtakes its alert.
            waiting = set()
            for row in (row for row in rows if row.channel == channel.name):
                if row.due > now or row.alert in waiting:
                    waiting.add(row.alert)
                elif not self._attempt(channel, row, now):
                    break  # A dead server holds up the others for one timeout at most.

    def send_test(self, now: float) -> dict[str, str | None]:
        """What went wrong, if anything, by channel."""
        return {c.name: self._send(c, now, wording.TEST) for c in self._channels}

    def _attempt(self, channel: Channel, row: Row[Any], now: float) -> bool:
        kind = "success" if row.recovery else "failure"
        if self._send(channel, now, Message(row.title, row.body), kind, row.alert):
            pause = min(_FIRST_RETRY_SECONDS * 2**row.attempts, _LONGEST_RETRY_SECONDS)
            self._note(row, attempts=row.attempts + 1, due=now + pause)
            return False
        self._note(row, attempts=row.attempts + 1, due=None, sent=now)
        return True

    def _send(self, channel: Channel, now: float, message: Message, *about: str) -> str | None:
        with self._sending:
            error = channel.send(message, *about)
        if error:
            log.warning("Cannot send to %s. %s", channel.name, error)
        outcome = {"last_failure": now, "last_error": error} if error else {"last_success": now}
        with self._database.write() as connection:
            connection.execute(update(CHANNEL).where(CHANNEL.c.name == channel.name), outcome)
        return error

    def _note(self, row: Row[Any], **values: float | None) -> None:
        same = [column == getattr(row, column.name) for column in DELIVERY.primary_key]
        with self._database.write() as connection:
            connection.execute(update(DELIVERY).where(*same), values)
