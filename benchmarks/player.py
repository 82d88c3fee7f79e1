"""Plays calls through the SDK in this process, with no vendor's client in the way."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import httpx2
import msgspec

import cachewhy
from benchmarks.application import Provider
from benchmarks.wires import Chat, Wire
from benchmarks.workload import Call
from testbed.exports import Export, Sink

# Half of what the SDK queues before it drops calls. In between it batches as it likes.
FLUSH_CALLS, FLUSH_BYTES = 2048, 32 * 2**20


@contextmanager
def instrumented(service: str = "benchmark") -> Iterator[Sink]:
    with Sink() as sink:
        cachewhy.instrument(service=service, endpoint=sink.url)
        try:
            yield sink
        finally:
            cachewhy.uninstrument()


def play(calls: Iterable[Call], wire: Wire = Chat, *, seen: bool = True) -> int:
    """Returns their number, once they are exported. Unless `seen`, they go to no model's URL."""
    url = "http://127.0.0.1" + (wire.PATH if seen else "/elsewhere")
    provider, made, queued_bytes = Provider(), 0, 0
    with httpx2.Client(transport=provider) as client:
        for made, (request, usage) in enumerate(calls, 1):
            provider.chunks = [msgspec.json.encode(wire.response(usage))]
            body = msgspec.json.encode(request)
            client.post(url, content=body)
            queued_bytes += len(body)
            if made % FLUSH_CALLS == 0 or queued_bytes > FLUSH_BYTES:
                cachewhy.flush(60)
                queued_bytes = 0
    cachewhy.flush(60)
    return made


def exported(calls: Iterable[Call], wire: Wire = Chat, service: str = "benchmark") -> list[Export]:
    with instrumented(service) as sink:
        return sink.take(play(calls, wire))
