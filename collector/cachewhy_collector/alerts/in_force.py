"""Every rule in force, in words, for the start-up output and the page."""

from collections.abc import Collection
from difflib import get_close_matches

from msgspec import Struct

from cachewhy_collector.alerts.alert import AlertRule
from cachewhy_collector.alerts.amounts import EVERY_SERVICE
from cachewhy_collector.alerts.detection.rules import RISES
from cachewhy_collector.alerts.settings import AlertSettings
from cachewhy_collector.alerts.wording import RULES, percent
from cachewhy_collector.diagnosis.causes.wording import listed

_GROWING = {AlertRule.AVOIDABLE_LOSS: "avoidable losses", AlertRule.HIT_RATE: "misses of any cause"}


class Statement(Struct, kw_only=True):
    rule: AlertRule
    name: str
    # None for every service that has no limit of its own.
    service: str | None = None
    limit: float | None = None
    text: str
    # Set if no call of the service has been seen.
    warning: str | None = None


def rules_in_force(settings: AlertSettings, services: Collection[str]) -> list[Statement]:
    found = [
        Statement(
            rule=rule,
            name=RULES[rule].capitalize(),
            text=f"Every agent and model, when {what} rise {RISES[rule] * 100:.0f} points "
            "above their baseline.",
        )
        for rule, what in _GROWING.items()
    ]
    for rule, limits in settings.amounts().items():
        for service, limit in sorted(limits.items()):
            whom = f"“{service}”" if service else f"Every {'other ' * (len(limits) > 1)}service"
            found.append(
                Statement(
                    rule=rule,
                    name=RULES[rule].capitalize(),
                    service=service or None,
                    limit=limit,
                    text=f"{whom}, {_condition(rule, limit)}.",
                    warning=_unseen(service, services),
                )
            )
    return found


def summary(settings: AlertSettings, services: Collection[str]) -> str:
    rules = [
        " ".join(filter(None, [f"  {each.name}: {each.text}", each.warning]))
        for each in rules_in_force(settings, services)
    ]
    names = [channel.name for channel in settings.channels()]
    where = "Alerts show only here and on the dashboard: no channel is set."
    if names:
        where = (
            f"Alerts go to {listed(names)}.\n"
            f"Their links lead to {settings.public_url} (CACHEWHY_PUBLIC_URL)."
        )
    return "\n".join(["Alert rules:", *rules, where])


def _condition(rule: AlertRule, limit: float) -> str:
    if rule is AlertRule.FLOOR:
        return f"when the hit rate of an hour is under {percent(limit)}" if limit else "never"
    dollars = f"{limit:,.2f}" if round(limit, 2) == limit else f"{limit:,f}".rstrip("0")
    return f"when all its models lose more than ${dollars} in an hour"


def _unseen(service: str, services: Collection[str]) -> str | None:
    if service == EVERY_SERVICE or service in services:
        return None
    alike = get_close_matches(service, services, 1)
    return "No call of this service has been seen." + (f" Is it “{alike[0]}”?" if alike else "")
