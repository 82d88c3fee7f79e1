"""Sums of the rollups: over time, by cause and by where the traffic came from."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import BigInteger, ColumnElement, Connection, Table, cast, func, select

from cachewhy_collector.diagnosis.sums import Sums, to_month
from cachewhy_collector.diagnosis.verdict import Cause
from cachewhy_collector.store.days import DAY_MINUTES
from cachewhy_collector.store.sums.queries import Scope
from cachewhy_collector.store.tables import LOSS, TAG, TRAFFIC


class Slice(Struct, gc=False):
    """One service's calls of one cause."""

    service: str
    cause: Cause
    continues: bool
    sums: Sums


class Origin(Struct, gc=False):
    """A combination of the filters that had traffic."""

    service: str
    environment: str
    model: str
    release: str
    agent: str
    first_minute: int
    calls: int


class Current(Struct):
    """The stretch of time that gives the current rate."""

    scope: Scope
    seconds: int

    @property
    def to_month(self) -> float | None:
        return to_month(self.seconds)


def current(connection: Connection, service: str, last_minute: int) -> Current:
    """The 24 hours up to that minute, or less if the service began later."""
    scope = Scope(service=service, last_minute=last_minute)
    return currents(connection, scope).get(service) or _since(0, scope)


def currents(connection: Connection, scope: Scope) -> dict[str, Current]:
    """That stretch for each service, within a scope that has an end."""
    # An agent or a release that was quiet for some of the time has that as part of its rate.
    ever = Scope(service=scope.service, last_minute=scope.last_minute)
    began = select(TRAFFIC.c.service, func.min(TRAFFIC.c.first_minute)).group_by(TRAFFIC.c.service)
    return {
        service: _since(first, replace(scope, service=service))
        for service, first in connection.execute(began.where(*ever.conditions(TRAFFIC)))
    }


def last_day(scope: Scope) -> Scope:
    return replace(scope, first_minute=max(scope.first_minute, scope.last_minute - DAY_MINUTES + 1))


def _since(minute: int, scope: Scope) -> Current:
    start = max(minute, last_day(scope).first_minute)
    return Current(replace(scope, first_minute=start), (scope.last_minute - start + 1) * 60)


def last_minute(connection: Connection, service: str) -> int | None:
    own = TRAFFIC.c.service == service, TRAFFIC.c.grain == 1
    last: int | None = connection.scalar(select(func.max(TRAFFIC.c.minute)).where(*own))
    return last


def slices(connection: Connection, scope: Scope) -> list[Slice]:
    group = TRAFFIC.c.service, TRAFFIC.c.cause, TRAFFIC.c.continues
    statement = select(*group, *_sums()).where(*scope.conditions(TRAFFIC))
    return [
        Slice(service, Cause(cause), continues, Sums(*sums))
        for service, cause, continues, *sums in connection.execute(statement.group_by(*group))
    ]


def steps(connection: Connection, scope: Scope, step_minutes: int) -> dict[int, Sums]:
    """By step of time, counted from the scope's first."""
    step = _step(TRAFFIC, scope, step_minutes)
    statement = select(step, *_sums()).where(*scope.conditions(TRAFFIC, step_minutes))
    return {number: Sums(*sums) for number, *sums in connection.execute(statement.group_by(step))}


def total(connection: Connection, scope: Scope) -> Sums:
    row = connection.execute(select(*_sums()).where(*scope.conditions(TRAFFIC))).one()
    return Sums() if row[0] is None else Sums(*row)


def by(connection: Connection, scope: Scope, *names: str) -> dict[tuple[str, ...], Sums]:
    """By some of: the service, the parts of an origin, and "tag" with "value"."""
    rollup = TAG if "tag" in names else TRAFFIC
    group = [rollup.c[name] for name in names]
    statement = select(*group, *_sums(rollup)).where(*scope.conditions(rollup)).group_by(*group)
    return {row[: len(names)]: Sums(*row[len(names) :]) for row in connection.execute(statement)}


def origins(connection: Connection, scope: Scope) -> list[Origin]:
    c = TRAFFIC.c
    group = c.service, c.environment, c.model, c.release, c.agent
    statement = select(*group, func.min(c.first_minute), func.sum(c.calls)).group_by(*group)
    rows = connection.execute(statement.where(*scope.conditions(TRAFFIC)))
    return [Origin(*row) for row in rows]


def losses(
    connection: Connection, scope: Scope, step_minutes: int, findings: Sequence[str]
) -> dict[str, dict[int, Sums]]:
    """Each finding's calls, lost tokens and cost, by step."""
    c, found = LOSS.c, defaultdict[str, dict[int, Sums]](dict)
    group = c.finding, _step(LOSS, scope, step_minutes)
    sums = map(func.sum, (c.calls, c.lost_tokens, c.unpriced_tokens, c.cost))
    statement = select(*group, *sums).where(*scope.conditions(LOSS, step_minutes, findings))
    for finding, step, calls, lost, unpriced, cost in connection.execute(
        statement.group_by(*group)
    ):
        found[finding][step] = Sums(
            calls=calls, lost_tokens=lost, unpriced_tokens=unpriced, cost=cost
        )
    return found


def origins_of(connection: Connection, scope: Scope, finding: str) -> list[Origin]:
    """Where a finding's calls came from."""
    c = LOSS.c
    group = c.service, c.environment, c.model, c.release, c.agent
    first = cast(func.min(c.first_seen), BigInteger) // 60
    statement = select(*group, first, func.sum(c.calls)).group_by(*group)
    rows = connection.execute(statement.where(*scope.conditions(LOSS, findings=[finding])))
    return [Origin(*row) for row in rows]


def _sums(rollup: Table = TRAFFIC) -> list[ColumnElement[Any]]:
    return [func.sum(rollup.c[name]) for name in Sums.__struct_fields__]


def _step(rollup: Table, scope: Scope, step_minutes: int) -> ColumnElement[int]:
    return (rollup.c.minute // step_minutes - scope.first_minute // step_minutes).label("step")
