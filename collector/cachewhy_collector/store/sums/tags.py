"""Sums calls by the tags that the application gave them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from sqlalchemy import Connection, bindparam, delete, select

from cachewhy_collector.diagnosis.sums import Sums
from cachewhy_collector.store.days import DAY_MINUTES
from cachewhy_collector.store.engines.bulk import add_up
from cachewhy_collector.store.sums.resolutions import RESOLUTIONS
from cachewhy_collector.store.tables import TAG

# For each service and day. Whatever comes after them is summed as `OTHER`.
MAX_TAGS, MAX_VALUES = 16, 500
OTHER = "(other)"

_c = TAG.c
_NAMES = [column.name for column in TAG.primary_key] + list(Sums.__struct_fields__)
_OF_DAY = (
    select(_c.tag, _c.value)
    .where(_c.service == bindparam("own"), _c.grain == DAY_MINUTES, _c.minute == bindparam("start"))
    .distinct()
)

# By minute, origin, tag and value: amounts in the order of the fields of `Sums`.
Changes = Mapping[tuple[Any, ...], list[Iterable[float]]]


def add(connection: Connection, service: str, changes: Changes) -> None:
    """Tags have many rows, so each resolution takes the change, and none is made anew."""
    days: dict[int, dict[str, set[str]]] = {}
    amounts = defaultdict[tuple[Any, ...], list[Iterable[float]]](list)
    for (minute, *origin, tag, value), own in changes.items():
        if (start := minute // DAY_MINUTES * DAY_MINUTES) not in days:
            days[start] = _known(connection, service, start)
        kept, total = _admitted(days[start], tag, value), _total(own)
        for grain in RESOLUTIONS:
            amounts[service, grain, minute // grain * grain, *origin, *kept].append(total)
    rows = [dict(zip(_NAMES, (*key, *_total(own)), strict=True)) for key, own in amounts.items()]
    add_up(connection, TAG, rows)
    for grain, minute in {(row["grain"], row["minute"]) for row in rows if row["calls"] <= 0}:
        emptied = delete(TAG).filter_by(service=service, grain=grain, minute=minute)
        connection.execute(emptied.where(_c.calls <= 0))


def _total(amounts: list[Iterable[float]]) -> list[Any]:
    return list(map(sum, zip(*amounts, strict=True)))


def _known(connection: Connection, service: str, start: int) -> dict[str, set[str]]:
    known: dict[str, set[str]] = {}
    for tag, value in connection.execute(_OF_DAY, {"own": service, "start": start}):
        known.setdefault(tag, set()).add(value)
    return known


def _admitted(known: dict[str, set[str]], tag: str, value: str) -> tuple[str, str]:
    if tag not in known and len(known) >= MAX_TAGS:
        return OTHER, OTHER
    values = known.setdefault(tag, set())
    if len(values) < MAX_VALUES:
        values.add(value)
    return tag, value if value in values else OTHER
