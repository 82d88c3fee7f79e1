"""Alerts, the rules in force, and whether the messages get through."""

import time
from collections.abc import Container
from datetime import datetime

from fastapi import Request
from msgspec import Struct
from msgspec.structs import asdict

from cachewhy_collector.alerts import queries, wording
from cachewhy_collector.alerts.alert import AlertRule, EndReason
from cachewhy_collector.alerts.detection.tolls import Reach
from cachewhy_collector.alerts.in_force import Statement, rules_in_force
from cachewhy_collector.alerts.queries import AlertRecord, ChannelStatus, Notice
from cachewhy_collector.store import services
from cachewhy_collector.store.advice import reviews
from cachewhy_collector.store.sums.queries import Scope
from cachewhy_dashboard.views.selection import Frame, Selected, Selection, moment


class AlertSummary(Struct, kw_only=True):
    id: str
    service: str
    # Empty unless it concerns only one.
    model: str
    title: str
    message: str
    # Of the agent that lost the most, and of all that have the fault.
    finding: str | None
    findings: list[str]
    # When the loss began.
    since: datetime
    fired: datetime
    # None while it fires. `ending` tells a recovery from an alert that was only closed.
    recovered: datetime | None
    ending: EndReason | None
    muted: bool
    # None also for a mute that lasts until it recovers.
    muted_until: datetime | None
    # When a channel first took the message.
    sent: datetime | None


class BreachSummary(Struct, kw_only=True):
    rule: AlertRule
    name: str
    text: str
    ended: datetime | None


class Delivery(Struct):
    channel: str | None
    recovery: bool
    sent: datetime | None
    why_not: str | None


class AlertCard(AlertSummary, kw_only=True):
    blame: str
    evidence: list[BreachSummary]
    # How it stands now, or how it ended.
    state: str
    deliveries: list[Delivery]


class ChannelSummary(Struct, kw_only=True):
    name: str
    # In CACHEWHY_ALERT_CHANNELS, from 1.
    position: int
    failing: bool
    last_success: datetime | None
    last_failure: datetime | None
    last_error: str | None
    last_test: datetime | None
    test_error: str | None
    pending: int


class Alerts(Struct, kw_only=True):
    frame: Frame
    # Those that fire now, whatever the range, and then those that ended in it or since.
    alerts: list[AlertCard]
    # How many more fire outside the filters.
    firing_elsewhere: int
    rules: list[Statement]
    channels: list[ChannelSummary]


def alerts(selection: Selected, request: Request) -> Alerts:
    """Alerts, the rules in force and the state of each channel"""
    connection, alerter = selection.connection, request.app.state.alerter
    now, ignored = alerter.clock(), reviews.ignored(connection)
    firing = queries.firing(connection, selection.scope, now)
    past = [r for r in queries.alerts_in(connection, selection.scope, now) if r.alert.ending]
    records = sorted(firing, key=lambda record: record.muted) + past
    channels = queries.channels(connection, now)
    notices = queries.notices(connection, records, channels)
    return Alerts(
        frame=selection.frame,
        alerts=[_card(selection, r, notices[r.alert.id], now, ignored) for r in records],
        firing_elsewhere=len(queries.firing(connection, Scope(), now)) - len(firing),
        rules=rules_in_force(alerter.settings, services.names(connection)),
        channels=[_channel(channel) for channel in channels],
    )


def alerts_of(selection: Selection) -> list[AlertSummary]:
    """Those that were firing at any time in the range."""
    return [*map(_alert, queries.alerts_in(selection.connection, selection.scope, time.time()))]


def firing_of(selection: Selection) -> list[AlertSummary]:
    """Those that fire now, whatever the range."""
    return [*map(_alert, queries.firing(selection.connection, selection.scope, time.time()))]


def _alert(record: AlertRecord) -> AlertSummary:
    alert, message = record.alert, wording.firing(record.alert)
    return AlertSummary(
        id=alert.id,
        service=alert.service,
        model=wording.series(alert).model or "",
        title=message.title,
        message=message.body,
        finding=alert.culprit.finding if alert.culprit else None,
        findings=alert.findings,
        since=moment(alert.since * 60),
        fired=_end_of(alert.fired),
        recovered=_end_of(alert.ending.minute) if alert.ending else None,
        ending=alert.ending.reason if alert.ending else None,
        muted=record.muted,
        muted_until=_when(record.muted_until),
        sent=_when(record.sent),
    )


def _card(
    selection: Selection,
    record: AlertRecord,
    notices: list[Notice],
    now: float,
    ignored: Container[str],
) -> AlertCard:
    alert = record.alert
    if alert.ending:
        state = wording.outcome(alert)
        if alert.ending.reason is EndReason.IGNORED and not any(
            f in ignored for f in alert.findings
        ):
            state += " The finding is no longer ignored, so new calls can fire a new alert."
    else:
        reach = Reach(selection.connection, alert, int(now // 60), ignored)
        state = wording.standing(alert, reach.standing())
    latest = {(breach.rule, breach.series): breach for breach in alert.breaches}
    evidence = [
        BreachSummary(
            rule=breach.rule,
            name=wording.RULES[breach.rule].capitalize(),
            text=wording.evidence(alert, breach),
            ended=_end_of(breach.ending.minute) if breach.ending else None,
        )
        for breach in latest.values()
    ]
    return AlertCard(
        **asdict(_alert(record)),
        blame=wording.blame(alert),
        evidence=evidence,
        state=state,
        deliveries=[Delivery(n.channel, n.recovery, _when(n.sent), n.why_not) for n in notices],
    )


def _channel(channel: ChannelStatus) -> ChannelSummary:
    return ChannelSummary(
        name=channel.name,
        position=channel.position,
        failing=channel.failing,
        last_success=_when(channel.last_success),
        last_failure=_when(channel.last_failure),
        last_error=channel.last_error,
        last_test=_when(channel.last_test),
        test_error=channel.test_error,
        pending=channel.pending,
    )


def _end_of(minute: int) -> datetime:
    return moment((minute + 1) * 60)


def _when(seconds: float | None) -> datetime | None:
    return None if seconds is None else moment(seconds)
