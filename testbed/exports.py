"""Takes OTLP exports from any SDK, and keeps them as they were sent."""

import gzip
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from testbed.loopback import LoopbackServer


class Export(NamedTuple):
    body: bytes
    gzipped: bool

    @property
    def plain(self) -> bytes:
        return gzip.decompress(self.body) if self.gzipped else self.body

    @property
    def spans(self) -> list[Span]:
        groups = ExportTraceServiceRequest.FromString(self.plain).resource_spans
        return [span for group in groups for scope in group.scope_spans for span in scope.spans]


def count_spans(exports: list[Export]) -> int:
    return sum(len(export.spans) for export in exports)


class Sink(LoopbackServer):
    def serve(self, request) -> None:
        self.requests.append(Export(request.body, request.headers["content-encoding"] == "gzip"))
        request.reply(200, headers={"content-type": "application/x-protobuf"})

    def take(self, calls: int) -> list[Export]:
        """What has come since the last time, which must be one span for each call."""
        exports, self.requests = self.requests, []
        if (spans := count_spans(exports)) != calls:
            raise RuntimeError(f"{calls} calls were made, but {spans} spans were exported.")
        return exports
