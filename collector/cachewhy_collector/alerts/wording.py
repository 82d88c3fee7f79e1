"""What an alert says. Its figures carry their time, since it may be read days later."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from urllib.parse import urlencode

from msgspec import Struct

from cachewhy_collector.alerts.alert import (
    Alert,
    AlertRule,
    Breach,
    Culprit,
    EndReason,
    Series,
    Toll,
)
from cachewhy_collector.alerts.detection.tolls import AlertStanding
from cachewhy_collector.diagnosis.causes.wording import listed
from cachewhy_collector.diagnosis.verdict import Cause

# Applied to every string that an application chose.
Name = Callable[[str], str]

_NAME_CHARACTERS = 80
_NAMED_AGENTS = 3
# Markup, mentions and links in any chat service's dialect. Inside a word, @ and _ do nothing.
_ACTIVE = re.compile(r"[<>\[\]*~`|&\\]|(?<![^\W_])[@_#]|_(?![^\W_])|:(?=//)|(?<=www)\.")
_FULL_WIDTH = 0xFEE0
_CAUSES = {
    Cause.DRIFT: "drift in",
    Cause.PARAMETER: "the changing parameter",
    Cause.ROUTE: "the changing route",
    Cause.PROVIDER: "misses at the provider,",
}
_SUBJECTS = {
    AlertRule.AVOIDABLE_LOSS: "is losing its prompt cache",
    AlertRule.HIT_RATE: "has a falling cache hit rate",
    AlertRule.FLOOR: "is under its hit rate floor",
    AlertRule.COST: "is over its limit on money lost",
}
_RISES = {
    AlertRule.AVOIDABLE_LOSS: "Avoidable losses {} of prompt tokens.",
    AlertRule.HIT_RATE: "Misses {} of reusable tokens.",
}
RULES = {
    AlertRule.AVOIDABLE_LOSS: "avoidable losses",
    AlertRule.HIT_RATE: "falling hit rate",
    AlertRule.FLOOR: "hit rate floor",
    AlertRule.COST: "limit on money lost",
}


class Message(Struct, frozen=True):
    title: str
    body: str


TEST = Message("cachewhy: a test", "This channel works. Alerts will arrive here.")


def inert(name: str) -> str:
    """A name for a channel whose markup we cannot know: active characters become look-alikes."""
    flat = "".join(" " if unicodedata.category(c)[0] in "CZ" else c for c in name)
    return _ACTIVE.sub(lambda found: chr(ord(found[0]) + _FULL_WIDTH), flat[:_NAME_CHARACTERS])


def firing(alert: Alert, name: Name = str) -> Message:
    first_of_each = {breach.rule: breach for breach in reversed(alert.breaches)}
    lines = [evidence(alert, b, name) for b in alert.breaches if first_of_each[b.rule] is b]
    lines.append(blame(alert, name))
    if alert.culprit and alert.per_day:
        lines.append(f"At the rate when it fired, a full day loses about {_toll(alert.per_day)}.")
    title = f"{_subject(alert, name)} {_SUBJECTS[alert.breaches[0].rule]}"
    about = f": {_source(alert.culprit, name)}" if alert.culprit else ""
    return Message(title + about, "\n".join(lines))


def ended(alert: Alert, others: int, name: Name = str) -> Message:
    """`others` is how many of the service's alerts still fire."""
    assert alert.ending
    subject, reason = _subject(alert, name), alert.ending.reason
    if reason is EndReason.MENDED and alert.culprit:
        title = f"{subject} has recovered from {_source(alert.culprit, name)}"
    elif reason.is_recovery:
        title = f"{subject} is back within its {_rules(_last_breaches(alert))}"
    else:
        title = f"An alert of {subject} is closed"
    lines = [f"{_reference(alert, name)} is over.", outcome(alert)]
    if others:
        lines.append(f"Other alerts of this service that still fire: {others}.")
    return Message(title, "\n".join(lines))


def deleted(alert: Alert, name: Name = str) -> Message:
    title = f"An alert of {_subject(alert, name)} is closed"
    return Message(title, f"{_reference(alert, name)} is over.\nThe service was deleted.")


def evidence(alert: Alert, breach: Breach, name: Name = str) -> str:
    level, baseline, usual = breach.level, breach.baseline, breach.usual_hit_rate
    rate = f"The hit rate was {percent(breach.hit_rate)}"
    hour = f"hour to {_time(breach.fired + 1)}"
    if breach.rule is AlertRule.FLOOR:
        said = f"{rate} in the {hour}, under the floor of {percent(baseline)}."
    elif breach.rule is AlertRule.COST:
        lost = money(level + breach.unheeded_cost)
        if lost != money(level):
            lost += f", or {money(level)} without expected and ignored losses"
        said = f"The {hour} lost {lost}, over the limit of {money(baseline)}."
    else:
        if usual is not None and round(usual, 3) > round(breach.hit_rate, 3):
            rate = f"The hit rate fell from {percent(usual)} to {percent(breach.hit_rate)}"
        rose = f"rose from {percent(baseline)} to {percent(level)}"
        said = f"{rate}. {_RISES[breach.rule].format(rose)}"
    place = _place(alert, breach.series, name)
    return said if place == _place(alert, series(alert), name) else f"{place}: {said}"


def blame(alert: Alert, name: Name = str) -> str:
    began = f"It began at {_time(alert.since)}"
    if not (culprit := alert.culprit):
        return f"{began}. No finding explains it: the calls had little to reuse."
    if culprit.release:
        began += f" {'with the new' if culprit.new_release else 'under'} release"
        began += f" {name(culprit.release)}"
    names = sorted(map(name, alert.agents.values()))
    if len(names) > _NAMED_AGENTS:
        names[_NAMED_AGENTS - 1 :] = [f"{len(names) - _NAMED_AGENTS + 1} more agents"]
    where = f", in {listed(names)}" if names and [*alert.agents] != [series(alert).agent] else ""
    return f"{began}. To blame: {_source(culprit, name)}{where}."


def outcome(alert: Alert) -> str:
    assert alert.ending
    reason, rules = alert.ending.reason, _rules(_last_breaches(alert))
    if (hit_rate := alert.ending.hit_rate) is not None:
        what = (
            "The fault has gone" if reason is EndReason.MENDED else f"It is back within the {rules}"
        )
        said = f"{what}, and the hit rate was then {percent(hit_rate)}."
    elif reason is EndReason.QUIET:
        only_cost = all(breach.rule is AlertRule.COST for breach in _last_breaches(alert))
        said = f"{'An hour' if only_cost else 'A week'} had no calls, which is no sign of a fix."
    elif reason is EndReason.IGNORED:
        said = "It was closed when its finding was ignored, which is no sign of a fix."
    else:
        said = f"The {rules} was changed or removed, which is no sign of a fix."
    lost = f" It lost {_toll(alert.total)} in all." if alert.culprit and alert.total else ""
    return said + lost


def standing(alert: Alert, now: AlertStanding) -> str:
    if now.hit_rate is not None:
        said = f"In the last hour the hit rate was {percent(now.hit_rate)}"
        said += f", and this fault lost {_toll(now.hour)}." if alert.culprit else "."
    elif now.last_call is not None:
        said = f"Its last call was at {_time(now.last_call)}, and nothing since shows a fix."
    else:
        said = "Its calls are no longer kept."
    if not alert.culprit:
        return said
    said += f" It has lost {_toll(now.total)} since it began"
    if now.per_day and now.has_lasted_a_day:
        return f"{said}, {_toll(now.per_day)} of it in the last 24 hours."
    if now.per_day and now.hit_rate is not None:
        return f"{said}. On a full day of traffic it loses about {_toll(now.per_day)}."
    return f"{said}."


def series(alert: Alert) -> Series:
    """The model and the agent, where the alert has only one."""
    models = {breach.series.model for breach in alert.breaches} - {None}
    agents = {breach.series.agent for breach in alert.breaches} - {None}
    alone = len(agents) == 1 and alert.agents.keys() <= agents
    return Series(models.pop() if len(models) == 1 else None, agents.pop() if alone else None)


def path(alert: Alert) -> str:
    """The page that explains the alert."""
    if alert.culprit:
        return f"/findings/{alert.culprit.finding}"
    filters = {"service": alert.service, "model": series(alert).model}
    return "/?" + urlencode({key: value for key, value in filters.items() if value is not None})


def percent(share: float) -> str:
    return f"{share:.1%}".replace(".0%", "%")


def money(dollars: float) -> str:
    return "under $0.01" if 0 < dollars < 0.005 else f"${dollars:,.2f}"


def _toll(toll: Toll) -> str:
    unpriced = f"{toll.unpriced_tokens:,} tokens with no known price"
    if not toll.unpriced_tokens:
        return money(toll.cost) if toll.cost else "nothing"
    return f"{money(toll.cost)} and {unpriced}" if toll.cost else unpriced


def _names(alert: Alert, series: Series, name: Name) -> str:
    names = series.model, alert.agents.get(series.agent or "")
    return ", ".join(name(each) for each in names if each)


def _subject(alert: Alert, name: Name) -> str:
    names = _names(alert, series(alert), name)
    return f"{name(alert.service)} ({names})" if names else name(alert.service)


def _place(alert: Alert, series: Series, name: Name) -> str:
    return _names(alert, series, name) or "The whole service"


def _reference(alert: Alert, name: Name) -> str:
    about = f" about {_source(alert.culprit, name)}" if alert.culprit else ""
    return f"The alert of {_time(alert.fired + 1)}{about} ({_rules(alert.breaches)})"


def _last_breaches(alert: Alert) -> list[Breach]:
    return [breach for breach in alert.breaches if breach.ending == alert.ending]


def _rules(breaches: Iterable[Breach]) -> str:
    return listed(list(dict.fromkeys(RULES[breach.rule] for breach in breaches)))


def _source(culprit: Culprit, name: Name) -> str:
    return f"{_CAUSES.get(culprit.cause, 'the')} “{name(culprit.source)}”"


def _time(minute: int) -> str:
    return f"{datetime.fromtimestamp(minute * 60, UTC):%Y-%m-%d %H:%M} UTC"
