"""Opens the database, brings its schema up to date, and hands out transactions."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, exc

from cachewhy_collector.store.sqlite import Sqlite

if TYPE_CHECKING:
    from cachewhy_collector.store.postgres import Postgres

_BUSY_SECONDS = 5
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
        try:
            with _translated(), self._backend.migrate() as connection:
                command.upgrade(migrations(connection), "head")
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
        with _translated(), self._backend.read() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Commits on leaving. With PostgreSQL, other transactions write at the same time."""
        with _translated(), self._backend.write() as connection:
            yield connection

    def claim(self, duty: str) -> bool:
        """Whether the duty is this collector's. The first to ask keeps it until it disconnects."""
        with _translated():
            return self._backend.claim(duty)

    def close(self) -> None:
        self._backend.close()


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
    from cachewhy_collector.store.postgres import Postgres  # Its driver takes 50 ms and 15 MiB.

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
