"""`cachewhy backup`."""

import sqlite3
from pathlib import Path
from typing import Annotated

import typer

from cachewhy_cli.commands.location import Location, existing
from cachewhy_cli.commands.options import fail


def backup(
    target: Annotated[Path, typer.Argument(help="The file to make.")], database: Location = None
) -> None:
    """Copy a SQLite database, while the collector runs if you like."""
    from cachewhy_collector.store.database import is_url
    from cachewhy_collector.store.engines.sqlite import back_up

    if is_url(source := existing(database)):
        fail("This command copies SQLite files. Use pg_dump for PostgreSQL.")
    if target.exists():
        fail(f"{target} exists: choose a new name.")
    try:
        back_up(Path(source), target)
    except (OSError, sqlite3.Error) as error:
        reason = getattr(error, "strerror", None) or error
        fail(f"Cannot copy {source} to {target}: {reason}; check both paths.")
    typer.echo(f"Copied {source} to {target}.")
