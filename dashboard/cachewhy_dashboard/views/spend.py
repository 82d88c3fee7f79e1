"""Where the money goes: by the month, by agent and by tag."""

from collections import defaultdict

from msgspec import Struct

from cachewhy_collector.diagnosis.sums import Sums
from cachewhy_collector.store.sums import series
from cachewhy_dashboard.views.selection import Selection
from cachewhy_dashboard.views.totals import Totals

_LISTED = 10


class Month(Struct, kw_only=True):
    """Dollars for 30 days: the sum over the services, each at its own current rate."""

    # The longest stretch, at the range's end, that gave a rate. A newer service's is shorter.
    seconds: int
    has_newer_service: bool
    spend: float
    lost: float | None
    spend_is_partial: bool


class Spender(Struct, kw_only=True):
    name: str
    totals: Totals
    # Set for an agent.
    service: str | None = None
    agent: str | None = None


class Spenders(Struct):
    """The dearest of `count`."""

    dearest: list[Spender]
    count: int


def month(selection: Selection) -> Month | None:
    connection, scope = selection.connection, selection.scope
    currents = series.currents(connection, scope)
    recent = series.by(connection, series.last_day(scope), "service")
    rated = [
        (sums, factor, currents[service].seconds)
        for (service,), sums in recent.items()
        if (factor := currents[service].to_month)
    ]
    totals = Totals.of(Sums.of(sums for sums, _, _ in rated))
    if totals.spend is None:
        return None
    lost = sum(sums.cost * factor for sums, factor, _ in rated)
    stretches = {seconds for _, _, seconds in rated}
    return Month(
        seconds=max(stretches),
        has_newer_service=len(stretches) > 1,
        spend=sum(sums.spend * factor for sums, factor, _ in rated),
        lost=None if totals.cost is None or totals.unknown_calls else lost,
        spend_is_partial=totals.spend_is_partial or len(rated) < len(recent),
    )


def agents(selection: Selection) -> Spenders:
    found = series.by(selection.connection, selection.scope, "service", "agent")
    names = selection.agent_names
    return _dearest(
        [
            (sums, {"name": names.get((service, agent), ""), "service": service, "agent": agent})
            for (service, agent), sums in found.items()
        ]
    )


def tags(selection: Selection) -> dict[str, Spenders]:
    found = defaultdict(list)
    for (tag, value), sums in series.by(
        selection.connection, selection.scope, "tag", "value"
    ).items():
        found[tag].append((sums, {"name": value}))
    return {tag: _dearest(found[tag]) for tag in sorted(found)}


def _dearest(found: list[tuple[Sums, dict[str, str]]]) -> Spenders:
    found.sort(key=lambda each: (-each[0].spend, -each[0].prompt_tokens, each[1]["name"]))
    listed = [Spender(totals=Totals.of(sums), **names) for sums, names in found[:_LISTED]]
    return Spenders(listed, len(found))
