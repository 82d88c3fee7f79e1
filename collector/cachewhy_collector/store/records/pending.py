"""The calls that wait for a diagnosis, and the outlines that diagnosed calls wait for."""

import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, func, select

from cachewhy.model.call import Call
from cachewhy_collector.store.engines.bulk import insert_new
from cachewhy_collector.store.engines.listed import among
from cachewhy_collector.store.ids import key_of, second_of
from cachewhy_collector.store.tables import AWAITED, PENDING, PIECE, SERVICE

SHARDS = 32
_c = PENDING.c
_OWN = _c.service == bindparam("own")
_OLDEST = (
    select(_c.call_id, _c.reason, _c.mark)
    .where(_OWN, _c.reason >= bindparam("first"), _c.reason <= bindparam("last"))
    .where(among(_c.shard, "shards"))
    .order_by(_c.reason, _c.call_id)
    .limit(bindparam("most"))
)
_CLEAR = delete(PENDING).where(
    _OWN,
    _c.reason == bindparam("why"),
    among(_c.call_id, "ids"),
    _c.mark == bindparam("seen"),
)
_SERVICES = select(_c.service).distinct()
_same = PIECE.c.service == AWAITED.c.service, PIECE.c.hash == AWAITED.c.hash
# In one statement, or a piece that is committed between two would be missed.
_ARRIVED = (
    delete(AWAITED)
    .where(AWAITED.c.service == bindparam("own"), select(PIECE.c.hash).where(*_same).exists())
    .returning(AWAITED.c.call_id)
)


class Urgency(IntEnum):
    """The most urgent first."""

    ARRIVED = 0
    # It was amended or removed, or something that it depends on has changed.
    OUTDATED = 1
    # It has a verdict from before an upgrade, and no keys.
    UNFILED = 2


class PendingCall(NamedTuple):
    call_id: str
    reason: int
    mark: int


def mark_arrived(connection: Connection, calls: Iterable[Call]) -> None:
    _insert(connection, Urgency.ARRIVED, [(c.service, c.id, _shard(c)) for c in calls])


def mark_changed(connection: Connection, calls: Iterable[Call]) -> None:
    """With a mark of its own, which a diagnosis that is under way will not clear."""
    marked = [(call.service, call.id, _shard(call)) for call in calls]
    _insert(connection, Urgency.OUTDATED, marked, secrets.randbits(63))


def mark_outdated(connection: Connection, service: str, ids: Iterable[str]) -> None:
    marked = [(service, id, key_of(id.encode()) % SHARDS) for id in ids]
    _insert(connection, Urgency.OUTDATED, marked)


def mark_outlined(connection: Connection, service: str) -> None:
    """Marks the calls whose awaited pieces have come."""
    mark_outdated(connection, service, set(connection.scalars(_ARRIVED, {"own": service})))


def services(connection: Connection) -> list[str]:
    if not (names := connection.scalars(_SERVICES).all()):
        return []
    return sorted(connection.scalars(select(SERVICE.c.service).where(SERVICE.c.service.in_(names))))


def oldest(
    connection: Connection, service: str, shards: Collection[int], most: int
) -> list[PendingCall]:
    """New calls go first, and wait for only a few of the others."""

    def marks(first: Urgency, last: Urgency, most: int) -> list[PendingCall]:
        values = {"own": service, "first": first.value, "last": last.value, "most": most}
        return [
            PendingCall(*row) for row in connection.execute(_OLDEST, values | {"shards": [*shards]})
        ]

    new = marks(Urgency.ARRIVED, Urgency.ARRIVED, most)
    return new + marks(Urgency.OUTDATED, Urgency.UNFILED, most // 4 + 1 if new else most)


def backlog_second(connection: Connection, service: str) -> int | None:
    """Where the new calls without a verdict begin. A busy service always has a few late ones."""
    new = _c.service == service, _c.reason == Urgency.ARRIVED.value
    count = connection.execute(select(func.count()).where(*new)).scalar_one()
    ids = select(_c.call_id).where(*new).order_by(_c.call_id).offset(count // 20).limit(1)
    first = connection.scalar(ids)
    return second_of(first) if first else None


def clear(connection: Connection, service: str, done: Iterable[PendingCall]) -> None:
    groups = defaultdict(list)
    for id, reason, mark in done:
        groups[reason, mark].append(id)
    for (reason, mark), ids in groups.items():
        connection.execute(_CLEAR, {"own": service, "why": reason, "seen": mark, "ids": ids})


def _shard(call: Call) -> int:
    """By its first turn, so that a conversation stays with one collector."""
    prompt, head = call.prompt, call.prompt.head
    turn = len(prompt.kinds) - head - len(prompt.kinds[head:].lstrip("UM"))
    first = sum(prompt.hashes[head : head + turn])
    return (first or key_of(call.id.encode())) % SHARDS


def _insert(
    connection: Connection, reason: Urgency, marked: Sequence[tuple[str, str, int]], mark: int = 0
) -> None:
    rows = [
        {"service": service, "reason": reason.value, "call_id": id, "mark": mark, "shard": shard}
        for service, id, shard in marked
    ]
    insert_new(connection, PENDING, rows)
