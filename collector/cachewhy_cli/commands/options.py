"""What several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from cachewhy_collector.diagnosis.rules import Rules

Files = Annotated[
    list[Path],
    typer.Argument(help="Recordings, exports or session logs: files, folders, or - for stdin."),
]
Endpoint = Annotated[str, typer.Option(envvar="CACHEWHY_ENDPOINT", help="The collector's URL.")]
AdminToken = Annotated[
    str, typer.Option(envvar="CACHEWHY_ADMIN_TOKEN", help="The collector's token for viewing.")
]
Token = Annotated[
    str, typer.Option(envvar="CACHEWHY_TOKEN", help="The collector's token for sending spans.")
]
Fixes = Annotated[
    list[str] | None,
    typer.Option(
        help="A fix to apply to each request, as a finding gives it. Repeat it for more.",
        metavar="STRING",
        show_default="CACHEWHY_FIXES",
    ),
]
Port = Annotated[
    int, typer.Option(envvar="CACHEWHY_PORT", min=0, max=65535, help="0 picks a free one.")
]
RulesFile = Annotated[
    Path | None,
    typer.Option("--rules", envvar="CACHEWHY_RULES", help="A TOML file of your own cache rules."),
]


class Range(StrEnum):
    HOUR = "1h"
    DAY = "24h"
    WEEK = "7d"
    MONTH = "30d"
    ALL = "all"


def load_rules(path: Path | None) -> Rules:
    try:
        return Rules(path.read_text(encoding="utf-8-sig") if path else "")
    except OSError as error:
        fail(f"Cannot use the cache rules in {path}: {error.strerror}; check the path.")
    except ValueError as error:
        fail(f"Cannot use the cache rules in {path}: {error}.")


def fail(message: str) -> NoReturn:
    typer.echo(message, err=True)
    raise typer.Exit(2)
