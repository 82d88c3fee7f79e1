"""Opens the database, brings its schema up to date, and hands out transactions."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Condition
from typing import TYPE_CHECKING

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, exc

from cachewhy_collector.store.engines.sqlite import ForeignLog, Sqlite

if TYPE_CHECKING:
    from cachewhy_collector.store.engines.postgres import Postgres

_BUSY_SECONDS = 5
_ROOM_TRIAL_SECONDS = 1
# A lock, a lost connection, a full disk, a read-only standby, and no free connection.
_PASSING = (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError)


class UnusableDatabase(Exception):
    """Its message names the database and the cause."""


class Unavailable(Exception):
    """The database cannot serve now, and may later. The message is the reason."""


class Database:
    """`location` is a SQLite file or a PostgreSQL URL. `name` is safe to show."""

    def __init__(self, location: Path | str) -> None:
        self._backend = _backend(location)
        self.name = self._backend.name
        self._users, self._in_use, self._closed = 0, Condition(), False
        # When a write last found no room, unless there has been room since.
        self._full_at: float | None = None
        try:
            with _translated(), self._backend.migrate() as connection:
                command.upgrade(migrations(connection), "head")
        except ForeignLog as error:
            raise UnusableDatabase(f"Cannot open the database {self.name}: {error}.") from error
        except (OSError, Unavailable, exc.DBAPIError) as error:
            self.close()
            message = f"Cannot open the database {self.name}: {_reason(error)}; {_remedy(error)}."
            raise UnusableDatabase(message) from error
        except CommandError as error:
            self.close()
            advice = "upgrade, or choose another"
            message = f"The database {self.name} is from a newer cachewhy: {advice}."
            raise UnusableDatabase(message) from error

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One consistent snapshot."""
        with self._using(), self._backend.read() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Commits on leaving. With PostgreSQL, other transactions write at the same time."""
        with self._using(), self._backend.write() as connection:
            yield connection

    def claim(self, duty: str) -> bool:
        """Whether the duty is this collector's. The first to ask keeps it until it disconnects."""
        with self._using():
            return self._backend.claim(duty)

    def is_full(self) -> bool:
        """From a write that found no room, until a trial finds some.

        A write that succeeds proves nothing, since small ones still fit where an export does not.
        """
        if self._full_at and time.monotonic() - self._full_at > _ROOM_TRIAL_SECONDS:
            self._full_at = time.monotonic()
            with suppress(Unavailable), self._using():
                self._backend.try_room()
                self._full_at = None
        return self._full_at is not None

    def close(self) -> None:
        """Waits for the transactions under way, and lets no other begin."""
        with self._in_use:
            self._closed = True
            self._in_use.wait_for(lambda: not self._users, _BUSY_SECONDS)
        self._backend.close()

    @contextmanager
    def _using(self) -> Iterator[None]:
        with self._in_use:
            if self._closed:
                raise Unavailable("it is closed")
            self._users += 1
        try:
            with _translated():
                yield
        except Unavailable as error:
            if self._backend.is_full(getattr(error.__cause__, "orig", None)):
                self._full_at = time.monotonic()
            raise
        finally:
            with self._in_use:
                self._users -= 1
                self._in_use.notify_all()


def is_url(location: str) -> bool:
    """Generous, lest a mistyped URL become the name of a file, with the password in it."""
    return bool(re.search(r"://|^postgres.*:|password=", location))


def migrations(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "cachewhy_collector.store:migrations")
    return config


def _backend(location: Path | str) -> "Sqlite | Postgres":
    if isinstance(location, Path) or not is_url(location):
        return Sqlite(Path(location), _BUSY_SECONDS)
    from cachewhy_collector.store.engines.postgres import (
        Postgres,  # Its driver takes 50 ms and 15 MiB.
    )

    try:
        return Postgres(location, _BUSY_SECONDS)
    except (ValueError, exc.ArgumentError):
        raise UnusableDatabase(
            "The database must be a file or a URL like postgresql://user:password@host/name. "
            "Percent-encode special characters in the password."
        ) from None


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except _PASSING as error:
        raise Unavailable(_reason(error)) from error


def _remedy(error: Exception) -> str:
    if "permission denied for schema" in str(error):  # PostgreSQL's default since version 15.
        return "make this user the database's owner"
    missing = re.search(r'database ".*" does not exist', str(error))
    return "make it with createdb" if missing else "check --database or CACHEWHY_DATABASE"


def _reason(error: Exception) -> str:
    return str(getattr(error, "orig", error)).partition("\n")[0].rstrip(".")
