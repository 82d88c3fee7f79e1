"""What the proxy adds to the time to a streamed answer's first byte."""

import time
from contextlib import closing
from http.client import HTTPConnection
from itertools import islice
from pathlib import Path
from statistics import median, quantiles

import msgspec

from benchmarks import report, workload
from benchmarks.wires import Chat, Usage
from testbed.exports import Sink
from testbed.loopback import LoopbackServer
from testbed.proxy import proxy_process

CALLS, WARM_UP, AT_ONCE = 400, 30, 15
SIZES = {"small": workload.SMALL, "agent": workload.AGENT, "huge": workload.HUGE}
TARGET_SECONDS = {"agent": 0.003}


class Upstream(LoopbackServer):
    """Holds the rest of an answer back until its first chunk is timed, as a slow model would."""

    def __init__(self) -> None:
        super().__init__()
        self.chunks: list[bytes] = []

    def serve(self, request) -> None:
        first, *rest = self.chunks
        request.begin(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        request.chunk(first)
        self.released.wait()
        self.released.clear()
        request.chunk(b"".join(rest))
        request.chunk(b"")

    def first_byte_seconds(self, connection: HTTPConnection, body: bytes, usage: Usage) -> float:
        self.chunks = Chat.stream(usage)
        began = time.perf_counter()
        connection.request("POST", Chat.PATH, body)
        response = connection.getresponse()
        response.read(1)
        seconds = time.perf_counter() - began
        self.released.set()
        response.read()
        return seconds


def added_seconds(size: workload.Size, calls: int) -> list[float]:
    added = []
    with Upstream() as upstream, Sink() as sink:
        with proxy_process(upstream.url, sink.url) as proxy:
            urls = upstream.url, proxy.url
            direct, proxied = (HTTPConnection(url.removeprefix("http://")) for url in urls)
            with closing(direct), closing(proxied):
                for request, usage in islice(workload.calls(size, AT_ONCE, drift=True), calls):
                    body = msgspec.json.encode(request | {"stream": True})
                    without = upstream.first_byte_seconds(direct, body, usage)
                    added.append(upstream.first_byte_seconds(proxied, body, usage) - without)
        sink.take(calls)
    return added


def row(name: str, calls: int) -> tuple:
    added = added_seconds(SIZES[name], WARM_UP + calls)[WARM_UP:]
    figures = map(report.duration, (median(added), quantiles(added, n=20)[-1]))
    if target := TARGET_SECONDS.get(name):
        verdict = f"median under {report.duration(target)}", report.met(median(added) < target)
        return name, *figures, *verdict
    return name, *figures, "–", "–"


def run(scale: float, folder: Path) -> None:
    header = "Call, drifting", "Median", "95th percentile", "Target", "Met"
    rows = (row(name, max(40, round(CALLS * scale))) for name in SIZES)
    report.table("Proxy: added time to first byte", header, rows)
