"""`cachewhy analyze`."""

import sys
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from cachewhy.outline import Capture
from cachewhy_dashboard.cli.options import RulesFile, fail, load_rules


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
        report = analysis.analyze(files, capture, load_rules(rules))
    except UnusableInput as error:
        fail(str(error))
    sys.stdout.buffer.write(msgspec.json.encode(report) + b"\n")
