"""GET /healthz and /readyz, and the answer of any page while the database is away."""

import logging

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from sqlalchemy import select

from cachewhy_collector.store.database import Database, Unavailable
from cachewhy_collector.store.tables import SERVICE

log = logging.getLogger("cachewhy")


def install(app: FastAPI, database: Database) -> None:
    # On the event loop, so that it answers while every thread waits for the database.
    @app.get("/healthz", summary="The process answers", tags=["health"])
    async def alive() -> Response:
        return PlainTextResponse("ok")

    @app.get("/readyz", summary="The database answers, and has room", tags=["health"])
    def ready() -> Response:
        with database.read() as connection:
            connection.execute(select(SERVICE.c.service).limit(1))
        if database.is_full():
            return PlainTextResponse("The database's disk is full.", 503, {"retry-after": "1"})
        return PlainTextResponse("ok")

    @app.exception_handler(Unavailable)
    async def unavailable(_: Request, error: Unavailable) -> Response:
        log.warning("Cannot answer a request: %s.", error)
        return PlainTextResponse("The database is unavailable.", 503, {"retry-after": "1"})
