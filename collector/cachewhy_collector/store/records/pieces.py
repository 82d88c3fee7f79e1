"""What calls share is kept once, as a piece: bytes under a hash."""

from collections.abc import Collection, Mapping

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, bindparam, select

from cachewhy_collector.store.engines import bulk
from cachewhy_collector.store.engines.listed import among
from cachewhy_collector.store.ids import key_of
from cachewhy_collector.store.tables import PIECE

Pieces = dict[int, bytes]

_c = PIECE.c
_SELECT = select(_c.hash, _c.body).where(_c.service == bindparam("own"), among(_c.hash, "hashes"))
_RENEWED = """(service, hash) DO UPDATE
    SET body = excluded.body, used = excluded.used, brief = piece.brief AND excluded.brief
    WHERE piece.body != excluded.body OR piece.used != excluded.used OR piece.brief > excluded.brief
"""


class Arrived(Struct):
    """One service's new pieces. The `brief` ones serve only the diagnosis."""

    lasting: Pieces = {}
    brief: Pieces = {}


def save(connection: Connection, arrived: Mapping[str, Arrived], today: int) -> None:
    rows = [
        (service, key, body, today, key not in own.lasting)
        for service, own in arrived.items()
        for key, body in (own.brief | own.lasting).items()
    ]
    bulk.insert(connection, PIECE, _c.keys(), rows, _RENEWED)


def share(value: object, pieces: Pieces) -> int:
    body = msgspec.msgpack.encode(value)
    pieces[key := key_of(body)] = body
    return key


def load(connection: Connection, service: str, keys: Collection[int]) -> Pieces:
    if not keys:
        return {}
    return dict(connection.execute(_SELECT, {"own": service, "hashes": keys}).all())
