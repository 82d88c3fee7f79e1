"""How the proxy is served."""

from typing import Literal

import uvicorn
from starlette.types import ASGIApp

# Longer than clients keep an idle connection, so that it is never closed under a new request.
_KEEP_ALIVE_SECONDS = 620
_SHUTDOWN_SECONDS = 5


def config(app: ASGIApp, lifespan: Literal["auto", "off"] = "auto") -> uvicorn.Config:
    return uvicorn.Config(
        app,
        lifespan=lifespan,
        log_level="warning",
        access_log=False,
        server_header=False,
        date_header=False,
        proxy_headers=False,
        ws="none",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
