"""What pages ask. Figures over time come from rollups, never from raw calls."""

from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, Table, case, func, select

from cachewhy_collector.diagnosis.findings import Finding, findings
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.tally import Example, Tally
from cachewhy_collector.diagnosis.verdict import Cause, Fix
from cachewhy_collector.store.tables import LOSS, MARK, TRAFFIC


class Scope(Struct, frozen=True, kw_only=True):
    """A range of minutes since the epoch, the last one included, and optional filters."""

    first_minute: int = 0
    last_minute: int = 2**31 - 1
    service: str | None = None
    environment: str | None = None
    model: str | None = None
    release: str | None = None

    def conditions(self, rollup: Table) -> list[ColumnElement[bool]]:
        filters = {
            name: getattr(self, name) for name in ("service", "environment", "model", "release")
        }
        return [
            rollup.c.minute.between(self.first_minute, self.last_minute),
            *(rollup.c[name] == value for name, value in filters.items() if value is not None),
        ]


def findings_in(
    connection: Connection, scope: Scope, rules: Rules, id: str | None = None
) -> list[Finding]:
    """The scope's findings, dearest first, or only the one with this id."""
    group, c = [LOSS.c.finding, LOSS.c.service, LOSS.c.cause, LOSS.c.vote], LOSS.c
    sums = [func.sum(c[n]).label(n) for n in ("calls", "lost_tokens", "cost", "unpriced_tokens")]
    greatest = [func.max(c[n]).label(n) for n in ("estimated", "last_seen", "latest")]
    detail = case((func.min(c.detail) == func.max(c.detail), func.min(c.detail)), else_="")
    statement = (
        select(*group, *sums, *greatest, detail.label("detail"))
        .add_columns(func.min(c.first_seen).label("first_seen"))
        .where(*scope.conditions(LOSS), *([c.finding == id] if id else []))
        .group_by(*group)
    )
    tallies = [_tally(dict(row)) for row in connection.execute(statement).mappings()]
    classes = select(MARK.c.finding, MARK.c.fix_class).where(MARK.c.fix_class.is_not(None))
    # Only the advice on a longer lifetime needs the writes.
    written = _written(connection, scope) if any(t.vote is Fix.EXTEND_TTL for t in tallies) else {}
    return findings(tallies, rules, written, dict(connection.execute(classes).all()))


def _written(connection: Connection, scope: Scope) -> dict[tuple[str, str], int]:
    group = TRAFFIC.c.service, TRAFFIC.c.model
    sums = select(*group, func.sum(TRAFFIC.c.write_tokens)).where(*scope.conditions(TRAFFIC))
    return {(s, model): int(n) for s, model, n in connection.execute(sums.group_by(*group))}


def _tally(row: dict[Any, Any]) -> Tally:
    typed: dict[str, Any] = {
        "cause": Cause(row["cause"]),
        "vote": Fix(row["vote"]),
        "estimated": bool(row["estimated"]),
        "latest": msgspec.json.decode(row["latest"], type=Example),
    }
    return Tally(**row | typed)
