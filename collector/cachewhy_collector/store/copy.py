"""Copies one database into another, of either kind."""

from sqlalchemy import Connection, Table, func, select
from sqlmodel import SQLModel

from cachewhy_collector.alerts import tables as _  # noqa: F401 (Declares the alerts' tables.)
from cachewhy_collector.store.database import Database
from cachewhy_collector.store.engines.bulk import insert_new
from cachewhy_collector.store.tables import CALL, SERVICE

_BATCH_ROWS = 2000


class NotEmpty(Exception):
    """The target has calls of its own, which a copy could not be merged with."""


def copy(source: Database, target: Database) -> int:
    """Copies one snapshot, whole or not at all, and returns how many calls it has."""
    with source.read() as reading, target.write() as writing:
        if writing.scalar(select(func.count()).select_from(SERVICE)):
            raise NotEmpty
        for table in SQLModel.metadata.sorted_tables:
            # A collector that only started there has already noted its channels.
            writing.execute(table.delete())
            _copy_table(table, reading, writing)
        return writing.scalar(select(func.count()).select_from(CALL)) or 0


def _copy_table(table: Table, reading: Connection, writing: Connection) -> None:
    rows = reading.execute(select(table).execution_options(yield_per=_BATCH_ROWS))
    for batch in rows.mappings().partitions():
        insert_new(writing, table, [dict(row) for row in batch])
