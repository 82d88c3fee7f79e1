"""PostgreSQL: shared by any number of collectors, and made to answer as SQLite does.

Nothing outlasts a transaction, since a pooler may give the next one another session.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.types.string import StrDumperUnknown
from sqlalchemy import URL, Connection, create_engine, event, make_url
from xxhash import xxh3_64_digest

from cachewhy_collector.store.engines import citus

_SCHEMES = ("postgresql", "postgres", "postgresql+psycopg")
# Either side notices within half a minute that the other's machine is gone.
_CLIENT = {"connect_timeout": "3", "keepalives_idle": "10", "tcp_user_timeout": "25000"}
# With Citus, a transaction has one connection to each worker, and so one snapshot of each. Citus
# repeats this whole text there, so nothing but settings may be sent with it.
_SETTINGS = """
    SET LOCAL tcp_keepalives_idle = 10;
    SET LOCAL tcp_keepalives_interval = 5;
    SET LOCAL tcp_keepalives_count = 3;
    SET LOCAL jit = off;
    SET LOCAL citus.max_adaptive_executor_pool_size = 1;
    SET LOCAL citus.propagate_set_commands = 'local';
    SET LOCAL lock_timeout = {busy_ms}
"""
_DURABLE = """
    SELECT set_config('synchronous_commit', 'on', true)
    WHERE current_setting('synchronous_commit') = 'off'
"""
_DISK_FULL = "53100"
# About 8 MiB.
_ROOM = "CREATE TABLE room AS SELECT repeat('.', 1000) FROM generate_series(1, 7000)"


class Postgres:
    def __init__(self, location: str, busy_seconds: float) -> None:
        url = make_url(location)
        # After a bare @ in the password, the rest of it would pass for the host's name.
        if url.drivername not in _SCHEMES or location.partition("?")[0].count("@") > 1:
            raise ValueError("not a PostgreSQL URL")
        shown = URL.create("postgresql", url.username, None, url.host, url.port, url.database)
        self.name = str(shown)
        self._settings = _SETTINGS.format(busy_ms=round(1000 * busy_seconds))
        self._engine = create_engine(
            url.set(drivername="postgresql+psycopg", query={**_CLIENT, **url.query}),
            connect_args={
                "client_encoding": "utf8",
                "fallback_application_name": "cachewhy",
                "prepare_threshold": None,
            },
            isolation_level="READ COMMITTED",
            pool_size=10,
            max_overflow=10,
            pool_timeout=busy_seconds,
            pool_pre_ping=True,
            hide_parameters=True,
        )
        event.listen(self._engine, "connect", _configure)
        self._has_citus = False
        self._claiming = Lock()
        # Its transaction holds the advisory locks. It writes nothing and keeps no snapshot.
        self._session: Connection | None = None

    @contextmanager
    def migrate(self) -> Iterator[Connection]:
        with self.write() as connection:
            connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_lock('migrations')})")
            yield connection
            if has_citus := citus.is_installed(connection):
                citus.distribute(connection)
        self._has_citus = has_citus

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._engine.connect() as connection:
            connection.execution_options(isolation_level="REPEATABLE READ")
            connection.exec_driver_sql(self._settings)
            if self._has_citus:
                connection.exec_driver_sql(citus.SNAPSHOT)
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        with self._engine.begin() as connection:
            connection.exec_driver_sql(self._settings)
            connection.exec_driver_sql(_DURABLE)
            yield connection
            if self._has_citus:
                connection.exec_driver_sql(citus.BEFORE_COMMIT)

    def claim(self, duty: str) -> bool:
        # With a parameter, the statement would keep its snapshot, and so hold up vacuuming.
        attempt = f"SELECT pg_try_advisory_xact_lock({_lock(duty)})"
        with self._claiming:
            try:
                if self._session is None:
                    self._session = self._engine.connect()
                    patient = "SET LOCAL idle_in_transaction_session_timeout = 0"
                    self._session.exec_driver_sql(f"{self._settings}; {patient}")
                return bool(self._session.exec_driver_sql(attempt).scalar())
            except Exception:
                self._release()
                raise

    def is_full(self, error: BaseException | None) -> bool:
        return getattr(error, "sqlstate", None) == _DISK_FULL

    def try_room(self) -> None:
        with self._engine.connect() as connection:  # It is never committed.
            connection.exec_driver_sql(self._settings)
            connection.exec_driver_sql(_ROOM)
            if self._has_citus:
                connection.exec_driver_sql("SELECT create_reference_table('room')")

    def close(self) -> None:
        with self._claiming:
            self._release()
        self._engine.dispose()

    def _release(self) -> None:
        if self._session is not None:
            self._session.invalidate()  # A rollback would fail if the server is gone.
            self._session.close()
            self._session = None


def _configure(connection: psycopg.Connection[Any], _: object) -> None:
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


def _lock(duty: str) -> int:
    return int.from_bytes(xxh3_64_digest(f"cachewhy {duty}".encode()), signed=True)
