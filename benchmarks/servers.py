"""Starts each collector as one process on SQLite, on loopback only, with its telemetry off."""

import os
import re
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import ClassVar, Self

import httpx2
import psutil

from benchmarks import peers
from benchmarks.commands import Command, cachewhy
from cachewhy_collector.store.database import Database
from cachewhy_collector.store.records.pending import Urgency
from testbed.collector import wait_until_diagnosed
from testbed.exports import Export
from testbed.ports import free_port

HOST = "127.0.0.1"
PATIENCE_SECONDS = 3600


class Server:
    HEALTH = "/healthz"
    HEADERS: ClassVar[dict[str, str]] = {}

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.database, self.port = folder, folder / "spans.db", free_port()
        self.url = f"http://{HOST}:{self.port}"
        # How many it should hold.
        self.calls = 0

    def command(self) -> Command:
        raise NotImplementedError

    def environment(self) -> dict[str, str]:
        return {}

    @contextmanager
    def running(self) -> Iterator[Self]:
        with (
            (self.folder / "log").open("w") as log,
            httpx2.Client(base_url=self.url, timeout=PATIENCE_SECONDS) as self.client,
        ):
            began, options = time.perf_counter(), {"stdout": log, "stderr": log, "cwd": self.folder}
            environment = os.environ | self.environment()
            self.process = psutil.Popen(self.command(), env=environment, **options)
            try:
                self._wait_until_healthy()
                self.start_seconds = time.perf_counter() - began
                self._require_loopback()
                yield self
            finally:
                self._stop()

    def send(self, exports: Iterable[Export]) -> None:
        for export in exports:
            headers = self.HEADERS | {"content-type": "application/x-protobuf"}
            if export.gzipped:
                headers["content-encoding"] = "gzip"
            while True:
                response = self.client.post("/v1/traces", content=export.body, headers=headers)
                if response.status_code not in (429, 503):
                    break
                time.sleep(0.1)
            response.raise_for_status()

    def wait_for(self, calls: int) -> None:
        """Until this many are stored in all. An answer of 200 may come before that."""
        deadline = time.monotonic() + 120
        while (stored := self._query("SELECT count(*) FROM spans")) < calls:
            if time.monotonic() > deadline:
                raise RuntimeError(f"{type(self).__name__} stored {stored} of {calls} spans.")
            time.sleep(0.02)

    def disk_bytes(self) -> int:
        return self._query("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")

    def memory_mib(self) -> float:
        return sum(process.memory_info().rss for process in self._processes()) / 2**20

    def cpu_seconds(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self._processes())

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024

    def _query(self, query: str) -> int:
        return self._column(query)[0]

    def _column(self, query: str) -> list:
        with closing(sqlite3.connect(f"file:{self.database}?mode=ro", uri=True, timeout=60)) as db:
            return [value for (value,) in db.execute(query)]

    def _processes(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def _wait_until_healthy(self) -> None:
        while self.process.poll() is None:
            with suppress(httpx2.TransportError):
                self.client.get(self.HEALTH).raise_for_status()
                return
            time.sleep(0.01)
        raise RuntimeError(f"The server did not start:\n{(self.folder / 'log').read_text()}")

    def _require_loopback(self) -> None:
        for process in self._processes():
            for connection in process.net_connections():
                if connection.laddr.ip.removeprefix("::ffff:") != HOST:
                    raise RuntimeError(f"{type(self).__name__} has a socket at {connection.laddr}.")

    def _stop(self) -> None:
        processes = self._processes() if self.process.poll() is None else []
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        for process in psutil.wait_procs(processes, timeout=10)[1]:
            process.kill()


class Cachewhy(Server):
    def __init__(self, folder: Path, postgres: str | None = None) -> None:
        super().__init__(folder)
        self._location = postgres or self.database

    def command(self) -> Command:
        ports = "--port", str(self.port), "--grpc-port", "0"
        return cachewhy("serve", *ports, "--database", self._location)

    def wait_for(self, calls: int) -> None:
        """Until all are diagnosed. `require` checks their number, outside the timing."""
        with closing(Database(self._location)) as database:
            wait_until_diagnosed(database, PATIENCE_SECONDS)

    def waiting(self) -> int:
        return self._query("SELECT count(*) FROM pending")

    def new_calls(self) -> set[str]:
        """The ids of those that have had no verdict yet."""
        return set(self._column(f"SELECT call_id FROM pending WHERE reason = {Urgency.ARRIVED:d}"))

    def judged_hours(self) -> int:
        """How many the alerts have been through, over all services."""
        return self._query("SELECT count(*) FROM evaluated")

    def require(self, calls: int) -> None:
        if (diagnosed := self.get("/api/overview", range="all")["totals"]["calls"]) != calls:
            raise RuntimeError(f"{calls} calls were sent, but the dashboard counts {diagnosed}.")

    def get(self, path: str, **parameters: str) -> dict:
        return self.client.get(path, params=parameters).raise_for_status().json()


class MLflow(Server):
    HEALTH = "/health"
    HEADERS: ClassVar = {"x-mlflow-experiment-id": "0"}

    def command(self) -> Command:
        address = "--host", HOST, "--port", str(self.port), "--workers", "1"
        store = "--backend-store-uri", f"sqlite:///{self.database}"
        return [peers.python("mlflow"), "-m", "mlflow", "server", *address, *store]

    def environment(self) -> dict[str, str]:
        return {
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "MLFLOW_MODEL_CATALOG_URI": "",
            # Its job runners are more processes, which tracing does not need.
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        }


class Phoenix(Server):
    # It has no setting for the gRPC address, and would listen on every interface.
    _LAUNCH = f"""
from grpc.aio._server import Server
add = Server.add_insecure_port
Server.add_insecure_port = lambda server, address: add(server, address.replace("[::]", "{HOST}"))
from phoenix.server.main import main
main()
"""

    def command(self) -> Command:
        return [peers.python("phoenix"), "-c", self._LAUNCH, "serve"]

    def environment(self) -> dict[str, str]:
        return {
            "PHOENIX_HOST": HOST,
            "PHOENIX_PORT": str(self.port),
            "PHOENIX_GRPC_PORT": str(free_port()),
            "PHOENIX_WORKING_DIR": str(self.folder),
            "PHOENIX_SQL_DATABASE_URL": f"sqlite:///{self.database}",
            "PHOENIX_TELEMETRY_ENABLED": "false",
            "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
            "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
        }
