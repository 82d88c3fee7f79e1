"""Receives OTLP over HTTP and keeps what it was sent."""

import time
from types import SimpleNamespace

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from cachewhy.model import span
from testbed.loopback import LoopbackServer


def _values(attributes):
    return {attribute.key: _value(attribute.value) for attribute in attributes}


def _value(value):
    inner = getattr(value, kind := value.WhichOneof("value"))
    return list(map(_value, inner.values)) if kind == "array_value" else inner


def spans_in(body):
    for group in ExportTraceServiceRequest.FromString(body).resource_spans:
        resource = _values(group.resource.attributes)
        for scope, otlp in ((s.scope, otlp) for s in group.scope_spans for otlp in s.spans):
            attributes = _values(otlp.attributes)
            call, outlines = span.read(resource | attributes)
            yield SimpleNamespace(
                otlp=otlp,
                scope=scope,
                resource=resource,
                attributes=attributes,
                call=call,
                outlines=outlines,
            )


def wait_until(condition, pause=0.01):
    """Gives the condition's first true value. Only a failure takes the whole minute."""
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(pause)
    return result


class OtlpSink(LoopbackServer):
    """Answers with `status`, `answer` and `headers`, or not until `released` if it `hangs`."""

    def __init__(self):
        super().__init__()
        self.status = 200
        self.answer = b""
        self.headers = {}
        self.hangs = False
        self.spans = []

    @property
    def calls(self):
        return [received.call for received in self.spans]

    def serve(self, request):
        body, status = request.body, self.status
        self.requests.append(SimpleNamespace(path=request.path, headers=request.headers, body=body))
        if self.hangs:
            self.released.wait()
        if status == 200:
            self.spans.extend(list(spans_in(body)))
        request.reply(status, self.answer, self.headers)
