"""A real collector, in this process or in its own, and spans to send to it."""

import os
import re
import struct
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from fastapi import FastAPI
from fastapi.testclient import TestClient
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from sqlalchemy import func, select

from cachewhy.export.sent import SentOutlines
from cachewhy.fingerprint.fingerprinter import Fingerprinter
from cachewhy.model import span as codec
from cachewhy.model.outline import Capture
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.sums import DOLLAR_FIELDS
from cachewhy_collector.ingest import over_http
from cachewhy_collector.ingest.intake import Intake
from cachewhy_collector.jobs.worker import Worker
from cachewhy_collector.recordings import recording
from cachewhy_collector.store.database import Database
from cachewhy_collector.store.records import calls
from cachewhy_collector.store.sums import queries
from cachewhy_collector.store.sums.conversations import Whole
from cachewhy_collector.store.tables import (
    ASIDE,
    CALL,
    CONVERSATION,
    LOSS,
    PENDING,
    TRAFFIC,
    VERDICT,
)

_VALUE_FIELDS = {bool: "bool_value", int: "int_value", float: "double_value", str: "string_value"}


def spans_of(records, service="shop", capture=Capture.NAMES, key=b"test key", code=None, **fields):
    """The spans that one process would export for these records, each outline sent once."""
    fingerprinter, sent, spans = Fingerprinter(key, capture, code), SentOutlines(), []
    started, starts = 1_790_000_000, Counter()
    for record in (recording.parse(msgspec.json.encode(record)) for record in records):
        call, outlines = fingerprinter.call(record.exchange())
        call = msgspec.structs.replace(call, **fields)
        sent.note(unsent := sent.unsent(outlines))
        attributes = codec.resource(service, "", record.release) | codec.attributes(call, unsent)
        # A span needs a start, and only its start keeps it in its place.
        started = call.started or started + 1
        started += 1e-6 * starts[started]
        starts[call.started] += 1
        spans.append(span_of(attributes, started, call.duration_seconds or 0))
    return spans


def span_of(attributes, started, duration=1):
    span = Span(
        trace_id=os.urandom(16),
        span_id=os.urandom(8),
        start_time_unix_nano=round(started * 1e6) * 1000,
        end_time_unix_nano=round((started + duration) * 1e6) * 1000,
    )
    for key, value in attributes.items():
        span.attributes.add(key=key, value=_any_value(value))
    return span


def _any_value(value):
    if isinstance(value, tuple):
        return {"array_value": {"values": list(map(_any_value, value))}}
    return {_VALUE_FIELDS[type(value)]: value}


def export_request(spans):
    return ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": spans}]}])


def migrated(location):
    """Puts an empty database where a SQLite file is missing. That is quicker than migrating."""
    if isinstance(location, Path) and not location.exists():
        location.write_bytes(_empty_database())
    return location


@cache
def _empty_database():
    with TemporaryDirectory() as folder:
        Database(path := Path(folder, "empty.db")).close()
        return path.read_bytes()


class Collector:
    """Ingest and diagnosis on a real database. The worker runs only when `settle` is called."""

    def __init__(self, path):
        self.path = migrated(path)
        # Later than any invented call, none of which should seem to come from the future.
        self.now = 4e9
        self._open()

    def _open(self):
        self.database = Database(self.path)
        self.worker = Worker(self.database, Rules())
        app = FastAPI()
        app.include_router(over_http.router(Intake(self.database, lambda: self.now)))
        self.client = TestClient(app)

    def restart(self):
        self.database.close()
        self._open()

    def post(self, body, content_type="application/x-protobuf", **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers["content-type"] = content_type
        return self.client.post("/v1/traces", content=body, headers=headers)

    def send(self, spans):
        response = self.post(export_request(spans).SerializeToString())
        assert (response.status_code, response.content) == (200, b"")

    def settle(self):
        self.worker.settle()
        return self

    def calls(self, service="shop"):
        return stored_calls(self.database, service)

    def on_disk(self):
        """The bytes of all that lies beside a SQLite database, and its own."""
        return b"".join(path.read_bytes() for path in self.path.parent.iterdir())

    def findings(self):
        with self.database.read() as connection:
            return queries.findings_in(connection, queries.Scope(), Rules())


def stored_calls(database, service):
    with database.read() as connection:
        return calls.load(connection, service, calls.query(service).order_by(CALL.c.id))


def wait_until_diagnosed(database, seconds=60):
    deadline = time.monotonic() + seconds
    while (began := time.monotonic()) < deadline:
        with database.read() as connection:
            if not connection.scalar(select(func.count()).select_from(PENDING)):
                return
        # Asking every shard of a cluster is work, which should not show in a benchmark.
        time.sleep(min(max(0.05, 20 * (time.monotonic() - began)), 2))
    raise TimeoutError("The collector did not finish its diagnosis.")


def results(database):
    """All that the diagnosis derives, to compare with another database's."""
    with database.read() as connection:
        found = {
            table.name: connection.execute(select(table).order_by(*table.primary_key)).all()
            for table in (VERDICT, TRAFFIC, LOSS, ASIDE, CONVERSATION)
        }
    found["conversation"] = [
        row._asdict() | {"body": row.body and msgspec.msgpack.decode(row.body, type=Whole)}
        for row in found["conversation"]
    ]
    for name in ("traffic", "loss"):
        found[f"coarse {name}"] = [_rounded(row) for row in found[name] if row.grain > 1]
        found[name] = [row for row in found[name] if row.grain == 1]
    return found


def _rounded(row):
    """Databases add in different orders, which shows in a sum's last digit."""
    return row._asdict() | {
        n: struct.pack("f", v) for n, v in row._asdict().items() if n in DOLLAR_FIELDS
    }


@contextmanager
def served(location, *options, stderr=subprocess.PIPE):
    """Runs `cachewhy serve` on a free port, and yields the process and its URL."""
    command = [sys.executable, "-m", "cachewhy_cli", "serve", "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": stderr, "text": True}
    with subprocess.Popen([*command, "--database", location, *options], **pipes) as process:
        try:
            yield process, re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.terminate()


def grpc_url(process):
    """Waits until the process that `served` yielded takes gRPC."""
    return next(line.split()[-1] for line in process.stdout if line.startswith("OTLP over gRPC"))


@contextmanager
def collector_process(path, *options):
    """Yields only the URL, and leaves the log to the terminal."""
    with served(path, *options, stderr=None) as (_, url):
        yield url
