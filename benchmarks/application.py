"""An application with one tool switched on. It makes calls when told to, and says what that added.

    python -m benchmarks.application TOOL CLIENT ENDPOINT

The client's own work is many times what a tool adds, and differs from process to process by more
than that. So each request is sent twice in this one, once past the tool and once through it.
"""

import gc
import json
import sys
from collections.abc import Callable, Iterable
from functools import cache, partial
from importlib import import_module
from itertools import islice
from time import process_time, thread_time

import httpx2

from benchmarks import workload
from benchmarks.wires import Chat, Messages

WIRES = {"openai": Chat, "anthropic": Messages}
INSTRUMENTORS = {
    "OpenLLMetry": "opentelemetry.instrumentation.{}",
    "OpenInference": "openinference.instrumentation.{}",
    "OpenTelemetry": "opentelemetry.instrumentation.genai.{}",
}
OWN_TRACING = {
    "anthropic's own": {"traces": {"content_mode": "content"}},
    "anthropic's own, no content": {"traces": True},
}


class Provider(httpx2.BaseTransport):
    """Answers from memory, chunk by chunk."""

    def __init__(self) -> None:
        self.chunks: list[bytes] = []

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        kind = "text/event-stream" if len(self.chunks) > 1 else "application/json"
        return httpx2.Response(200, headers={"content-type": kind}, content=iter(self.chunks))


class Application:
    def __init__(self, tool: str, client: str, endpoint: str) -> None:
        self._client, self._wire, self._provider = client, WIRES[client], Provider()
        self._bare = self._connect(pinned=True)
        self._flush = switch_on(tool, client, endpoint)
        self._observed = self._connect(tracing=OWN_TRACING.get(tool, False))
        self._background_seconds = 0.0

    def added_seconds(self, calls: Iterable[workload.Call], *, streamed: bool) -> float:
        """Processor time on all threads, up to the end of the export."""
        added, ways = 0.0, [(self._observed, 1), (self._bare, -1)]
        for request, usage in calls:
            if streamed:
                self._provider.chunks = self._wire.stream(usage)
                request |= {"stream": True}
                if self._wire is Chat:
                    request |= {"stream_options": {"include_usage": True}}
            else:
                self._provider.chunks = [json.dumps(self._wire.response(usage)).encode()]
            # Whichever goes second finds the request in the processor's cache.
            ways.reverse()
            for create, sign in ways:
                added += sign * _seconds(partial(_call, create, request))
        added += _seconds(self._flush)
        before, self._background_seconds = self._background_seconds, process_time() - thread_time()
        return added + self._background_seconds - before

    def _connect(self, *, pinned: bool = False, tracing: object = False) -> Callable:
        http = httpx2.Client(transport=self._provider)
        options = {"api_key": "none", "http_client": http}
        library = import_module(self._client)
        if self._client == "openai":
            client = library.OpenAI(base_url="http://127.0.0.1/v1", **options)
            resource = client.chat.completions
        else:
            client = library.Anthropic(
                base_url="http://127.0.0.1", open_telemetry=tracing, **options
            )
            resource = client.messages
        if pinned:
            # Tools patch classes, and a method that was bound before that stays as it was.
            http.send, client.request = http.send, client.request
        return resource.create


def switch_on(tool: str, client: str, endpoint: str) -> Callable[[], object]:
    """Sets the tool up as its manual says, and returns its flush."""
    if tool == "nothing":
        return lambda: None
    if tool == "cachewhy":
        import cachewhy

        cachewhy.instrument(service="benchmark", endpoint=endpoint)
        return partial(cachewhy.flush, 60)

    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import SpanLimits, TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    # At the usual limit, a tool with attributes for each message would log instead of exporting.
    provider = TracerProvider(span_limits=SpanLimits(max_span_attributes=10_000))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{endpoint}/v1/traces")))
    trace.set_tracer_provider(provider)
    if tool in INSTRUMENTORS:
        module = import_module(INSTRUMENTORS[tool].format(client))
        name = "OpenAIInstrumentor" if client == "openai" else "AnthropicInstrumentor"
        getattr(module, name)().instrument()
    return provider.force_flush


def _call(create: Callable, request: dict) -> None:
    answer = create(**request)
    if request.get("stream"):
        for _ in answer:
            pass


def _seconds(work: Callable[[], object]) -> float:
    began = thread_time()
    work()
    return thread_time() - began


def main(tool: str, client: str, endpoint: str) -> None:
    application = Application(tool, client, endpoint)
    # A full collection of the clients' modules would be charged to whichever call it fell in.
    gc.freeze()

    @cache
    def traffic(size: workload.Size, at_once: int, drift: bool, streamed: bool):
        seed = f"{size} {drift} {streamed}"
        return workload.calls(size, at_once, drift=drift, wire=WIRES[client], seed=seed)

    for size, at_once, drift, streamed, count in map(json.loads, sys.stdin):
        calls = islice(traffic(workload.Size(*size), at_once, drift, streamed), count)
        print(application.added_seconds(calls, streamed=streamed) / count, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
