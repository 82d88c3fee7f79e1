"""The key under which the collectors of one database hash the prompts in other emitters' spans."""

import secrets

from sqlalchemy import Connection, select

from cachewhy_collector.store.engines.bulk import insert_new
from cachewhy_collector.store.tables import HASH_KEY


def kept(connection: Connection) -> bytes | None:
    secret: bytes | None = connection.scalar(select(HASH_KEY.c.secret))
    return secret


def made(connection: Connection) -> bytes:
    """Of collectors that race, the first one's key stands."""
    insert_new(connection, HASH_KEY, [{"id": 1, "secret": secrets.token_bytes()}])
    secret: bytes = connection.execute(select(HASH_KEY.c.secret)).scalar_one()
    return secret
