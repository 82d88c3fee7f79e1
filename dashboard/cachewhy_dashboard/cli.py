"""The commands. Each imports what it needs when it runs, so that all start quickly."""

import sys
from pathlib import Path
from typing import Annotated, NoReturn

import msgspec
import typer

from cachewhy.outline import Capture
from cachewhy_collector.diagnosis.rules import Rules

app = typer.Typer(
    help="Explains LLM prompt-cache misses.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

RulesFile = Annotated[
    Path | None,
    typer.Option("--rules", envvar="CACHEWHY_RULES", help="A TOML file of your own cache rules."),
]


@app.command()
def serve() -> None:
    """Collect spans and serve the dashboard."""


@app.command()
def analyze(
    files: Annotated[list[Path], typer.Argument(help="Recordings: JSON Lines, or gzipped.")],
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    capture: Annotated[Capture, typer.Option(help="How much text to look at.")] = Capture.TEXT,
    rules: RulesFile = None,
) -> None:
    """Explain the cache misses in recorded traffic."""
    from cachewhy_collector import analysis
    from cachewhy_collector.ingest.recording import UnusableInput

    try:
        report = analysis.analyze(files, capture, _rules(rules))
    except UnusableInput as error:
        _fail(str(error))
    sys.stdout.buffer.write(msgspec.json.encode(report) + b"\n")


def _rules(path: Path | None) -> Rules:
    try:
        return Rules(path.read_text(encoding="utf-8-sig") if path else "")
    except (OSError, ValueError) as error:
        _fail(f"Cannot use the cache rules in {path}: {getattr(error, 'strerror', None) or error}.")


def _fail(message: str) -> NoReturn:
    typer.echo(message, err=True)
    raise typer.Exit(2)
