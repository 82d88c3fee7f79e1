"""What a call costs the application and the collector. Run `python -m benchmarks.speed`."""

import json
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median

import httpx2

import cachewhy
from benchmarks import workload
from cachewhy_collector.store.database import Database
from tests.support.collector import collector_process, wait_until_diagnosed
from tests.support.otlp_sink import OtlpSink

STRETCHES = 8
# For each size: how many conversations run at once, and for how many turns.
SHAPES = {"small": (1500, 2), "agent": (30, 50), "huge": (6, 80)}
Exchanges = list[tuple[bytes, bytes]]


def exchanges(size: str, *, drift: bool) -> Exchanges:
    conversations, turns = SHAPES[size]
    made = workload.requests(
        workload.SIZES[size], drift=drift, conversations=conversations, turns=turns
    )
    return [
        (json.dumps(request).encode(), json.dumps(workload.response(request, drift=drift)).encode())
        for request in made
    ]


def play(traffic: Exchanges) -> None:
    """Sends through an in-memory transport, and waits for the export now and then."""
    batch = min(100, 12_000_000 // len(traffic[-1][0]))
    responses = (httpx2.Response(200, content=response) for _, response in traffic)
    with httpx2.Client(transport=httpx2.MockTransport(lambda _: next(responses))) as client:
        for number, (request, _) in enumerate(traffic, 1):
            client.post(workload.URL, content=request)
            if number % batch == 0 or number == len(traffic):
                cachewhy.flush(60)


def added_seconds(traffic: Exchanges, endpoint: str) -> Iterator[float]:
    """Processor time that the SDK adds to a call, on all its threads, for each stretch of calls."""
    size = len(traffic) // STRETCHES
    stretches = [traffic[start : start + size] for start in range(0, size * STRETCHES, size)]
    cachewhy.instrument(service="speed", endpoint=endpoint)
    observed = [_timed(stretch) for stretch in stretches]
    cachewhy.uninstrument()
    # The first stretch pays for reading the application's code, and for every whole history.
    for stretch, seconds in zip(stretches[1:], observed[1:], strict=True):
        yield (seconds - _timed(stretch)) / size


def _timed(traffic: Exchanges) -> float:
    began = time.process_time()
    play(traffic)
    return time.process_time() - began


def exported(traffic: Exchanges) -> list[bytes]:
    with OtlpSink() as sink:
        cachewhy.instrument(service="speed", endpoint=sink.url)
        play(traffic)
        cachewhy.uninstrument()
        return [request.body for request in sink.requests]


def collect(payloads: list[bytes], folder: Path) -> tuple[float, int]:
    """Seconds until a new collector has stored and diagnosed them, and the bytes that it keeps."""
    path, headers = folder / "cachewhy.db", {"content-type": "application/x-protobuf"}
    with collector_process(path) as url, httpx2.Client(base_url=url, timeout=60) as client:
        client.get("/healthz")
        with closing(Database(path)) as database:
            empty, began = _size(database), time.perf_counter()
            for payload in payloads:
                client.post("/v1/traces", content=payload, headers=headers).raise_for_status()
            wait_until_diagnosed(database)
            return time.perf_counter() - began, _size(database) - empty


def _size(database: Database) -> int:
    with database.read() as connection:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(connection.exec_driver_sql(query).scalar_one())


def row(size: str, *, drift: bool) -> str:
    traffic = exchanges(size, drift=drift)
    calls, payloads = len(traffic), exported(traffic)
    with tempfile.TemporaryDirectory() as folder:
        seconds, kept = collect(payloads, Path(folder))
        with collector_process(Path(folder, "sink.db")) as url:
            added = median(added_seconds(traffic, url))
    sent = sum(map(len, payloads))
    figures = (f"{added * 1e6:,.0f} µs", f"{sent / calls:,.0f}", f"{calls / seconds:,.0f}")
    return f"| {size}{', drifting' * drift} | {' | '.join(figures)} | {kept / calls:,.0f} |"


if __name__ == "__main__":
    print("| Call | SDK, added CPU | Bytes sent | Collector, calls a second | Bytes stored |")
    print("|---|---|---|---|---|")
    for size in SHAPES:
        for drift in (False, True):
            print(row(size, drift=drift), flush=True)
