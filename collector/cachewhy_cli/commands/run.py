"""`cachewhy run`."""

import os
import secrets
import shutil
import sys
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, TYPE_CHECKING, Annotated, Any

import typer

from cachewhy.model.outline import Capture
from cachewhy.settings import Settings
from cachewhy_cli.commands.options import Fixes, Port, Token, fail
from cachewhy_cli.commands.reporting import Reporting, with_reporting
from cachewhy_collector.diagnosis.diff.diffs import printable

if TYPE_CHECKING:
    from cachewhy_cli.run.watch import Watch

# What follows the program's name is the program's.
CONTEXT = {"allow_interspersed_args": False}


@with_reporting
def run(
    reporting: Reporting,
    command: Annotated[list[str], typer.Argument(help="The program and its arguments, after --.")],
    fix: Fixes = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the report to this file.")
    ] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep the calls, as a recording.")
    ] = None,
    capture: Annotated[
        Capture | None,
        typer.Option(
            envvar="CACHEWHY_CAPTURE",
            help="How much of a prompt is kept. By default text, or names with --endpoint.",
        ),
    ] = None,
    service: Annotated[
        str, typer.Option(envvar="CACHEWHY_SERVICE", help="By default, the folder's name.")
    ] = "",
    proxy: Annotated[
        bool, typer.Option("--proxy", help="Watch Python through the proxy too.")
    ] = False,
    endpoint: Annotated[
        str, typer.Option(envvar="CACHEWHY_ENDPOINT", help="Also send the calls to this collector.")
    ] = "",
    token: Token = "",
    dashboard: Annotated[
        bool, typer.Option("--dashboard", help="Show the calls in the dashboard afterwards.")
    ] = False,
    port: Port = 4318,
) -> None:
    """Run a program unchanged, and explain its cache misses when it ends."""
    from cachewhy_cli.run import afterwards, process
    from cachewhy_cli.run.watch import Watch

    capture = capture or (Capture.NAMES if endpoint else Capture.TEXT)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="cachewhy-run-")))
        (spool := folder / "calls.jsonl").touch()
        given = {
            "spool": str(spool),
            "service": service or os.environ.get("OTEL_SERVICE_NAME") or Path.cwd().name or "app",
            "capture": capture,
            # A collector compares these calls with others, so they keep their usual key.
            **({"token": token} if endpoint else {"hash_key": secrets.token_hex()}),
        }
        # A mistake shows before the program has spent time and money.
        try:
            settings = Settings.read(None, fix or None, endpoint=endpoint, **given)
            listener = stack.enter_context(afterwards.listen(port)) if dashboard else None
        except ValueError as error:
            fail(str(error))
        earlier = reporting.earlier(capture)
        to = _opened(stack, output, "w") or _stream(reporting)
        saved = _opened(stack, save, "ab")

        # Behind the proxy, a program's own instrument() would count and fix each call again.
        given |= {"fixes": ";".join(map(str, settings.fixes)), "disabled": str(proxy)}
        variables = {f"CACHEWHY_{name.upper()}": value for name, value in given.items()}
        watch = Watch(folder, settings, variables, direct=not proxy)
        status = _run(watch, command)
        if saved and spool.stat().st_size:
            saved.truncate(0)  # Only now, since it may be the recording of --before.
            with spool.open("rb") as calls:
                shutil.copyfileobj(calls, saved)
        if not spool.stat().st_size:
            status = _explain_silence(watch, status, gated=reporting.has_gates)
        else:
            for gap in watch.gaps():
                typer.secho(printable(f"Some calls may be missing. {gap}"), err=True, fg="yellow")
            report = reporting.analyzed([spool], capture)
            for call in report.calls:
                call.file = str(save or "this run")
            passed = reporting.write(report, earlier, to)
            sent = not endpoint or afterwards.send(spool, settings)
            status = status or (0 if passed else 1) or (0 if sent else 2)
            if listener:
                afterwards.show(spool, listener, reporting.cache_rules)
    process.end_with(status)


def _opened(stack: ExitStack, path: Path | None, mode: str) -> IO[Any] | None:
    encoding = None if "b" in mode else "utf-8"
    try:
        return (
            stack.enter_context(path.open(mode, 1 if encoding else 0, encoding)) if path else None
        )
    except OSError as error:
        fail(f"Cannot write {path}: {error.strerror}; check the path.")


def _stream(reporting: Reporting) -> IO[Any]:
    """The program's output stays its own, unless the report is meant for a pipe."""
    return sys.stdout if reporting.as_json or reporting.as_markdown else sys.stderr


def _run(watch: "Watch", command: list[str]) -> int:
    try:
        return watch.run(command, _load_the_report)
    except OSError as error:
        typer.echo(printable(f"Cannot run {command[0]}: {error.strerror}."), err=True)
        raise typer.Exit(127 if isinstance(error, FileNotFoundError) else 126) from error


def _load_the_report() -> None:
    """While the program runs, so that nobody waits for it."""
    for module in ("cachewhy_cli.reports.contents", "cachewhy_cli.reports.terminal"):
        import_module(module)


def _explain_silence(watch: "Watch", status: int, *, gated: bool) -> int:
    failed = f", and the program failed with status {status}" * (status > 0)
    typer.echo(f"cachewhy saw no LLM call{failed}. If any were made, this may be why:", err=True)
    for reason in watch.reasons():
        typer.echo(printable(f"- {reason}"), err=True)
    if gated:
        typer.secho("Gate FAILED: there is no call to judge.", err=True, fg="red")
    return status or int(gated)
