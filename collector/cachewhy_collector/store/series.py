"""Sums of the rollups: over time, by cause and by where the traffic came from."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple
from sqlalchemy import ColumnElement, Connection, Table, func, select

from cachewhy_collector.diagnosis.verdict import Cause
from cachewhy_collector.store.lookups import services
from cachewhy_collector.store.queries import Scope
from cachewhy_collector.store.tables import LOSS, TRAFFIC


class Sums(Struct, gc=False):
    """Tokens count only the calls that reported them, and `cost` only the tokens with a price."""

    calls: int = 0
    prompt_tokens: int = 0
    read_tokens: int = 0
    lost_tokens: int = 0
    unpriced_tokens: int = 0
    cost: float = 0
    promptless_calls: int = 0

    @classmethod
    def of(cls, parts: Iterable["Sums"]) -> "Sums":
        return cls(*map(sum, zip(*map(astuple, parts), strict=True)))


class Slice(Struct, gc=False):
    """One service's calls of one cause in one step of time, counted from the scope's first."""

    service: str
    step: int
    cause: Cause
    continues: bool
    sums: Sums


class Origin(Struct, gc=False):
    """A combination of the filters that had traffic."""

    service: str
    environment: str
    model: str
    release: str
    first_minute: int
    calls: int


def slices(connection: Connection, scope: Scope, step_minutes: int) -> list[Slice]:
    c = TRAFFIC.c
    group = c.service, _step(TRAFFIC, scope, step_minutes), c.cause, c.continues
    statement = select(*group, *_sums()).where(*_within(connection, TRAFFIC, scope))
    return [
        Slice(service, step, Cause(cause), continues, Sums(*sums))
        for service, step, cause, continues, *sums in connection.execute(statement.group_by(*group))
    ]


def total(connection: Connection, scope: Scope) -> Sums:
    row = connection.execute(select(*_sums()).where(*_within(connection, TRAFFIC, scope))).one()
    return Sums(*row) if row[0] else Sums()


def origins(connection: Connection, scope: Scope) -> list[Origin]:
    c = TRAFFIC.c
    group = c.service, c.environment, c.model, c.release
    statement = select(*group, func.min(c.minute), func.sum(c.calls)).group_by(*group)
    rows = connection.execute(statement.where(*_within(connection, TRAFFIC, scope)))
    return [Origin(*row) for row in rows]


def losses(
    connection: Connection, scope: Scope, step_minutes: int, findings: Sequence[str]
) -> dict[str, dict[int, Sums]]:
    """Each finding's calls, lost tokens and cost, by step."""
    c, found = LOSS.c, defaultdict[str, dict[int, Sums]](dict)
    group = c.finding, _step(LOSS, scope, step_minutes)
    sums = map(func.sum, (c.calls, c.lost_tokens, c.unpriced_tokens, c.cost))
    statement = select(*group, *sums).where(c.finding.in_(findings), *scope.conditions(LOSS))
    for finding, step, calls, *lost in connection.execute(statement.group_by(*group)):
        found[finding][step] = Sums(calls, 0, 0, *lost)
    return found


def origins_of(connection: Connection, scope: Scope, finding: str) -> list[Origin]:
    """Where a finding's calls came from."""
    c = LOSS.c
    group = c.service, c.environment, c.model, c.release
    statement = select(*group, func.min(c.minute), func.sum(c.calls)).group_by(*group)
    rows = connection.execute(statement.where(c.finding == finding, *scope.conditions(LOSS)))
    return [Origin(*row) for row in rows]


def _sums() -> list[ColumnElement[Any]]:
    return [func.sum(TRAFFIC.c[name]) for name in Sums.__struct_fields__]


def _step(rollup: Table, scope: Scope, step_minutes: int) -> ColumnElement[int]:
    return (rollup.c.minute // step_minutes - scope.first_minute // step_minutes).label("step")


def _within(connection: Connection, rollup: Table, scope: Scope) -> list[ColumnElement[bool]]:
    # Keys lead with the service, so naming every service turns a scan into a few ranges.
    named = [] if scope.service is not None else [rollup.c.service.in_(services(connection))]
    return [*named, *scope.conditions(rollup)]
