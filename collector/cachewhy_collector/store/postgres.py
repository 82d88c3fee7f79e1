"""PostgreSQL: shared by any number of collectors, and made to answer as SQLite does."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from threading import Lock
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.types.string import StrDumperUnknown
from sqlalchemy import URL, Connection, create_engine, event, make_url, text
from xxhash import xxh3_64_digest

_SCHEMES = ("postgresql", "postgres", "postgresql+psycopg")
# Either side notices within half a minute that the other's machine is gone.
_CLIENT = {"connect_timeout": "3", "keepalives_idle": "10", "tcp_user_timeout": "25000"}
_SESSION = """
    SET lock_timeout = {busy_ms};
    SET tcp_keepalives_idle = 10;
    SET tcp_keepalives_interval = 5;
    SET tcp_keepalives_count = 3;
    SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'
"""


class Postgres:
    def __init__(self, location: str, busy_seconds: float) -> None:
        url = make_url(location)
        # After a bare @ in the password, the rest of it would pass for the host's name.
        if url.drivername not in _SCHEMES or location.partition("?")[0].count("@") > 1:
            raise ValueError("not a PostgreSQL URL")
        shown = URL.create("postgresql", url.username, None, url.host, url.port, url.database)
        self.name = str(shown)
        self._busy_seconds = busy_seconds
        self._engine = create_engine(
            url.set(drivername="postgresql+psycopg", query={**_CLIENT, **url.query}),
            connect_args={"client_encoding": "utf8", "fallback_application_name": "cachewhy"},
            isolation_level="READ COMMITTED",
            pool_size=10,
            max_overflow=10,
            pool_timeout=busy_seconds,
            pool_pre_ping=True,
            hide_parameters=True,
        )
        event.listen(self._engine, "connect", self._configure)
        self._claiming = Lock()
        # Holds the advisory locks, which PostgreSQL frees when it ends.
        self._session: Connection | None = None

    @contextmanager
    def migrate(self) -> Iterator[Connection]:
        with self.write() as connection:
            connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
            connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), _lock("migrations"))
            yield connection

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._engine.connect() as connection:
            yield connection.execution_options(isolation_level="REPEATABLE READ")

    def write(self) -> AbstractContextManager[Connection]:
        return self._engine.begin()

    def claim(self, duty: str) -> bool:
        with self._claiming:
            if self._session is None or self._session.invalidated:
                self._release()
                session = self._engine.connect()
                self._session = session.execution_options(isolation_level="AUTOCOMMIT")
            return bool(
                self._session.scalar(text("SELECT pg_try_advisory_lock(:key)"), _lock(duty))
            )

    def close(self) -> None:
        with self._claiming:
            self._release()
        self._engine.dispose()

    def _release(self) -> None:
        if self._session is not None:
            self._session.invalidate()  # Back in the pool, it would keep its locks.
            self._session.close()
            self._session = None

    def _configure(self, connection: psycopg.Connection[Any], _: object) -> None:
        connection.execute(_SESSION.format(busy_ms=round(1000 * self._busy_seconds)).encode())
        connection.commit()
        connection.adapters.register_loader("numeric", _Number)
        connection.adapters.register_dumper(str, _Text)


class _Number(Loader):
    """A sum of integers is a `numeric`, which psycopg would make a Decimal."""

    def load(self, data: Buffer) -> int | float:
        digits = bytes(data)
        return float(digits) if b"." in digits else int(digits)


class _Text(StrDumperUnknown):
    """PostgreSQL refuses NUL in text, even in a search."""

    def dump(self, obj: str) -> Buffer | None:
        return super().dump(obj.replace("\0", "\N{REPLACEMENT CHARACTER}"))


def _lock(duty: str) -> dict[str, int]:
    return {"key": int.from_bytes(xxh3_64_digest(f"cachewhy {duty}".encode()), signed=True)}
