"""The dashboard's sessions that were ended, for as long as their cookies would be good."""

from sqlalchemy import Connection, delete, select

from cachewhy_collector.store.engines.bulk import insert_new
from cachewhy_collector.store.tables import LOGOUT


def add(connection: Connection, session: str, expires: int, now: float) -> None:
    connection.execute(delete(LOGOUT).where(LOGOUT.c.expires < int(now)))
    insert_new(connection, LOGOUT, [{"session": session, "expires": expires}])


def has(connection: Connection, session: str) -> bool:
    return connection.scalar(select(LOGOUT.c.session).filter_by(session=session)) is not None
