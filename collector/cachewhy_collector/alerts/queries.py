"""What pages ask about alerts. Times are seconds since the epoch, and names are not escaped."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, Row, func, or_, select

from cachewhy_collector.alerts.alert import Alert, Series
from cachewhy_collector.alerts.delivery import mutes
from cachewhy_collector.alerts.delivery.deliveries import Unsent
from cachewhy_collector.alerts.tables import ALERT, CHANNEL, DELIVERY
from cachewhy_collector.store.advice import reviews
from cachewhy_collector.store.sums.queries import Scope

_WAITING = "It is waiting for its turn."


class AlertRecord(Struct, kw_only=True):
    alert: Alert
    announced: bool
    muted: bool
    # None also for a mute that lasts until the alert is over.
    muted_until: float | None
    # When a channel first took the message.
    sent: float | None


class ChannelStatus(Struct, kw_only=True):
    id: str
    # Such as "Slack (a81b02)". It holds no secret.
    name: str
    position: int
    last_success: float | None
    last_failure: float | None
    last_error: str | None
    last_test: float | None
    test_error: str | None
    # Without those that a mute holds back.
    pending: int

    @property
    def failing(self) -> bool:
        return (self.last_failure or 0) > (self.last_success or 0)


class Notice(Struct, kw_only=True):
    """What became of one message for one channel. It has either `sent` or `why_not`."""

    # None if it concerns no channel that is set.
    channel: str | None
    recovery: bool = False
    sent: float | None = None
    why_not: str | None = None


def alerts_in(connection: Connection, scope: Scope, now: float) -> list[AlertRecord]:
    """Those that were firing at any time in the scope, newest first."""
    c = ALERT.c
    over_since = or_(c.recovered.is_(None), c.recovered >= scope.first_minute)
    return _records(connection, scope, now, c.fired <= scope.last_minute, over_since)


def firing(connection: Connection, scope: Scope, now: float) -> list[AlertRecord]:
    """Those that fire now, whatever the scope's range."""
    return _records(connection, scope, now, ALERT.c.recovered.is_(None))


def channels(connection: Connection, now: float) -> list[ChannelStatus]:
    c, muted = DELIVERY.c, list(mutes.in_force(connection, now))
    waiting = c.channel == CHANNEL.c.id, c.due.is_not(None), or_(c.recovery, c.alert.not_in(muted))
    pending = select(func.count()).where(*waiting).scalar_subquery().label("pending")
    rows = connection.execute(select(CHANNEL, pending).order_by(CHANNEL.c.position))
    return [ChannelStatus(**row._asdict()) for row in rows]


def notices(
    connection: Connection, records: Sequence[AlertRecord], channels: Sequence[ChannelStatus]
) -> dict[str, list[Notice]]:
    """By alert."""
    ids, ignored = [record.alert.id for record in records], reviews.ignored(connection)
    rows = connection.execute(select(DELIVERY).where(DELIVERY.c.alert.in_(ids)))
    by_key = {(row.alert, row.channel, row.recovery): row for row in rows}
    return {record.alert.id: _notices(record, channels, by_key, ignored) for record in records}


def _records(
    connection: Connection, scope: Scope, now: float, *conditions: ColumnElement[bool]
) -> list[AlertRecord]:
    """An alert covers all of a service's environments and releases, so those do not filter."""
    c, d = ALERT.c, DELIVERY.c
    sent = select(func.min(d.sent)).where(d.alert == c.id, ~d.recovery).scalar_subquery()
    own = [] if scope.service is None else [c.service == scope.service]
    statement = select(c.body, c.announced, sent).where(*conditions, *own)
    rows = connection.execute(statement.order_by(c.fired.desc(), c.id)).all()
    muted, found = mutes.in_force(connection, now) if rows else {}, []
    for body, announced, first_sent in rows:
        alert = msgspec.json.decode(body, type=Alert)
        if _concerns(alert, scope):
            found.append(
                AlertRecord(
                    alert=alert,
                    announced=bool(announced),
                    muted=alert.id in muted,
                    muted_until=muted.get(alert.id),
                    sent=first_sent,
                )
            )
    return found


def _concerns(alert: Alert, scope: Scope) -> bool:
    wanted = Series(scope.model, None if scope.agent in alert.agents else scope.agent)
    return any(
        any(map(wanted.holds, breach.parts))
        if breach.parts
        else scope.model in (None, breach.series.model)
        for breach in alert.breaches
    )


def _notices(
    record: AlertRecord,
    channels: Sequence[ChannelStatus],
    rows: Mapping[tuple[str, str, bool], Row[Any]],
    ignored: Container[str],
) -> list[Notice]:
    alert = record.alert
    if not record.announced:
        if alert.culprit and alert.culprit.finding in ignored:
            why = "Its finding is ignored."
        elif alert.ending:
            why = "It fired on calls that were old when they were judged."
        else:
            why = "Its calls are over an hour old. It is sent if new ones come."
        return [Notice(channel=None, why_not=why)]
    found = [
        Notice(channel=c.name, recovery=recovery, sent=row.sent, why_not=_why_not(row, record, c))
        for c in channels
        for recovery in (False, True)
        if (row := rows.get((alert.id, c.id, recovery)))
    ]
    if record.sent and not any(notice.sent for notice in found):
        found.append(Notice(channel=None, sent=record.sent))
    if found:
        return found
    if alert.ending:
        return [Notice(channel=None, why_not="No channel that is set now was set while it fired.")]
    return [Notice(channel=None, why_not=_WAITING if channels else "No channel is set.")]


def _why_not(row: Row[Any], record: AlertRecord, channel: ChannelStatus) -> str | None:
    if row.sent:
        return None
    if row.unsent == Unsent.GAVE_UP:
        return "The channel did not take it in a day of trying."
    if row.due is None:
        return "The alert was muted."
    if record.muted and not row.recovery:
        return "The alert is muted."
    if channel.failing:
        return f"{channel.last_error} It will be tried again."
    return _WAITING
