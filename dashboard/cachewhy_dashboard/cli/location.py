"""The option that says where the database is."""

from typing import Annotated

import typer

from cachewhy.hash_key import state_folder

Location = Annotated[
    str | None,
    typer.Option(
        envvar="CACHEWHY_DATABASE",
        help="A SQLite file or a postgresql:// URL. By default, a file in your state folder.",
    ),
]


def or_default(location: str | None) -> str:
    return location or str(state_folder() / "cachewhy.db")
