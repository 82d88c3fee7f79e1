"""Where the money goes: by the month, by agent and by tag."""

from collections import defaultdict

from msgspec import Struct

from cachewhy_collector.diagnosis.sums import Sums
from cachewhy_collector.store.sums import series
from cachewhy_dashboard.views.selection import Selection
from cachewhy_dashboard.views.totals import Totals

_LISTED = 10


class Month(Struct, kw_only=True):
    """Dollars for 30 days, at the rate of the range's last `seconds`."""

    seconds: int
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
    current = series.current(selection.connection, selection.scope)
    totals = Totals.of(series.total(selection.connection, current.scope))
    if totals.spend is None or (factor := current.to_month) is None:
        return None
    return Month(
        seconds=current.seconds,
        spend=totals.spend * factor,
        lost=None if totals.cost is None or totals.unknown_calls else totals.cost * factor,
        spend_is_partial=totals.spend_is_partial,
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
