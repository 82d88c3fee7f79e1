"""What pages ask. Figures over time come from rollups, never from raw calls."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, Table, or_, select

from cachewhy_collector.diagnosis.advice.findings import Finding, findings
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.tally import Example, Tally
from cachewhy_collector.diagnosis.verdict import Cause, Fix
from cachewhy_collector.store.advice import agents, choices, heirs, reviews
from cachewhy_collector.store.days import DAY_MINUTES
from cachewhy_collector.store.sums import resolutions
from cachewhy_collector.store.tables import LOSS, SERVICE

# What a scope can filter by, besides the service.
ORIGIN = ("environment", "model", "release", "agent")


class Scope(Struct, frozen=True, kw_only=True):
    """A range of minutes since the epoch, the last one included, and optional filters."""

    first_minute: int = 0
    last_minute: int = 2**31 - 1
    service: str | None = None
    environment: str | None = None
    model: str | None = None
    release: str | None = None
    agent: str | None = None

    def conditions(
        self, rollup: Table, step_minutes: int = DAY_MINUTES, findings: Sequence[str] | None = None
    ) -> list[ColumnElement[bool]]:
        """Selects the fewest rows that cover the scope, each of them within one step."""
        c = rollup.c
        # Keys lead with the service, so naming every service turns a scan into a few ranges.
        every = c.service.in_(select(SERVICE.c.service))
        own = every if self.service is None else c.service == self.service
        # Within each range too, or SQLite would read a finding's rows at every grain.
        own = own if findings is None else own & c.finding.in_(findings)
        ranges = resolutions.cover(self.first_minute, self.last_minute, step_minutes)
        filters = {name: getattr(self, name) for name in ORIGIN}
        return [
            or_(*(own & (c.grain == grain) & c.minute.between(a, b) for grain, a, b in ranges)),
            *(c[name] == value for name, value in filters.items() if value is not None),
        ]


def findings_in(
    connection: Connection, scope: Scope, rules: Rules, id: str | None = None, priced: bool = True
) -> list[Finding]:
    """The scope's findings, dearest first, or only the one with this id.

    Unless they are `priced`, each has the fix that its evidence points to, whatever that saves.
    """
    group = [LOSS.c.finding, LOSS.c.service, LOSS.c.cause, LOSS.c.vote]
    others = [name for name in Tally.__struct_fields__ if name not in {g.name for g in group}]
    statement = (
        select(*group, *(resolutions.merged(LOSS, name) for name in others))
        .where(*scope.conditions(LOSS, findings=[heirs.current(connection, id)] if id else None))
        .group_by(*group)
    )
    tallies = [_tally(dict(row)) for row in connection.execute(statement).mappings()]
    services, chosen = {tally.service for tally in tallies}, choices.of(connection, scope.service)
    kept = (reviews.stored(connection, service) for service in (services if priced else ()))
    offers = {id: offer for review in kept for id, offer in review.offers.items()}
    names = agents.names(connection, services)
    return findings(tallies, rules, names, offers, lambda id: chosen[id].fix_class)


def _tally(row: dict[Any, Any]) -> Tally:
    typed: dict[str, Any] = {
        "cause": Cause(row["cause"]),
        "vote": Fix(row["vote"]),
        "estimated": bool(row["estimated"]),
        "latest": msgspec.json.decode(row["latest"], type=Example),
    }
    return Tally(**row | typed)
