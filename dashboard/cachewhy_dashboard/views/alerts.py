"""Alerts, and whether their messages get through."""

from datetime import datetime

from msgspec import Struct

from cachewhy_collector.alerts import queries
from cachewhy_dashboard.views.selection import Frame, Selected, Selection, moment


class Alert(Struct, kw_only=True):
    id: str
    service: str
    model: str
    title: str
    message: str
    finding: str | None
    # When the loss began.
    since: datetime
    fired: datetime
    # None while it fires.
    recovered: datetime | None
    # When a channel first took the message.
    sent: datetime | None


class Channel(Struct, kw_only=True):
    name: str
    failing: bool
    last_success: datetime | None
    last_failure: datetime | None
    last_error: str | None
    pending: int


class Alerts(Struct, kw_only=True):
    frame: Frame
    alerts: list[Alert]
    channels: list[Channel]


def alerts(selection: Selected) -> Alerts:
    """Alerts in the range, and the state of each channel"""
    channels = [
        Channel(
            name=channel.name,
            failing=channel.failing,
            last_success=_when(channel.last_success),
            last_failure=_when(channel.last_failure),
            last_error=channel.last_error,
            pending=channel.pending,
        )
        for channel in queries.channels(selection.connection)
    ]
    return Alerts(frame=selection.frame, alerts=alerts_of(selection), channels=channels)


def alerts_of(selection: Selection) -> list[Alert]:
    return [
        Alert(
            id=alert.id,
            service=alert.service,
            model=alert.model,
            title=alert.title,
            message=alert.message,
            finding=alert.finding,
            since=moment(alert.since),
            fired=moment(alert.fired),
            recovered=_when(alert.recovered),
            sent=_when(alert.sent),
        )
        for alert in queries.alerts_in(selection.connection, selection.scope)
    ]


def _when(seconds: float | None) -> datetime | None:
    return None if seconds is None else moment(seconds)
