"""`cachewhy proxy`."""

from pathlib import Path
from typing import Annotated

import typer

from cachewhy.export.worker import Worker
from cachewhy.model.outline import Capture
from cachewhy.settings import DEFAULT_ENDPOINT, Settings, hash_key
from cachewhy_cli.commands.options import Fixes, fail


def proxy(
    upstream: Annotated[
        str, typer.Option(envvar="CACHEWHY_UPSTREAM", help="The provider's URL.", metavar="URL")
    ],
    code: Annotated[
        list[Path] | None,
        typer.Option(
            exists=True,
            file_okay=False,
            help="The application's source folder. Headings found in it are named and located.",
        ),
    ] = None,
    service: Annotated[
        str, typer.Option(envvar="CACHEWHY_SERVICE", help="For requests that name none.")
    ] = "proxy",
    capture: Annotated[
        Capture, typer.Option(envvar="CACHEWHY_CAPTURE", help="How much of a prompt may leave.")
    ] = Capture.NAMES,
    endpoint: Annotated[
        str, typer.Option(envvar="CACHEWHY_ENDPOINT", help="The collector's URL.")
    ] = DEFAULT_ENDPOINT,
    fix: Fixes = None,
    host: Annotated[
        str, typer.Option(envvar="CACHEWHY_PROXY_HOST", help="The address to listen on.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(envvar="CACHEWHY_PROXY_PORT", min=0, max=65535, help="0 picks one.")
    ] = 4319,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(help="A name other than localhost by which clients reach the proxy."),
    ] = None,
) -> None:
    """Observe an application in any language, which uses this proxy as its base URL."""
    import uvicorn

    from cachewhy_collector import ports
    from cachewhy_collector.proxy.app import Proxy
    from cachewhy_collector.proxy.code import FolderIndex
    from cachewhy_collector.proxy.rules import upstream_url
    from cachewhy_collector.proxy.server import config

    try:
        url = upstream_url(upstream)
        settings = Settings.read(
            fixes=fix or None, service=service, capture=capture, endpoint=endpoint
        )
        listener = ports.listen(host, port)
    except (ValueError, ports.CannotListen) as error:
        fail(str(error))
    index = FolderIndex(code or ())
    app = Proxy(url, Worker(settings, hash_key.load(settings), index), allow_host or ())
    typer.echo(f"Proxy: {ports.address(listener)}\nUpstream: {url}")
    typer.echo(f"Collector: {settings.endpoint}")
    for listed in settings.fixes:
        typer.echo(f"Fix: {listed}")
    if code:
        typer.echo(f"Source files and templates read: {index.files}")
    elif capture is Capture.NAMES:
        typer.echo("Headings stay unnamed. To name them, add --code with the application's folder.")
    uvicorn.Server(config(app)).run([listener])
