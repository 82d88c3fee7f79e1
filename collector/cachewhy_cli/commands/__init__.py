"""The commands, one module each. They import the server when they run, so that all start fast."""

import os
from typing import Annotated

import typer

from cachewhy.settings import variables
from cachewhy_cli.commands import (
    analyze,
    backup,
    copy,
    delete_service,
    demo,
    findings,
    import_,
    mcp,
    proxy,
    run,
    serve,
    test_alert,
)
from cachewhy_cli.commands.options import fail

app = typer.Typer(
    help="Explains LLM prompt-cache misses.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Its boxes cut the names of variables short.
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"cachewhy {version('cachewhy')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    for variable in variables.unknown():
        # The default that would apply may delete old calls, or leave the dashboard open.
        if variable.meant:
            fail(str(variable))
        typer.echo(variable, err=True)
    for name in ("CACHEWHY_PORT", "CACHEWHY_GRPC_PORT", "CACHEWHY_PROXY_PORT"):
        if name in os.environ and variables.is_service_link(name):
            del os.environ[name]


app.command(context_settings=run.CONTEXT)(run.run)
app.command()(demo.demo)
app.command()(serve.serve)
app.command()(proxy.proxy)
app.command()(analyze.analyze)
app.command("import")(import_.import_)
app.command()(findings.findings)
app.command()(mcp.mcp)
app.command()(test_alert.test_alert)
app.command()(backup.backup)
app.command()(copy.copy)
app.command()(delete_service.delete_service)
