"""`cachewhy demo`."""

import signal
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from cachewhy_cli.commands.options import Port, fail
from cachewhy_collector.diagnosis.rules import Rules

_INTRODUCTION = """\
Playing a week of four example services. The SDK and the collector are real.
The provider, the users and the clock are simulated, and nothing leaves this machine.
"""


def demo(port: Port = 4318) -> None:
    """Show the dashboard on a simulated week of traffic. Needs no key and no network."""
    # However the demo is ended, its database should go.
    for ending in signal.Signals:
        if ending.name in ("SIGINT", "SIGTERM", "SIGHUP"):
            signal.signal(ending, signal.default_int_handler)
    with suppress(KeyboardInterrupt), TemporaryDirectory(prefix="cachewhy-demo-") as folder:
        _run(port, Path(folder, "demo.db"))


def _run(port: int, path: Path) -> None:
    from cachewhy_cli.demo import week
    from cachewhy_collector import ports
    from cachewhy_collector.alerts.settings import AlertSettings
    from cachewhy_collector.store.database import Database
    from cachewhy_dashboard import server
    from cachewhy_dashboard.app import create_app

    with closing(Database(path)) as database:
        try:
            listener = ports.listen("127.0.0.1", port)
            typer.echo(_INTRODUCTION)
            week.fill(database, Rules())
        except (ports.CannotListen, week.AgentsFailed) as error:
            fail(str(error))
        url = ports.address(listener)
        # Not from the environment: a simulated alert must reach nobody's channels.
        application = create_app(database, Rules(), AlertSettings.model_construct().served_at(url))
        application.state.alerter.evaluate()
        typer.echo(f"\nDashboard: {url}\nCtrl-C stops it and deletes the simulated data.")
        server.create(application).run([listener])
