"""Wires the collector and the dashboard into one web application."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext

from fastapi import FastAPI

from cachewhy_collector.alerts.alerter import Alerter
from cachewhy_collector.alerts.settings import AlertSettings
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.ingest import over_http
from cachewhy_collector.ingest.intake import Intake
from cachewhy_collector.jobs.worker import Worker
from cachewhy_collector.monitoring import health, metrics
from cachewhy_collector.store.database import Database
from cachewhy_dashboard.access import login
from cachewhy_dashboard.access.gate import Gate
from cachewhy_dashboard.access.policy import Policy
from cachewhy_dashboard.access.sessions import Sessions
from cachewhy_dashboard.web import site

# Another way in for spans, which is open for as long as the application runs.
Receiver = Callable[[Intake, Policy], AbstractAsyncContextManager[None]]


def create_app(
    database: Database,
    rules: Rules,
    alerts: AlertSettings | None = None,
    policy: Policy | None = None,
    *,
    store_headings: bool = False,
    receiver: Receiver | None = None,
) -> FastAPI:
    policy = policy or Policy()
    alerter = Alerter(database, alerts)
    intake = Intake(database, store_headings=store_headings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        worker = Worker(database, rules)
        worker.start()
        alerter.start()
        async with receiver(intake, policy) if receiver else nullcontext():
            yield
        alerter.stop()
        worker.stop()

    # FastAPI's own documentation pages load scripts from other hosts.
    app = FastAPI(title="cachewhy", lifespan=lifespan, docs_url=None, redoc_url=None)
    app.state.alerter = alerter
    app.include_router(over_http.router(intake))
    app.include_router(metrics.router(database))
    sessions = Sessions(policy, database)
    app.include_router(login.router(policy, sessions))
    app.add_middleware(Gate, policy=policy, sessions=sessions)
    health.install(app, database)
    site.install(app, database, rules)
    return app
