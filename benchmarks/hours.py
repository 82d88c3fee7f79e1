"""Fills a week cheaply: a collector diagnoses its last hour, and SQL copies that to the rest."""

import heapq
from pathlib import Path

from sqlalchemy import Connection, NullPool, Table, create_engine
from sqlmodel import SQLModel

from benchmarks.servers import Cachewhy
from cachewhy_collector.store.advice import reviews
from cachewhy_collector.store.sums import resolutions
from cachewhy_collector.store.tables import CALL, CONVERSATION, VERDICT
from testbed import fleet
from testbed.exports import count_spans

SERVICES = ("support", "coding", "research", "billing", "search", "triage")
HOURS = 7 * 24
ROLLUPS = [table for table in SQLModel.metadata.tables.values() if "grain" in table.c]
# What differs in the copy that lies so many `hours` back.
_CHANGES = {
    **dict.fromkeys(("id", "call_id"), "earlier({}, hours)"),
    **dict.fromkeys(("trace", "response", "conversation", "digest"), "{} / 2 + hours"),
    **dict.fromkeys(("minute", "first_minute"), "{} - 60 * hours"),
    **dict.fromkeys(
        ("first_seen", "last_seen", "first_second", "last_second"), "{} - 3600 * hours"
    ),
    "release": "'1.' || (7 - hours / 24)",
}


def traffic(rate: float, start: float, seconds: float, seed: int = 0) -> list[fleet.Arrival]:
    """The calls of all services that start within these seconds, as they arrive."""
    share, first = rate / len(SERVICES), seed * len(SERVICES)
    each = [
        fleet.traffic(share, seconds, start=start, service=name, seed=number)
        for number, name in enumerate(SERVICES, first)
    ]
    arrivals = heapq.merge(*each, key=lambda arrival: arrival.time)
    return [arrival for arrival in arrivals if start <= arrival.call.started < start + seconds]


def fill(calls: int, end: float, folder: Path) -> Path:
    start = int(end) // 60 * 60 - fleet.HOUR
    hour = traffic(calls / (HOURS - 1) / fleet.HOUR, start, fleet.HOUR)
    exports = list(fleet.exports(hour, seconds=60))
    with Cachewhy(folder).running() as server:
        server.send(exports)
        server.wait_for(count_spans(exports))
    with create_engine(f"sqlite:///{server.database}", poolclass=NullPool).begin() as connection:
        for setting in ("journal_mode = OFF", "synchronous = OFF", "cache_size = -1000000"):
            connection.exec_driver_sql(f"PRAGMA {setting}")
        connection.connection.create_function("earlier", 2, _earlier)
        for table in (CALL, VERDICT, CONVERSATION, *ROLLUPS):
            _repeat(connection, table)
        for service in SERVICES:
            first = (start - HOURS * fleet.HOUR) // 60
            resolutions.refresh(connection, service, first, int(end) // 60, ROLLUPS)
            reviews.set_stale(connection, service)
    return server.database


def _repeat(connection: Connection, table: Table) -> None:
    names = ", ".join(f'"{column.name}"' for column in table.c)
    values = ", ".join(_CHANGES.get(c.name, "{}").format(f'"{c.name}"') for c in table.c)
    finest = "WHERE grain = 1" if table in ROLLUPS else ""
    connection.exec_driver_sql(f"CREATE TEMP TABLE hour AS SELECT * FROM {table.name} {finest}")
    copy = f"INSERT INTO {table.name} ({names}) SELECT {values} FROM hour, (SELECT ? AS hours)"
    for index in table.indexes:
        index.drop(connection)
    connection.exec_driver_sql(copy, [(hours,) for hours in range(HOURS - 1, 0, -1)])
    for index in table.indexes:
        index.create(connection)
    connection.exec_driver_sql("DROP TABLE hour")


def _earlier(id: str, hours: int) -> str:
    return f"{int(id[:14], 16) - hours * fleet.HOUR * 10**6:014x}{id[14:]}"
