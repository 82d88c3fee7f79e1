"""The commands, one module each. They import the server when they run, so that all start fast."""

import typer

from cachewhy_dashboard.cli import analyze, demo, serve, test_alert

app = typer.Typer(
    help="Explains LLM prompt-cache misses.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(demo.demo)
app.command()(serve.serve)
app.command()(analyze.analyze)
app.command()(test_alert.test_alert)
