"""A service's calls expire by the day, counted from when the last of them arrived.

So a file of last year's calls is kept as long as today's calls are.
"""

from collections.abc import Collection
from enum import StrEnum

from sqlalchemy import Connection, select, update

from cachewhy_collector.store.database import insert_new
from cachewhy_collector.store.tables import DAY

DAY_MINUTES = 24 * 60


class State(StrEnum):
    OPEN = "open"
    # Its rollups are final, and its calls are being deleted.
    EXPIRING = "expiring"
    # Only its rollups are left.
    EXPIRED = "expired"


def day_of(seconds: float) -> int:
    return int(seconds // 86_400)


def note_arrival(connection: Connection, service: str, days: Collection[int], today: int) -> None:
    blank = {"service": service, "first_arrival": today, "last_arrival": today, "state": State.OPEN}
    insert_new(connection, DAY, [blank | {"day": day} for day in days])
    # A row is written once a day, so collectors do not queue for it.
    due = DAY.c.day.in_(days), DAY.c.state == State.OPEN, DAY.c.last_arrival < today
    connection.execute(update(DAY).where(DAY.c.service == service, *due).values(last_arrival=today))


def closed(connection: Connection, service: str, first: int, last: int) -> set[int]:
    """The days in this range whose rollups can no longer be made again."""
    within = DAY.c.service == service, DAY.c.day.between(first, last)
    return set(connection.scalars(select(DAY.c.day).where(*within, DAY.c.state != State.OPEN)))
