"""Rollups are kept at four resolutions, so that a year is as quick to read as an hour."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Integer,
    Table,
    bindparam,
    case,
    delete,
    func,
    insert,
    literal_column,
    select,
)

from cachewhy_collector.store.days import DAY_MINUTES
from cachewhy_collector.store.tables import LOSS, TRAFFIC

# In minutes. Each divides the next.
RESOLUTIONS = (1, 15, 60, DAY_MINUTES)
_LEAST = ("first_minute", "first_seen")
_GREATEST = ("cause", "estimated", "last_seen", "latest")


def cover(first: int, last: int, step_minutes: int) -> Iterator[tuple[int, int, int]]:
    """Resolutions, each with a range of minutes, that hold this range once and straddle no step."""
    start, stop = first, last + 1
    usable = [minutes for minutes in RESOLUTIONS if step_minutes % minutes == 0]
    minutes = 1
    for coarser in usable[1:]:
        inner_start, inner_stop = -(-start // coarser) * coarser, stop // coarser * coarser
        if inner_start >= inner_stop:
            break
        edges = (start, inner_start), (inner_stop, stop)
        yield from ((minutes, a, b - 1) for a, b in edges if a < b)
        minutes, start, stop = coarser, inner_start, inner_stop
    yield minutes, start, stop - 1


def merged(rollup: Table, name: str) -> ColumnElement[Any]:
    """What a column of several rows comes to."""
    column = rollup.c[name]
    if name == "detail":
        return case((func.min(column) == func.max(column), func.min(column)), else_="").label(name)
    merge = func.min if name in _LEAST else func.max if name in _GREATEST else func.sum
    return merge(column).label(name)


def refresh(
    connection: Connection,
    service: str,
    first: int,
    last: int,
    rollups: Sequence[Table] = (TRAFFIC, LOSS),
) -> None:
    """Makes the coarser rows over these minutes again, each from the next finer ones."""
    for finer, minutes in pairwise(RESOLUTIONS):
        start, end = first // minutes * minutes, last // minutes * minutes + minutes - 1
        for statement in (each for rollup in rollups for each in _remake(rollup, finer, minutes)):
            connection.execute(statement, {"own": service, "start": start, "end": end})


@cache
def _remake(rollup: Table, finer: int, minutes: int) -> tuple[Executable, Executable]:
    c, size = rollup.c, literal_column(str(minutes), Integer)
    within = c.service == bindparam("own"), c.minute.between(bindparam("start"), bindparam("end"))
    start = c.minute // size * size
    group = [column for column in rollup.primary_key if column.name not in ("grain", "minute")]
    values = [merged(rollup, column.name) for column in c if not column.primary_key]
    rows = select(size, start, *group, *values).where(*within, c.grain == finer)
    names = ["grain", "minute", *(column.name for column in (*group, *values))]
    return (
        delete(rollup).where(*within, c.grain == minutes),
        insert(rollup).from_select(names, rows.group_by(start, *group)),
    )
