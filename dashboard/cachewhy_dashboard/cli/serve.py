"""`cachewhy serve`."""

from pathlib import Path
from typing import Annotated

import typer

from cachewhy.hash_key import state_folder
from cachewhy_dashboard.cli.options import Port, RulesFile, fail, load_rules


def serve(
    host: Annotated[
        str, typer.Option(envvar="CACHEWHY_HOST", help="The address to listen on.")
    ] = "127.0.0.1",
    port: Port = 4318,
    database: Annotated[
        Path | None,
        typer.Option(envvar="CACHEWHY_DATABASE", help="By default, one in your state folder."),
    ] = None,
    rules: RulesFile = None,
) -> None:
    """Collect spans and serve the dashboard."""
    from cachewhy_collector.alerts.settings import BadSetting, Settings
    from cachewhy_collector.store.database import Database, UnusableDatabase
    from cachewhy_dashboard import server
    from cachewhy_dashboard.access.policy import Policy, Unprotected
    from cachewhy_dashboard.app import create_app

    path, cache_rules = database or state_folder() / "cachewhy.db", load_rules(rules)
    try:
        listener = server.listen(host, port)
        alerts = Settings.from_environment().served_at(server.address(listener))
        policy = Policy.from_environment(listener.getsockname()[0], alerts.public_url)
        application = create_app(Database(path), cache_rules, alerts, policy)
    except (server.CannotListen, BadSetting, Unprotected, UnusableDatabase) as error:
        fail(str(error))
    typer.echo(f"Dashboard and OTLP endpoint: {server.address(listener)}\nDatabase: {path}")
    server.create(application).run([listener])
