"""Writes many rows with one statement.

SQLAlchemy would send them one by one, which costs three times as much. With SQLite each row would
also give up the interpreter, and wait for a busy thread to give it back.
"""

from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any, TypeVar

from sqlalchemy import Connection, Table

Rows = Sequence[dict[str, Any]]
T = TypeVar("T")

_STATEMENT_ROWS, _LISTED_VALUES = 250, 1000
# How a dialect marks a parameter, and says that two values differ though one may be null.
_SPELLINGS = {"sqlite": ("?", "IS NOT"), "postgresql": ("%s", "IS DISTINCT FROM")}


def chunks(values: Sequence[T]) -> Iterator[Sequence[T]]:
    """As many at a time as a statement should list."""
    return (values[n : n + _LISTED_VALUES] for n in range(0, len(values), _LISTED_VALUES))


def insert_new(connection: Connection, table: Table, rows: Rows) -> None:
    """Passes over rows that are there already."""
    _insert(connection, table, rows, "DO NOTHING")


def upsert(connection: Connection, table: Table, rows: Rows) -> None:
    """Replaces rows that are there already and differ. No two rows may have the same key."""
    _, differs = _SPELLINGS[connection.dialect.name]
    key = ", ".join(f'"{c.name}"' for c in table.primary_key)
    others = [f'"{c.name}"' for c in table.c if not c.primary_key]
    changes = ", ".join(f"{name} = excluded.{name}" for name in others)
    changed = " OR ".join(f'"{table.name}".{name} {differs} excluded.{name}' for name in others)
    _insert(connection, table, rows, f"({key}) DO UPDATE SET {changes} WHERE {changed}")


def add_up(connection: Connection, table: Table, rows: Rows) -> None:
    """Adds to the rows that are there already. No two rows may have the same key."""
    key = ", ".join(f'"{c.name}"' for c in table.primary_key)
    others = [f'"{c.name}"' for c in table.c if not c.primary_key]
    changes = ", ".join(f'{name} = "{table.name}".{name} + excluded.{name}' for name in others)
    _insert(connection, table, rows, f"({key}) DO UPDATE SET {changes}")


def _insert(connection: Connection, table: Table, rows: Rows, on_conflict: str) -> None:
    if not rows:
        return
    # Transactions that lock rows in the same order cannot deadlock.
    if key := [column.name for column in table.primary_key if column.name in rows[0]]:
        rows = sorted(rows, key=itemgetter(*key))
    mark, _ = _SPELLINGS[connection.dialect.name]
    columns = list(rows[0])
    names, marks = ", ".join(f'"{name}"' for name in columns), ", ".join(mark for _ in columns)
    # Citus goes through a statement's rows shard by shard, so only one statement keeps an order.
    most = _STATEMENT_ROWS if connection.dialect.name == "sqlite" else 65_535 // len(columns)
    for start in range(0, len(rows), most):
        some = rows[start : start + most]
        values = ", ".join([f"({marks})"] * len(some))
        connection.exec_driver_sql(
            f'INSERT INTO "{table.name}" ({names}) VALUES {values} ON CONFLICT {on_conflict}',
            tuple([row[name] for row in some for name in columns]),
        )
