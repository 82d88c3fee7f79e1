"""The queue of messages. Each channel is told that an alert is over only if it was told of it."""

from enum import StrEnum

import msgspec
from sqlalchemy import Connection, delete, or_, select

from cachewhy_collector.alerts import wording
from cachewhy_collector.alerts.alert import Alert
from cachewhy_collector.alerts.delivery import mutes
from cachewhy_collector.alerts.tables import ALERT, DELIVERY
from cachewhy_collector.alerts.wording import Message
from cachewhy_collector.store.engines.bulk import insert_new

_c = DELIVERY.c


class Unsent(StrEnum):
    MUTED = "muted"
    GAVE_UP = "gave_up"


def queue_opening(
    connection: Connection, alert: str, message: Message, channels: list[str], now: float
) -> None:
    """For those of the channels that do not have it yet."""
    row = _row(alert, message, now) | {"recovery": False}
    insert_new(connection, DELIVERY, [row | {"channel": channel} for channel in channels])


def queue_closing(connection: Connection, alert: str, message: Message, now: float) -> None:
    muted = alert in mutes.in_force(connection, now)
    row = _row(alert, message, now) | {"recovery": True, "unsent": Unsent.MUTED if muted else None}
    told = select(_c.channel).where(
        _c.alert == alert, ~_c.recovery, or_(_c.sent.is_not(None), _c.due.is_not(None))
    )
    insert_new(connection, DELIVERY, [row | {"channel": c} for c in connection.scalars(told)])


def withdraw(connection: Connection, service: str, now: float) -> None:
    """Before a service is deleted: keeps only what closes its alerts where they are open."""
    own = select(ALERT.c.id).where(ALERT.c.service == service)
    deliveries = connection.execute(select(DELIVERY).where(_c.alert.in_(own))).all()
    sent = {(row.alert, row.channel) for row in deliveries if row.sent and not row.recovery}
    closed = {(row.alert, row.channel) for row in deliveries if row.recovery and row.due is None}
    for alert, channel in {(row.alert, row.channel) for row in deliveries} - (sent - closed):
        connection.execute(delete(DELIVERY).filter_by(alert=alert, channel=channel))
    firing = select(ALERT.c.body).where(ALERT.c.service == service, ALERT.c.recovered.is_(None))
    for body in connection.scalars(firing).all():
        each = msgspec.json.decode(body, type=Alert)
        queue_closing(connection, each.id, wording.deleted(each, wording.inert), now)


def forget_orphan(connection: Connection, alert: str, channel: str) -> None:
    """Once nothing is left to tell a channel of a deleted service's alert."""
    if not connection.scalar(select(ALERT.c.id).where(ALERT.c.id == alert)):
        connection.execute(delete(DELIVERY).filter_by(alert=alert, channel=channel))


def _row(alert: str, message: Message, now: float) -> dict[str, object]:
    texts = {"title": message.title, "body": message.body}
    return {"alert": alert, **texts, "queued": now, "attempts": 0, "due": now}
