"""`cachewhy serve`."""

import signal
import sys
from contextlib import closing
from functools import partial
from typing import Annotated

import typer

from cachewhy_cli.commands.location import Location, or_default
from cachewhy_cli.commands.options import Port, RulesFile, fail, load_rules

_GRPC_PORT = 4317


def serve(
    host: Annotated[
        str, typer.Option(envvar="CACHEWHY_HOST", help="The address to listen on.")
    ] = "127.0.0.1",
    port: Port = 4318,
    grpc_port: Annotated[
        int | None,
        typer.Option(
            envvar="CACHEWHY_GRPC_PORT",
            min=0,
            max=65535,
            help=f"For OTLP over gRPC. By default {_GRPC_PORT}, or a free one with --port 0.",
        ),
    ] = None,
    no_grpc: Annotated[
        bool,
        typer.Option("--no-grpc", envvar="CACHEWHY_NO_GRPC", help="Take spans over HTTP only."),
    ] = False,
    database: Location = None,
    keep_calls_days: Annotated[
        int,
        typer.Option(
            envvar="CACHEWHY_KEEP_CALLS_DAYS", min=2, max=36_500, help="Counted from their arrival."
        ),
    ] = 30,
    keep_rollups_days: Annotated[
        int,
        typer.Option(
            envvar="CACHEWHY_KEEP_ROLLUPS_DAYS",
            min=2,
            max=36_500,
            help="For charts, findings and alerts. Never less than for calls.",
        ),
    ] = 400,
    rules: RulesFile = None,
    store_headings: Annotated[
        bool,
        typer.Option(
            "--store-headings",
            envvar="CACHEWHY_STORE_HEADINGS",
            help="Keep the headings of system prompts in other emitters' spans.",
        ),
    ] = False,
) -> None:
    """Collect spans and serve the dashboard."""
    from cachewhy_collector import ports
    from cachewhy_collector.alerts import in_force
    from cachewhy_collector.alerts.settings import AlertSettings, BadSetting
    from cachewhy_collector.jobs.retention import Retention
    from cachewhy_collector.store import services
    from cachewhy_collector.store.database import Database, UnusableDatabase
    from cachewhy_dashboard import server
    from cachewhy_dashboard.access.policy import Policy, Unprotected
    from cachewhy_dashboard.app import create_app

    cache_rules = load_rules(rules)
    if grpc_port is None:
        grpc_port = _GRPC_PORT if port else 0
    try:
        listener = ports.listen(host, port)
        bound = listener.getsockname()[0]
        alerts = AlertSettings.from_environment().served_at(ports.address(listener))
        policy = Policy.from_environment(bound, alerts.public_url)
        store = Database(or_default(database))
        grpc = None if no_grpc else partial(server.receiving_grpc, bound, grpc_port, _announce)
        application = create_app(
            store, cache_rules, alerts, policy, store_headings=store_headings, receiver=grpc
        )
    except (ports.CannotListen, BadSetting, Unprotected, UnusableDatabase) as error:
        fail(str(error))
    retention = Retention(store, keep_calls_days, keep_rollups_days)
    typer.echo(
        f"Dashboard and OTLP endpoint: {ports.address(listener)}\n"
        f"Database: {store.name}\nKeeping {retention}."
    )
    with store.read() as connection:
        typer.echo(in_force.summary(alerts, services.names(connection)))
    # The server raises the signal again once it has stopped, which would skip the closing.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with closing(store):
        retention.start()
        server.create(application).run([listener])


def _announce(url: str) -> None:
    typer.echo(f"OTLP over gRPC: {url}")
