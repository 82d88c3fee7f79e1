"""Sends the queued messages, and marks one as sent only after its channel took it."""

import logging
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from sqlalchemy import Connection, Row, delete, select, update

from cachewhy_collector.alerts import wording
from cachewhy_collector.alerts.alert import Alert
from cachewhy_collector.alerts.delivery import deliveries, mutes
from cachewhy_collector.alerts.delivery.channels import Channel, send_test
from cachewhy_collector.alerts.delivery.deliveries import Unsent
from cachewhy_collector.alerts.tables import CHANNEL, DELIVERY
from cachewhy_collector.alerts.wording import Message
from cachewhy_collector.store.database import Database
from cachewhy_collector.store.engines.bulk import upsert

log = logging.getLogger("cachewhy")

_FIRST_RETRY_SECONDS = 5
_LONGEST_RETRY_SECONDS = 300
_HOUR_SECONDS = 3600
_DAY_SECONDS = 24 * _HOUR_SECONDS


class Outbox:
    def __init__(self, database: Database, channels: Sequence[Channel], public_url: str) -> None:
        self._database, self._public_url = database, public_url
        self._channels = {channel.id: channel for channel in channels}

    def enrol(self) -> None:
        """Makes these the channels that the pages show."""
        with self._database.write() as connection:
            known = {row.id: row._asdict() for row in connection.execute(select(CHANNEL))}
            rows, blank = [], dict.fromkeys(CHANNEL.c.keys())
            for position, channel in enumerate(self._channels.values(), 1):
                old = known.get(channel.id, blank)
                if channel.id not in known and channel.ordinal in known:
                    old, own = known[channel.ordinal], DELIVERY.c.channel == channel.ordinal
                    connection.execute(update(DELIVERY).where(own).values(channel=channel.id))
                rows.append(old | {"id": channel.id, "name": channel.name, "position": position})
            connection.execute(delete(CHANNEL).where(CHANNEL.c.id.not_in(self._channels)))
            upsert(connection, CHANNEL, rows)

    def open(self, connection: Connection, alert: Alert, now: float, *, is_new: bool) -> None:
        """Called for as long as it fires, so that a channel that is set later gets it too."""
        message = self._linked(wording.firing(alert, wording.inert), alert)
        deliveries.queue_opening(connection, alert.id, message, list(self._channels), now)
        if is_new:
            _log(message)

    def close(self, connection: Connection, alert: Alert, others: int, now: float) -> None:
        message = self._linked(wording.ended(alert, others, wording.inert), alert)
        deliveries.queue_closing(connection, alert.id, message, now)
        _log(message)

    def deliver(self, now: float) -> None:
        c = DELIVERY.c
        unfinished = select(DELIVERY).where(c.alert.in_(select(c.alert).where(c.due.is_not(None))))
        with self._database.read() as connection:
            rows = connection.execute(unfinished.order_by(c.alert, c.channel, c.recovery)).all()
            muted = mutes.in_force(connection, now) if rows else {}
        threads = [list(own) for _, own in groupby(rows, lambda row: (row.alert, row.channel))]
        # A dead server holds up the others for one timeout at most.
        failed: set[str] = set()
        for thread in sorted(threads, key=lambda thread: thread[0].queued):
            alert, channel = thread[0].alert, thread[0].channel
            waits = thread[-1].due is not None and channel not in failed
            if waits and not self._advance(thread, alert in muted, now):
                failed.add(channel)

    def send_test(self, now: float) -> dict[str, str | None]:
        """What went wrong, if anything, by the channel's name."""
        errors = send_test(list(self._channels.values()))
        for channel in self._channels.values():
            error = errors[channel.name]
            self._note_channel(channel, error, now, last_test=now, test_error=error)
        return errors

    def _advance(self, thread: list[Row[Any]], muted: bool, now: float) -> bool:
        """Takes an alert's one or two messages to a channel. False if the channel failed."""
        opening, last, channel = thread[0], thread[-1], self._channels.get(thread[0].channel)
        pending = [row for row in thread if row.due is not None]
        # Closing an incident wakes nobody, and one that stayed open would.
        closes = last.recovery and opening.sent and channel and channel.keeps_incidents
        held = (muted or last.unsent == Unsent.MUTED) and not closes
        if last.recovery and (held or now - last.queued > _DAY_SECONDS):
            for row in pending:
                self._note(row, due=None, unsent=Unsent.MUTED if held else Unsent.GAVE_UP)
        elif channel and not held and pending[0].due <= now:
            return all(self._attempt(channel, row, now) for row in pending)
        return True

    def _attempt(self, channel: Channel, row: Row[Any], now: float) -> bool:
        error = channel.send(Message(row.title, row.body), row.alert, closes=row.recovery).result()
        self._note_channel(channel, error, now)
        if error:
            longest = _LONGEST_RETRY_SECONDS if now - row.queued < _DAY_SECONDS else _HOUR_SECONDS
            pause = min(_FIRST_RETRY_SECONDS * 2**row.attempts, longest)
            self._note(row, attempts=row.attempts + 1, due=now + pause)
        else:
            self._note(row, attempts=row.attempts + 1, due=None, sent=now, unsent=None)
        return not error

    def _note_channel(self, channel: Channel, error: str | None, now: float, **more: Any) -> None:
        if error:
            log.warning("Cannot send to %s. %s", channel.name, error)
        outcome = {"last_failure": now, "last_error": error} if error else {"last_success": now}
        with self._database.write() as connection:
            connection.execute(update(CHANNEL).filter_by(id=channel.id).values(**outcome, **more))

    def _note(self, row: Row[Any], **values: object) -> None:
        same = [column == getattr(row, column.name) for column in DELIVERY.primary_key]
        with self._database.write() as connection:
            connection.execute(update(DELIVERY).where(*same), values)
            if row.recovery and values["due"] is None:
                deliveries.forget_orphan(connection, row.alert, row.channel)

    def _linked(self, message: Message, alert: Alert) -> Message:
        return Message(message.title, f"{message.body}\n{self._public_url}{wording.path(alert)}")


def _log(message: Message) -> None:
    log.warning("%s. %s", message.title, message.body.replace("\n", " "))
