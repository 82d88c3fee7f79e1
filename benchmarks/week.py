"""A week of several services' traffic: some hours of the SDK's output, sent again and again."""

import random
from collections.abc import Iterable, Iterator
from itertools import cycle, islice
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, Span

from benchmarks import player, workload
from benchmarks.wires import Chat, Messages, Wire
from benchmarks.workload import Call, Size
from testbed.exports import Export

DAY_SECONDS = 86_400
SECONDS = 7 * DAY_SECONDS
SIZE = Size(system_bytes=6_000, tools=8, messages=24, turn_bytes=800)
AT_ONCE = 12
# Of the calls, in every service, this share finds the cache empty for no reason.
UNEXPLAINED = 0.03


class Service(NamedTuple):
    name: str
    wire: Wire
    drift: bool = False
    shuffles_tools: bool = False


SERVICES = (
    Service("support", Chat, drift=True),
    Service("coding", Messages, drift=True),
    Service("research", Chat, shuffles_tools=True),
    Service("billing", Messages, drift=True, shuffles_tools=True),
    Service("search", Chat),
    Service("triage", Messages),
)


class Tape:
    """Spans of all services in turn, without end."""

    def __init__(self, calls: int) -> None:
        each = [_spans(service, calls // len(SERVICES)) for service in SERVICES]
        self._spans = cycle(span for spans in zip(*each, strict=True) for span in spans)

    def exports(
        self, calls: int, start: float, seconds: float, batch: int = 1200
    ) -> Iterator[Export]:
        """The next calls, spread evenly, with new ids and a release for each day."""
        step = seconds / calls
        for first in range(0, calls, batch):
            groups: dict[str, ResourceSpans] = {}
            request, release = ExportTraceServiceRequest(), (start + first * step) // DAY_SECONDS
            for number in range(first, min(first + batch, calls)):
                service, span = next(self._spans)
                if service not in groups:
                    groups[service] = _group(request, service, f"1.{release:.0f}")
                _renew(span, start + number * step, 3 * step)
                groups[service].scope_spans[0].spans.append(span)
            yield Export(request.SerializeToString(), gzipped=False)


def _spans(service: Service, calls: int) -> list[tuple[str, Span]]:
    made = workload.calls(SIZE, AT_ONCE, drift=service.drift, wire=service.wire, seed=service.name)
    exports = player.exported(_spoilt(islice(made, calls), service), service.wire, service.name)
    return [(service.name, span) for export in exports for span in export.spans]


def _spoilt(calls: Iterable[Call], service: Service) -> Iterator[Call]:
    rng = random.Random(service.name)
    for request, usage in calls:
        if shuffled := service.shuffles_tools and rng.random() < 0.1:
            *tools, last = request["tools"]
            request = request | {"tools": [*rng.sample(tools, len(tools)), last]}
        missed = shuffled or rng.random() < UNEXPLAINED
        yield Call(request, usage._replace(read_tokens=0) if missed else usage)


def _group(request: ExportTraceServiceRequest, service: str, release: str) -> ResourceSpans:
    group = request.resource_spans.add(scope_spans=[{"scope": {"name": "cachewhy"}}])
    for key, value in {"service.name": service, "service.version": release}.items():
        group.resource.attributes.add(key=key, value={"string_value": value})
    return group


def _renew(span: Span, start: float, seconds: float) -> None:
    span.trace_id, span.span_id = random.randbytes(16), random.randbytes(8)
    span.start_time_unix_nano = round(start * 1e9)
    span.end_time_unix_nano = round((start + seconds) * 1e9)
    for attribute in span.attributes:
        if attribute.key == "gen_ai.response.id":
            attribute.value.string_value = f"response-{random.randbytes(12).hex()}"
            break
