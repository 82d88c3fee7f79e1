"""Runs the web application on a port, and the receiver of gRPC on another."""

import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import uvicorn
from fastapi import FastAPI

from cachewhy.host.notices import log
from cachewhy_collector.ingest.intake import Intake
from cachewhy_collector.ports import CannotListen, address, listen
from cachewhy_dashboard.access.policy import Policy
from cachewhy_dashboard.access.senders import Senders

# Longer than a commit waits for a locked database.
_GRACE_SECONDS = 10
_SWITCH_SECONDS = 0.0002


@asynccontextmanager
async def receiving_grpc(
    host: str, port: int, announce: Callable[[str], None], intake: Intake, policy: Policy
) -> AsyncIterator[None]:
    """Another collector often has the port, which is no reason to stop the rest."""
    try:
        # gRPC would not say why it cannot bind.
        with listen(host, port, "--grpc-port") as trial:
            url = address(trial)
        from cachewhy_collector.ingest import over_grpc  # Only its users pay for its 16 MiB.

        server = over_grpc.server(intake, Senders(policy).admit)
        server.add_insecure_port(url.removeprefix("http://"))
    except (CannotListen, RuntimeError) as error:
        log.warning("Spans are taken over HTTP only, and not over gRPC. %s", error)
        yield
        return
    await server.start()
    announce(url)
    yield
    await server.stop(_GRACE_SECONDS)


def create(app: FastAPI) -> uvicorn.Server:
    # A page gives up the interpreter's lock at every row that it reads. While a job computes, it
    # would wait 5 ms each time to get it back.
    sys.setswitchinterval(_SWITCH_SECONDS)
    return uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False))
