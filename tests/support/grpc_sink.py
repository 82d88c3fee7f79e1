"""Receives OTLP over gRPC and keeps what it was sent."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import grpc

from testbed.otlp_sink import spans_in

_SERVICE = "opentelemetry.proto.collector.trace.v1.TraceService"


class GrpcSink:
    """A context manager. Answers with `answer`, or fails with `code` and `trailers`."""

    def __init__(self, credentials=None):
        self.code, self.answer, self.trailers = None, b"", ()
        self.requests, self.spans = [], []
        methods = {"Export": grpc.unary_unary_rpc_method_handler(self._export)}
        handler = grpc.method_handlers_generic_handler(_SERVICE, methods)
        self._server = grpc.server(ThreadPoolExecutor(1), [handler])
        if credentials:
            self.url = (
                f"grpcs://127.0.0.1:{self._server.add_secure_port('127.0.0.1:0', credentials)}"
            )
        else:
            self.url = f"grpc://127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *error):
        self._server.stop(None).wait()

    @property
    def calls(self):
        return [received.call for received in self.spans]

    def _export(self, body, context):
        headers = dict(context.invocation_metadata())
        self.requests.append(SimpleNamespace(path="", headers=headers, body=body))
        if self.code:
            context.set_trailing_metadata(self.trailers)
            context.abort(self.code, "No.")
        self.spans.extend(spans_in(body))
        return self.answer
