"""The services that have data. A service's row orders ingest, diagnosis and deletion."""

import secrets
from collections.abc import Collection

from sqlalchemy import Connection, bindparam, func, select, update

from cachewhy_collector.store.engines.bulk import insert_new
from cachewhy_collector.store.tables import SERVICE

MAX_SERVICES = 1000
# One at a time, since Citus locks rows only within one shard.
_HOLD = (
    select(SERVICE.c.service)
    .where(SERVICE.c.service == bindparam("name"))
    .with_for_update(read=True, key_share=True)
)


def names(connection: Connection) -> list[str]:
    return sorted(connection.scalars(select(SERVICE.c.service)))


def enrol(connection: Connection, wanted: Collection[str]) -> set[str]:
    """Those that there is room for. None of them can be deleted until the transaction ends."""
    known = {name for name in sorted(wanted) if connection.scalar(_HOLD, {"name": name}) == name}
    if new := sorted(set(wanted) - known):
        room = MAX_SERVICES - connection.execute(select(func.count(SERVICE.c.service))).scalar_one()
        new = new[: max(room, 0)]
        insert_new(connection, SERVICE, [{"service": name, "turn": _new_token()} for name in new])
    return known.union(new)


def fencing_token(connection: Connection, service: str) -> int | None:
    token = select(SERVICE.c.turn).where(SERVICE.c.service == service)
    return connection.execute(token).scalar_one_or_none()


def hold(connection: Connection, service: str) -> int | None:
    """Its fencing token, if it is there. It then cannot be deleted until the transaction ends."""
    there = connection.scalar(_HOLD, {"name": service}) is not None
    return fencing_token(connection, service) if there else None


def is_same_service(earlier: int | None, later: int) -> bool:
    """Tokens count up from a random start, so this tells one that was deleted and came back."""
    return earlier is not None and 0 <= later - earlier < 2**32


def take_turn(connection: Connection, service: str) -> int | None:
    """Holds off other collectors' pages until the transaction ends, and lets ingest go on.

    Returns the new fencing token, or None if the service was deleted.
    """
    own = SERVICE.c.service == service
    old = connection.scalar(select(SERVICE.c.turn).where(own).with_for_update(key_share=True))
    if old is None:
        return None
    connection.execute(update(SERVICE).where(own).values(turn=old + 1))
    return int(old) + 1


def lock(connection: Connection, service: str) -> None:
    """Holds off the service's ingest and diagnosis until the transaction ends."""
    row = select(SERVICE.c.service).where(SERVICE.c.service == service)
    connection.execute(row.with_for_update())


def _new_token() -> int:
    # Random, because a count would repeat when a deleted service comes back.
    return secrets.randbits(63) - 2**32
