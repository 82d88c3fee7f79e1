"""`cachewhy import`."""

from functools import partial
from typing import Annotated

import typer

from cachewhy.settings import DEFAULT_ENDPOINT, Settings, hash_key
from cachewhy_cli.commands.options import Endpoint, Files, Token, fail
from cachewhy_collector.diagnosis.diff.diffs import printable

_MOST_SKIPPED = 20


def import_(
    files: Files,
    endpoint: Endpoint = DEFAULT_ENDPOINT,
    token: Token = "",
    service: Annotated[
        str | None, typer.Option(help="In place of the service that the records name.")
    ] = None,
    names: Annotated[
        bool, typer.Option("--names", help="Also send tool names and system prompts' headings.")
    ] = False,
) -> None:
    """Send recorded traffic to a collector, as hashes and counts."""
    from cachewhy_cli.reports.progress import Progress
    from cachewhy_collector.ingest.names import Shown
    from cachewhy_collector.recordings import sender, traffic
    from cachewhy_collector.recordings.files import UnusableInput
    from cachewhy_dashboard.figures import counted

    try:
        settings = Settings.read(endpoint=endpoint, token=token)
    except ValueError as error:
        fail(str(error))
    key, shown = hash_key.load(settings), Shown.HEADINGS if names else Shown.NOTHING
    try:
        with Progress() as progress:
            read = traffic.read(files, key, shown, partial(progress, "read"))
            sent = partial(progress, "sent", total=len(read.records))
            receipt = sender.send(read, settings, service, sent)
    except (UnusableInput, sender.Undeliverable) as error:
        fail(printable(str(error)))

    for skipped in read.skipped[:_MOST_SKIPPED]:
        typer.echo(printable(f"{skipped.file}, line {skipped.line}: {skipped.reason}."), err=True)
    left_out = f", and skipped {counted(len(read.skipped), 'record')}" if read.skipped else ""
    typer.echo(f"Sent {counted(receipt.accepted, 'call')} to {settings.endpoint}{left_out}.")
    if receipt.rejected:
        rejected = f"It rejected {counted(receipt.rejected, 'call')}, such as {receipt.reason}."
        typer.echo(printable(rejected), err=True)
        raise typer.Exit(1)
