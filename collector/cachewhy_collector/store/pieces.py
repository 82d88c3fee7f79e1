"""What calls share is kept once, as a piece: bytes under a hash."""

from collections.abc import Collection

import msgspec
from sqlalchemy import Connection, bindparam, select

from cachewhy_collector.store.ids import key_of
from cachewhy_collector.store.tables import PIECE

Pieces = dict[int, bytes]

_PER_QUERY = 500
_SELECT = select(PIECE.c.hash, PIECE.c.body).where(
    PIECE.c.service == bindparam("service"), PIECE.c.hash.in_(bindparam("hashes", expanding=True))
)


def share(value: object, pieces: Pieces) -> int:
    body = msgspec.msgpack.encode(value)
    pieces[key := key_of(body)] = body
    return key


def load(connection: Connection, service: str, keys: Collection[int]) -> Pieces:
    wanted, found = list(keys), Pieces()
    for start in range(0, len(wanted), _PER_QUERY):
        values = {"service": service, "hashes": wanted[start : start + _PER_QUERY]}
        found.update(connection.execute(_SELECT, values).all())
    return found
