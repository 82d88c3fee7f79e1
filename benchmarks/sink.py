"""Takes OTLP exports from any SDK, and keeps them as they were sent."""

import gzip
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.loopback import LoopbackServer


class Export(NamedTuple):
    body: bytes
    gzipped: bool

    @property
    def plain(self) -> bytes:
        return gzip.decompress(self.body) if self.gzipped else self.body

    @property
    def message(self) -> ExportTraceServiceRequest:
        return ExportTraceServiceRequest.FromString(self.plain)

    @property
    def spans(self) -> int:
        groups = self.message.resource_spans
        return sum(len(scope.spans) for group in groups for scope in group.scope_spans)


class Sink(LoopbackServer):
    def serve(self, request) -> None:
        self.requests.append(Export(request.body, request.headers["content-encoding"] == "gzip"))
        request.reply(200)

    def take(self, calls: int) -> list[Export]:
        """What has come since the last time, which must be one span for each call."""
        exports, self.requests = self.requests, []
        if (spans := sum(export.spans for export in exports)) != calls:
            raise RuntimeError(f"{calls} calls were made, but {spans} spans were exported.")
        return exports
