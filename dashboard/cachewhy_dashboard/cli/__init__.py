"""The commands, one module each. They import the server when they run, so that all start fast."""

import typer

from cachewhy_dashboard.cli import (
    analyze,
    backup,
    delete_service,
    demo,
    import_,
    proxy,
    serve,
    test_alert,
)

app = typer.Typer(
    help="Explains LLM prompt-cache misses.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(demo.demo)
app.command()(serve.serve)
app.command()(proxy.proxy)
app.command()(analyze.analyze)
app.command("import")(import_.import_)
app.command()(test_alert.test_alert)
app.command()(backup.backup)
app.command()(delete_service.delete_service)
