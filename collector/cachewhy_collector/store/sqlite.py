"""SQLite: one file, and one writer at a time."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc


class Sqlite:
    def __init__(self, path: Path, busy_seconds: float) -> None:
        self.name = str(path)
        self._path, self._busy_seconds = path, busy_seconds
        self._readers = self._engine(max_overflow=-1)
        # A connection loses its cache of pages when another one writes.
        self._writer = self._engine(pool_size=1)
        event.listen(self._writer, "connect", _configure_writer)
        self._writing, self._claiming = Lock(), Lock()
        self._claim: sqlite3.Connection | None = None

    @contextmanager
    def migrate(self) -> Iterator[Connection]:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self._path.exists():
            self._path.touch(mode=0o600)  # It may come to hold lines of prompts.
        with self.write() as connection:
            yield connection

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._readers.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        # Threads queue better on a lock than in SQLite's busy handler, which polls.
        if not self._writing.acquire(timeout=self._busy_seconds):
            raise exc.TimeoutError("database is busy")
        try:
            with self._writer.begin() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection
        finally:
            self._writing.release()

    def claim(self, duty: str) -> bool:
        """All duties go together, to the process that holds a lock on a file beside ours."""
        with self._claiming:
            if self._claim is None:
                (path := Path(f"{self._path.resolve()}-lock")).touch(mode=0o600)
                lock = sqlite3.connect(path, timeout=0, check_same_thread=False)
                try:
                    lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
                    self._claim = lock
                except sqlite3.OperationalError:
                    lock.close()
            return self._claim is not None

    def close(self) -> None:
        with self._claiming:
            if self._claim is not None:
                self._claim.close()
                self._claim = None
        self._readers.dispose()
        self._writer.dispose()

    def _engine(self, **pooling: int) -> Engine:
        engine = create_engine(
            URL.create("sqlite", database=self.name),
            connect_args={"timeout": self._busy_seconds},
            hide_parameters=True,
            **pooling,
        )
        event.listen(engine, "connect", _configure)
        return engine


def back_up(source: Path, target: Path) -> None:
    """Copies one snapshot while a collector goes on writing. `target` appears whole or never."""
    with (
        closing(sqlite3.connect(f"{source.resolve().as_uri()}?mode=ro", uri=True)) as connection,
        TemporaryDirectory(dir=target.parent) as folder,
    ):
        copy = Path(folder, target.name)
        copy.touch(mode=0o600)
        connection.execute("VACUUM INTO ?", [str(copy)])
        copy.replace(target)


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # Transactions begin where we say, schema changes included.
    connection.execute("PRAGMA journal_mode = WAL")


def _configure_writer(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA cache_size = -32000")  # In KiB.
    # A page that many commits change is copied from the log to the database once.
    connection.execute("PRAGMA wal_autocheckpoint = 8000")
    # The log shrinks again after a long reader has made it grow.
    connection.execute(f"PRAGMA journal_size_limit = {64 * 2**20}")
