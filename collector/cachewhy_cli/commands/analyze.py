"""`cachewhy analyze`."""

from typing import Annotated

import typer

from cachewhy.model.outline import Capture
from cachewhy_cli.commands.options import Files
from cachewhy_cli.commands.reporting import Reporting, with_reporting


@with_reporting
def analyze(
    reporting: Reporting,
    files: Files,
    capture: Annotated[
        Capture, typer.Option(help="How much of a prompt the report may quote.")
    ] = Capture.TEXT,
) -> None:
    """Explain the cache misses in recorded traffic."""
    passed = reporting.write(reporting.analyzed(files, capture), reporting.earlier(capture))
    raise typer.Exit(0 if passed else 1)
