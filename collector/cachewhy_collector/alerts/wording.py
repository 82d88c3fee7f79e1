"""What an alert says."""

import re
import unicodedata
from collections.abc import Callable
from datetime import UTC, datetime
from urllib.parse import urlencode

from msgspec import Struct

from cachewhy_collector.alerts.alert import Alert, Culprit, Rule
from cachewhy_collector.diagnosis.verdict import Cause

_NAME_CHARACTERS = 80
# Markup, mentions and links in any chat service's dialect. Inside a word, @ and _ do nothing.
_ACTIVE = re.compile(r"[<>\[\]*~`|&\\]|(?<![^\W_])[@_#]|_(?![^\W_])|:(?=//)|(?<=www)\.")
_FULL_WIDTH = 0xFEE0
_CAUSES = {
    Cause.DRIFT: "drift in",
    Cause.PARAMETER: "the changing parameter",
    Cause.ROUTE: "the changing route",
    Cause.PROVIDER: "misses at the provider,",
}


class Message(Struct, frozen=True):
    title: str
    body: str


TEST = Message("cachewhy: a test", "This channel works. Alerts will arrive here.")


def inert(name: str) -> str:
    """A name for a channel whose markup we cannot know: active characters become look-alikes."""
    flat = "".join(" " if unicodedata.category(c)[0] in "CZ" else c for c in name)
    return _ACTIVE.sub(lambda found: chr(ord(found[0]) + _FULL_WIDTH), flat[:_NAME_CHARACTERS])


def firing(alert: Alert, name: Callable[[str], str] = str) -> Message:
    """`name` is applied to every string that an application chose."""
    subject = {
        Rule.AVOIDABLE_LOSS: "is losing its prompt cache",
        Rule.HIT_RATE: "has a falling cache hit rate",
        Rule.FLOOR: "is under its hit rate floor",
        Rule.COST: "is over its limit on money lost",
    }[alert.rule]
    lines = [_change(alert), _blame(alert, name), _cost(alert)]
    return Message(f"{_series(alert, name)} {subject}", "\n".join(filter(None, lines)))


def recovered(alert: Alert, name: Callable[[str], str] = str) -> Message:
    series, fired = _series(alert, name), f"The alert of {_time(alert.fired + 1)}"
    if alert.recovery is None or alert.recovery.hit_rate is None:
        return Message(f"{series} has gone quiet", f"{fired} is closed: a week had no calls.")
    about = f" about “{name(alert.culprit.source)}”" if alert.culprit else ""
    rates = f"The hit rate is {alert.recovery.hit_rate:.0%}, against {alert.hit_rate:.0%} then."
    return Message(f"{series} has recovered", f"{fired}{about} is over. {rates}")


def path(alert: Alert) -> str:
    """The page that explains the alert."""
    if alert.culprit:
        return f"/findings/{alert.culprit.finding}"
    return "/?" + urlencode({"service": alert.service, "model": alert.model})


def _series(alert: Alert, name: Callable[[str], str]) -> str:
    return f"{name(alert.service)} ({name(alert.model)})" if alert.model else name(alert.service)


def _change(alert: Alert) -> str:
    level, baseline, usual = alert.level, alert.baseline, alert.usual_hit_rate
    rate = f"The hit rate is {alert.hit_rate:.0%}"
    if usual is not None and round(usual, 2) > round(alert.hit_rate, 2):
        rate = f"The hit rate fell from {usual:.0%} to {alert.hit_rate:.0%}"
    return {
        Rule.AVOIDABLE_LOSS: (
            f"{rate}. Avoidable losses rose from {baseline:.0%} to {level:.0%} of prompt tokens."
        ),
        Rule.HIT_RATE: (
            f"{rate}. Misses rose from {baseline:.0%} to {level:.0%} of reusable tokens."
        ),
        Rule.FLOOR: f"{rate} over the last hour, and the floor is {baseline:.0%}.",
        Rule.COST: f"{rate}. The last hour lost ${level:,.2f}, and the limit is ${baseline:,.2f}.",
    }[alert.rule]


def _blame(alert: Alert, name: Callable[[str], str]) -> str:
    if not (culprit := alert.culprit):
        return "No finding explains it: the calls had little to reuse."
    source = f"{_CAUSES.get(culprit.cause, 'the')} “{name(culprit.source)}”"
    if alert.rule in (Rule.FLOOR, Rule.COST):
        return f"The largest loss{_release(culprit, name)} is {source}."
    return f"It began at {_time(alert.since)}{_release(culprit, name)}. To blame: {source}."


def _release(culprit: Culprit, name: Callable[[str], str]) -> str:
    if not culprit.release:
        return ""
    return f" {'with the new' if culprit.new_release else 'under'} release {name(culprit.release)}"


def _cost(alert: Alert) -> str:
    if alert.cost_per_day is not None:
        return f"It costs about ${alert.cost_per_day:,.2f} a day."
    tokens = alert.tokens_per_day
    return f"It loses about {tokens:,} tokens a day, which have no known price." if tokens else ""


def _time(minute: int) -> str:
    return f"{datetime.fromtimestamp(minute * 60, UTC):%Y-%m-%d %H:%M} UTC"
