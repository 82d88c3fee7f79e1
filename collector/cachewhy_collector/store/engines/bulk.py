"""Writes many rows with one statement.

SQLAlchemy would send them one by one, which costs three times as much. With SQLite each row would
also give up the interpreter, and wait for a busy thread to give it back.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain
from operator import itemgetter
from typing import Any, TypeVar

from sqlalchemy import Connection, Table

Rows = Sequence[dict[str, Any]]
T = TypeVar("T")

_STATEMENT_ROWS, _LISTED_VALUES = 256, 1000
# How a dialect marks a parameter, and says that two values differ though one may be null.
_SPELLINGS = {"sqlite": ("?", "IS NOT"), "postgresql": ("%s", "IS DISTINCT FROM")}


def chunks(values: Sequence[T]) -> Iterator[Sequence[T]]:
    """As many at a time as a statement should list."""
    return (values[n : n + _LISTED_VALUES] for n in range(0, len(values), _LISTED_VALUES))


def insert_new(connection: Connection, table: Table, rows: Rows) -> None:
    """Passes over rows that are there already."""
    if rows:
        names = [column.name for column in table.c if column.name in rows[0]]
        insert(connection, table, names, _values(names, rows), "DO NOTHING")


def upsert(connection: Connection, table: Table, rows: Rows) -> None:
    """Replaces rows that are there already and differ. No two rows may have the same key."""
    upsert_values(connection, table, _values(table.c.keys(), rows))


def upsert_values(connection: Connection, table: Table, rows: list[tuple[Any, ...]]) -> None:
    """Each row has all the table's columns, in order."""
    insert(connection, table, table.c.keys(), rows, _replacing(table, connection.dialect.name))


def add_up(connection: Connection, table: Table, rows: Rows) -> None:
    """Adds to the rows that are there already. No two rows may have the same key."""
    key, others = _quoted(table)
    changes = ", ".join(f'{name} = "{table.name}".{name} + excluded.{name}' for name in others)
    names = table.c.keys()
    insert(connection, table, names, _values(names, rows), f"({key}) DO UPDATE SET {changes}")


def insert(
    connection: Connection,
    table: Table,
    names: Sequence[str],
    rows: list[tuple[Any, ...]],
    on_conflict: str,
) -> None:
    # Transactions that lock rows in the same order cannot deadlock.
    if key := [names.index(column.name) for column in table.primary_key if column.name in names]:
        rows.sort(key=itemgetter(*key))
    dialect, start = connection.dialect.name, 0
    columns = ", ".join([f'"{name}"' for name in names])
    marks = f"({', '.join([_SPELLINGS[dialect][0]] * len(names))})"
    while left := len(rows) - start:
        if dialect == "sqlite":  # It keeps each statement that it has compiled, so sizes are few.
            count = min(1 << left.bit_length() - 1, _STATEMENT_ROWS)
        else:  # Citus goes through a statement shard by shard, so only one keeps an order.
            count = min(left, 65_535 // len(names))
        values = ", ".join([marks] * count)
        connection.exec_driver_sql(
            f'INSERT INTO "{table.name}" ({columns}) VALUES {values} ON CONFLICT {on_conflict}',
            tuple(chain.from_iterable(rows[start : start + count])),
        )
        start += count


def _values(names: Sequence[str], rows: Rows) -> list[tuple[Any, ...]]:
    return [tuple(map(row.__getitem__, names)) for row in rows]


def _quoted(table: Table) -> tuple[str, list[str]]:
    """Its key, and its other columns."""
    key = ", ".join(f'"{c.name}"' for c in table.primary_key)
    return key, [f'"{c.name}"' for c in table.c if not c.primary_key]


@cache
def _replacing(table: Table, dialect: str) -> str:
    _, differs = _SPELLINGS[dialect]
    key, others = _quoted(table)
    changes = ", ".join(f"{name} = excluded.{name}" for name in others)
    changed = " OR ".join(f'"{table.name}".{name} {differs} excluded.{name}' for name in others)
    return f"({key}) DO UPDATE SET {changes} WHERE {changed}"
