"""What pages ask about alerts. Times are seconds since the epoch, and names are not escaped."""

from typing import Literal

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, func, or_, select

from cachewhy_collector.alerts import wording
from cachewhy_collector.alerts.alert import Alert, Rule
from cachewhy_collector.alerts.tables import ALERT, CHANNEL, DELIVERY
from cachewhy_collector.store.queries import Scope


class AlertSummary(Struct, kw_only=True):
    id: str
    service: str
    model: str
    rule: Rule
    state: Literal["firing", "recovered"]
    # When the loss began, and the ends of the minutes that fired the alert and ended it.
    since: float
    fired: float
    recovered: float | None
    title: str
    message: str
    finding: str | None
    release: str | None
    cost_per_day: float | None
    # When a channel first took the message.
    sent: float | None


class ChannelStatus(Struct, kw_only=True):
    # The kind of service, such as "Slack" or "E-Mail 2". It holds nothing of the URL.
    name: str
    last_success: float | None
    last_failure: float | None
    last_error: str | None
    pending: int

    @property
    def failing(self) -> bool:
        return (self.last_failure or 0) > (self.last_success or 0)


def alerts_in(connection: Connection, scope: Scope) -> list[AlertSummary]:
    """Those that were firing at any time in the scope, newest first.

    An alert covers all of a service's environments and releases, so those filters do not apply.
    """
    c, filters = ALERT.c, {"service": scope.service, "model": scope.model}
    sent = select(func.min(DELIVERY.c.sent)).where(DELIVERY.c.alert == c.id).scalar_subquery()
    statement = select(c.body, sent).where(
        c.fired <= scope.last_minute,
        or_(c.recovered.is_(None), c.recovered >= scope.first_minute),
        *(c[name] == value for name, value in filters.items() if value is not None),
    )
    rows = connection.execute(statement.order_by(c.fired.desc(), c.id))
    return [_summary(msgspec.json.decode(body, type=Alert), sent) for body, sent in rows]


def channels(connection: Connection) -> list[ChannelStatus]:
    waiting = DELIVERY.c.channel == CHANNEL.c.name, DELIVERY.c.due.is_not(None)
    pending = select(func.count()).where(*waiting).scalar_subquery().label("pending")
    rows = connection.execute(select(CHANNEL, pending).order_by(CHANNEL.c.name))
    return [ChannelStatus(**row._asdict()) for row in rows]


def _summary(alert: Alert, sent: float | None) -> AlertSummary:
    message, culprit = wording.firing(alert), alert.culprit
    return AlertSummary(
        id=alert.id,
        service=alert.service,
        model=alert.model,
        rule=alert.rule,
        state="recovered" if alert.recovery else "firing",
        since=alert.since * 60,
        fired=(alert.fired + 1) * 60,
        recovered=(alert.recovery.minute + 1) * 60 if alert.recovery else None,
        title=message.title,
        message=message.body,
        finding=culprit.finding if culprit else None,
        release=culprit.release or None if culprit else None,
        cost_per_day=alert.cost_per_day,
        sent=sent,
    )
