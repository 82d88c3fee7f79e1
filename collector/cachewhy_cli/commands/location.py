"""The option that says where the database is."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cachewhy.settings.hash_key import state_folder
from cachewhy_cli.commands.options import fail

if TYPE_CHECKING:
    from cachewhy_collector.store.database import Database

Location = Annotated[
    str | None,
    typer.Option(
        envvar="CACHEWHY_DATABASE",
        help="A SQLite file or a postgresql:// URL. By default, a file in your state folder.",
    ),
]


def or_default(location: str | None) -> str:
    """No shell expands the ~ in `--database=~/calls.db`, or in a file of variables."""
    if location and location.startswith("~/"):
        return str(Path(location).expanduser())
    return location or str(state_folder() / "cachewhy.db")


def existing(location: str | None) -> str:
    """Opening a mistyped path would make an empty database there."""
    from cachewhy_collector.store.database import is_url

    if not is_url(found := or_default(location)) and not Path(found).exists():
        fail(f"There is no database at {found}: name yours with --database.")
    return found


@contextmanager
def opened(location: str | None) -> Iterator["Database"]:
    from cachewhy_collector.store.database import Database, Unavailable, UnusableDatabase

    try:
        with closing(Database(or_default(location))) as database:
            yield database
    except UnusableDatabase as error:
        fail(str(error))
    except Unavailable as error:
        fail(f"The database is unavailable ({error}): try again.")
