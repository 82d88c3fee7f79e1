"""Fills a database with the example services' past week, over OTLP, and diagnoses it."""

import os
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

from fastapi import FastAPI

from cachewhy_collector import ports
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.ingest import over_http
from cachewhy_collector.ingest.intake import Intake
from cachewhy_collector.jobs.worker import Worker
from cachewhy_collector.store.database import Database
from cachewhy_dashboard import server


class AgentsFailed(Exception):
    """They have printed why."""


def fill(database: Database, rules: Rules) -> None:
    worker = Worker(database, rules)
    with _collector(database) as url, _agents(url) as agents:
        while agents.poll() is None:
            worker.step()
            time.sleep(0.05)
    if agents.returncode:
        raise AgentsFailed("The demo's agents stopped before the end of their week.")
    worker.settle()


@contextmanager
def _collector(database: Database) -> Iterator[str]:
    """Ingest alone, on a port of its own: no page or alert should judge half a week."""
    app = FastAPI()
    app.include_router(over_http.router(Intake(database)))
    listener, running = ports.listen("127.0.0.1", 0), server.create(app)
    url, thread = ports.address(listener), Thread(target=running.run, args=([listener],))
    thread.start()
    try:
        yield url
    finally:
        running.should_exit = True
        thread.join()


@contextmanager
def _agents(url: str) -> Iterator[subprocess.Popen[bytes]]:
    # PYTHONSAFEPATH would keep `acme` from being found in the working directory.
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("CACHEWHY_", "PYTHONSAFEPATH"))
    }
    with subprocess.Popen(
        [sys.executable, "-m", "acme"],
        cwd=Path(__file__).parent,
        env=inherited | {"CACHEWHY_ENDPOINT": url, "CACHEWHY_HASH_KEY": secrets.token_hex()},
        start_new_session=True,  # Ctrl-C is ours to handle.
    ) as process:
        try:
            yield process
        finally:
            process.kill()
