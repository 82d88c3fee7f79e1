"""Where a run's calls go besides the report. Each loads its libraries only if it is asked for."""

import signal
import socket
import threading
from contextlib import closing, suppress
from pathlib import Path

import typer

from cachewhy.settings import Settings
from cachewhy_collector import ports
from cachewhy_collector.diagnosis.diff.diffs import printable
from cachewhy_collector.diagnosis.rules import Rules


def listen(port: int) -> socket.socket:
    """Raises ValueError if it cannot."""
    try:
        return ports.listen("127.0.0.1", port)
    except ports.CannotListen as error:
        raise ValueError(str(error)) from error


def send(spool: Path, settings: Settings) -> bool:
    """Tells whether the collector took every call. The SDK has screened their text already."""
    from cachewhy_collector.ingest.names import Shown
    from cachewhy_collector.recordings import sender, traffic

    try:
        receipt = sender.send(
            traffic.read([spool], b"", Shown.TEXT), settings, None, lambda _: None
        )
    except sender.Undeliverable as error:
        typer.echo(printable(str(error)), err=True)
        return False
    if receipt.rejected:
        rejected = f"{settings.endpoint} rejected {receipt.rejected:,} calls: {receipt.reason}."
        typer.echo(printable(rejected), err=True)
    return not receipt.rejected


def show(spool: Path, listener: socket.socket, rules: Rules) -> None:
    """Serves the dashboard until it is interrupted."""
    from cachewhy_collector.alerts.settings import AlertSettings
    from cachewhy_collector.store.database import Database
    from cachewhy_dashboard import server
    from cachewhy_dashboard.app import create_app

    url = ports.address(listener)

    def fill() -> None:
        send(spool, Settings.read(endpoint=url, token=""))
        typer.echo(f"\nDashboard: {url}\nCtrl-C stops it and deletes the calls.", err=True)

    for ending in signal.Signals:
        if ending.name in ("SIGTERM", "SIGHUP"):
            signal.signal(ending, signal.default_int_handler)
    with suppress(KeyboardInterrupt), closing(Database(spool.with_suffix(".db"))) as database:
        # Not from the environment: a trial must alert nobody.
        application = create_app(database, rules, AlertSettings.model_construct().served_at(url))
        threading.Thread(target=fill, daemon=True).start()
        server.create(application).run([listener])
