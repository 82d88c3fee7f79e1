"""The rows under a service's keys: who is found there, and who has looked there."""

from collections.abc import Collection, Iterable, Sequence
from enum import IntEnum
from functools import cache
from typing import Any

from sqlalchemy import Connection, Select, bindparam, func, select

from cachewhy_collector.diagnosis.matching.postings import SECOND, SLOT
from cachewhy_collector.store.days import DAY_SECONDS
from cachewhy_collector.store.engines.bulk import upsert_values
from cachewhy_collector.store.engines.listed import among
from cachewhy_collector.store.tables import KEY

_DAY_SLOTS = DAY_SECONDS * SECOND // SLOT
_ALWAYS = 2**63 - 1
_c = KEY.c
_ROWS = select(_c.hash, _c.slot, _c.body).where(
    _c.service == bindparam("own"),
    among(_c.day, "days"),
    among(_c.hash, "keys"),
    _c.role == bindparam("wanted"),
    _c.slot.between(bindparam("first"), bindparam("last")),
    _c.since <= bindparam("latest"),
)


class Role(IntEnum):
    """A slot has one row of postings. Each batch adds its own rows of the other roles."""

    POSTINGS = 0
    # Lookups that reach up to this slot.
    WANTS = 1
    # Lookups that read only this slot.
    SAMPLERS = 2
    # The postings that this slot had no room for.
    LEFT_OUT = 3


class Keys:
    def __init__(self, connection: Connection, service: str) -> None:
        self._connection, self._service = connection, service

    def read(
        self,
        role: Role,
        keys: Collection[int],
        first: int,
        last: int,
        *,
        since: int = _ALWAYS,
        newest: int | None = None,
    ) -> Sequence[Any]:
        """The key, slot and body of rows in these slots, or of only the `newest` for each key."""
        if not keys:
            return ()
        days = range(first // _DAY_SLOTS, last // _DAY_SLOTS + 1)
        values: dict[str, Any] = {"own": self._service, "wanted": role.value, "latest": since}
        values |= {"days": days, "first": first, "last": last, "keys": sorted(keys)}
        return self._connection.execute(_newest(newest) if newest else _ROWS, values).all()

    def write(self, role: Role, turn: int, rows: Iterable[tuple[int, int, int, bytes]]) -> None:
        """Each has a key, a slot, the earliest time that it depends on, and a body."""
        service, number = self._service, role.value
        values = [
            (service, slot // _DAY_SLOTS, key, number, slot, turn, since, body)
            for key, slot, since, body in rows
        ]
        upsert_values(self._connection, KEY, values)


@cache
def _newest(count: int) -> Select[Any]:
    age = func.row_number().over(partition_by=_c.hash, order_by=_c.slot.desc())
    c = _ROWS.add_columns(age.label("age")).subquery().c
    return select(c.hash, c.slot, c.body).where(c.age <= count)
