"""SQLite: one file, and one writer at a time.

While the database is open its latest writes are in a log beside it. The last process to close it
takes it out of that mode, so a file that is whole by itself says so in its header.
"""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc

# Where the header tells whether the file goes with a log, and what it has there if not.
_MODE_OFFSET, _WITHOUT_LOG = 18, b"\1"
_ROOM_BYTES = 8 * 2**20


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
        self._opened = False

    @contextmanager
    def migrate(self) -> Iterator[Connection]:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self._path.exists():
            self._path.touch(mode=0o600)  # It may come to hold lines of prompts.
        _refuse_foreign_log(self._path.resolve())
        with self.write() as connection:
            yield connection
        self._opened = True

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

    def is_full(self, error: BaseException | None) -> bool:
        # A quota or a limit on file size shows as an error in writing.
        return getattr(error, "sqlite_errorname", "") in ("SQLITE_FULL", "SQLITE_IOERR_WRITE")

    def try_room(self) -> None:
        with self.write() as connection:
            # With so small a cache, the pages go to the disk at once.
            connection.exec_driver_sql("PRAGMA cache_size = 1")
            try:
                connection.exec_driver_sql(f"CREATE TABLE room AS SELECT zeroblob({_ROOM_BYTES})")
            finally:
                connection.invalidate()  # Undoes the table and the setting.
                connection.rollback()

    def close(self) -> None:
        with self._claiming:
            if self._claim is not None:
                self._claim.close()
                self._claim = None
        self._readers.dispose()
        self._writer.dispose()
        if self._opened:
            self._opened = False
            # The log stays for another process that has the file open, or if the disk is full.
            with suppress(sqlite3.Error), closing(sqlite3.connect(self._path, timeout=0)) as last:
                last.execute("PRAGMA journal_mode = DELETE")

    def _engine(self, **pooling: int) -> Engine:
        engine = create_engine(
            URL.create("sqlite", database=self.name),
            connect_args={"timeout": self._busy_seconds},
            hide_parameters=True,
            **pooling,
        )
        event.listen(engine, "connect", self._configure)
        return engine

    def _configure(self, connection: sqlite3.Connection, _: object) -> None:
        connection.isolation_level = None  # Transactions begin where we say, schema changes too.
        deadline = time.monotonic() + self._busy_seconds
        while True:
            try:
                connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                # Of two that change the mode at once, one is refused without waiting.
                if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                    raise
                time.sleep(0.02)


def back_up(source: Path, target: Path) -> None:
    """Copies one snapshot while a collector goes on writing. `target` appears whole or never."""
    _refuse_foreign_log(source.resolve())
    with (
        closing(sqlite3.connect(f"{source.resolve().as_uri()}?mode=ro", uri=True)) as connection,
        TemporaryDirectory(dir=target.parent) as folder,
    ):
        copy = Path(folder, target.name)
        copy.touch(mode=0o600)
        connection.execute("VACUUM INTO ?", [str(copy)])
        copy.replace(target)


class ForeignLog(OSError):
    """Its message says what to do."""


# Once in a process, since closing a file drops the locks that any connection has on it.
@cache
def _refuse_foreign_log(path: Path) -> None:
    """SQLite would apply the log of a crashed database to a backup that was copied over it."""
    log = Path(f"{path}-wal")
    with suppress(FileNotFoundError), path.open("rb") as file:
        if log.stat().st_size and file.read(100)[_MODE_OFFSET:].startswith(_WITHOUT_LOG):
            raise ForeignLog(
                f"{log} is the log of the database that this file replaced, and would corrupt it; "
                f"stop every collector, then delete that log and {path}-shm"
            )


def _configure_writer(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA cache_size = -32000")  # In KiB.
    # A page that many commits change is copied from the log to the database once.
    connection.execute("PRAGMA wal_autocheckpoint = 8000")
    # The log shrinks again after a long reader has made it grow.
    connection.execute(f"PRAGMA journal_size_limit = {64 * 2**20}")
