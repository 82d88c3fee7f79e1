"""Opens the database, brings its schema up to date, and hands out transactions."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Table, create_engine, event
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.exc import DBAPIError

_BUSY_SECONDS = 5


class UnusableDatabase(Exception):
    """Its message names the database and the cause."""


class Database:
    def __init__(self, path: Path) -> None:
        url = URL.create("sqlite", database=str(path))
        self._engine = create_engine(url, connect_args={"timeout": _BUSY_SECONDS})
        event.listen(self._engine, "connect", _configure)
        self._writing = Lock()
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self.write() as connection:
                command.upgrade(migrations(connection), "head")
        except (OSError, DBAPIError) as error:
            reason = getattr(error, "orig", error)
            raise UnusableDatabase(f"Cannot open the database {path}: {reason}.") from error
        except CommandError as error:
            message = f"The database {path} is from a newer cachewhy: upgrade, or choose another."
            raise UnusableDatabase(message) from error

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One consistent snapshot."""
        with self._engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Commits on leaving. SQLite has one writer, and threads queue better on a lock."""
        with self._writing, self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def close(self) -> None:
        self._engine.dispose()


def migrations(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "cachewhy_collector.store:migrations")
    return config


def insert_new(connection: Connection, table: Table, rows: Sequence[dict[str, Any]]) -> None:
    """Inserts in bulk, and passes over rows that are there already."""
    if rows:
        connection.execute(insert(table).on_conflict_do_nothing(), rows)


def upsert(connection: Connection, table: Table, rows: Sequence[dict[str, Any]]) -> None:
    """Inserts in bulk, and replaces rows that are there already."""
    if rows:
        statement = insert(table)
        values = {c.name: statement.excluded[c.name] for c in table.c if not c.primary_key}
        connection.execute(statement.on_conflict_do_update(table.primary_key, set_=values), rows)


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # Transactions begin where we say, schema changes included.
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")
