"""A service's calls expire by the day, counted from when the last of them arrived.

So a file of last year's calls is kept as long as today's calls are.
"""

from collections.abc import Collection
from enum import StrEnum
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select, update

from cachewhy_collector.store.engines.bulk import insert_new
from cachewhy_collector.store.tables import DAY

DAY_MINUTES = 24 * 60
DAY_SECONDS = DAY_MINUTES * 60
_DURING = select(DAY).where(
    DAY.c.service == bindparam("service"), DAY.c.day.between(bindparam("first"), bindparam("last"))
)
_FORGOTTEN = select(DAY.c.day).where(DAY.c.service == bindparam("service"), DAY.c.forgotten)


class DayState(StrEnum):
    OPEN = "open"
    # Its rollups are final, and its calls are being deleted.
    EXPIRING = "expiring"
    # Only its rollups are left.
    EXPIRED = "expired"


def day_of(seconds: float) -> int:
    return int(seconds // DAY_SECONDS)


def note_arrival(
    connection: Connection, service: str, days: Collection[int], today: int
) -> set[int]:
    """Tells which of the days are closed."""
    known = _during(connection, service, min(days), max(days))
    blank = {
        "service": service,
        "first_arrival": today,
        "last_arrival": today,
        "state": DayState.OPEN,
    }
    blank["forgotten"] = False
    # A row is written once a day, so collectors do not queue for it.
    if due := [day for day in days if day not in known or known[day].last_arrival < today]:
        insert_new(connection, DAY, [blank | {"day": day} for day in due])
        still_open = DAY.c.service == service, DAY.c.day.in_(due), DAY.c.state == DayState.OPEN
        connection.execute(update(DAY).where(*still_open).values(last_arrival=today))
        known = _during(connection, service, min(days), max(days))
    return _closed(known)


def closed(connection: Connection, service: str, first: int, last: int) -> set[int]:
    """The days in this range whose rollups can no longer be made again."""
    return _closed(_during(connection, service, first, last))


def forgotten(connection: Connection, service: str) -> set[int]:
    """The days whose keys were deleted."""
    return set(connection.scalars(_FORGOTTEN, {"service": service}))


def _closed(known: dict[int, Row[Any]]) -> set[int]:
    return {day for day, row in known.items() if row.state != DayState.OPEN}


def _during(connection: Connection, service: str, first: int, last: int) -> dict[int, Row[Any]]:
    rows = connection.execute(_DURING, {"service": service, "first": first, "last": last})
    return {row.day: row for row in rows}
