"""What reaches the collector, and what happens when it does not."""

import random
from importlib.metadata import version

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceState, use_span

import cachewhy
from cachewhy.capture.observation import Observation
from cachewhy.model import span
from cachewhy.model.call import Call
from cachewhy.model.outline import Outlines
from testbed.otlp_sink import OtlpSink, wait_until
from tests.support.sdk import PATIENCE_SECONDS


def flush():
    return cachewhy.flush(PATIENCE_SECONDS)


def system(tasks):
    return f"# Rules\nBe brief.\n\n# Tasks\n{tasks} are open."


def outlined(spans):
    """How many segments' outlines, and how many sections, each span carries."""
    return [(len(s.outlines.segments), len(s.outlines.sections)) for s in spans]


def test_a_span_names_its_service_and_its_server(otlp_sink, stub_provider, ask):
    cachewhy.instrument(
        service="shop", release="4.1", environment="staging", endpoint=otlp_sink.url, token="sesame"
    )
    ask()
    assert flush()
    [request], [received] = otlp_sink.requests, otlp_sink.spans
    assert (request.path, request.headers["authorization"]) == ("/v1/traces", "Bearer sesame")
    assert received.resource == {
        "service.name": "shop",
        "service.version": "4.1",
        "deployment.environment.name": "staging",
        "telemetry.sdk.name": "opentelemetry",
        "telemetry.sdk.language": "python",
        "telemetry.sdk.version": version("opentelemetry-sdk"),
    }
    assert (received.scope.name, received.scope.version) == ("cachewhy", version("cachewhy"))
    assert (received.otlp.name, received.otlp.kind) == ("chat stub", received.otlp.SPAN_KIND_CLIENT)
    assert f"http://{received.call.host}:{received.call.port}" == stub_provider.url


@pytest.mark.parametrize(
    ("host", "format", "provider"),
    [
        ("api.openai.com", "openai-chat", "openai"),
        ("api.groq.com", "openai-chat", "groq"),
        ("shop.openai.azure.com", "openai-responses", "azure.ai.openai"),
        ("api.deepseek.com", "anthropic-messages", "deepseek"),
        ("bedrock-runtime.eu-west-1.amazonaws.com", "anthropic-messages", "aws.bedrock"),
        ("us-east5-aiplatform.googleapis.com", "anthropic-messages", "gcp.vertex_ai"),
        ("generativelanguage.googleapis.com", "gemini", "gcp.gemini"),
        ("vllm.internal", "openai-chat", "vllm.internal"),
        ("", "openai-chat", None),
    ],
)
def test_the_provider_is_named_by_its_host(host, format, provider):
    attributes = span.attributes(Call(host=host, format=format), Outlines())
    assert attributes.get("gen_ai.provider.name") == provider


def test_calls_are_sent_without_a_flush(ask, exported, otlp_sink, monkeypatch):
    monkeypatch.setattr("cachewhy.export.worker.INTERVAL_SECONDS", 0.01)
    ask()
    wait_until(lambda: otlp_sink.spans)


def test_a_full_batch_is_sent_early(ask, exported, otlp_sink, monkeypatch):
    monkeypatch.setattr("cachewhy.export.worker.INTERVAL_SECONDS", 3600)
    monkeypatch.setattr("cachewhy.export.worker.BATCH_CALLS", 1)
    ask()
    wait_until(lambda: otlp_sink.spans)


def test_large_requests_are_read_early_and_sent_together(ask, exported, otlp_sink, monkeypatch):
    monkeypatch.setattr("cachewhy.export.worker.INTERVAL_SECONDS", 3600)
    monkeypatch.setattr("cachewhy.export.worker.READ_BYTES", 1)
    read, exchange = [], Observation.exchange
    monkeypatch.setattr(Observation, "exchange", lambda self: read.append(self) or exchange(self))
    for count in (1, 2, 3):
        ask()
        wait_until(lambda count=count: len(read) == count)
    assert (len(exported()), len(otlp_sink.requests)) == (3, 1)


def test_a_span_joins_the_current_trace_even_if_that_is_not_sampled(ask, exported):
    tracer = TracerProvider(ALWAYS_OFF, shutdown_on_exit=False).get_tracer("host")
    with tracer.start_as_current_span("request") as parent:
        ask()
    ask()
    inside, outside = (received.otlp for received in exported())
    assert int.from_bytes(inside.trace_id) == parent.get_span_context().trace_id
    assert int.from_bytes(inside.parent_span_id) == parent.get_span_context().span_id
    assert (outside.parent_span_id, outside.trace_id == inside.trace_id) == (b"", False)


def test_a_span_carries_its_parents_state_and_flags(ask, exported):
    parent = SpanContext(1, 2, is_remote=True, trace_state=TraceState([("vendor", "7")]))
    with use_span(NonRecordingSpan(parent)):
        ask()
    [received] = exported()
    assert (received.otlp.trace_state, received.otlp.flags & 0x300) == ("vendor=7", 0x300)


def test_exports_leave_the_random_module_alone(ask, exported):
    state = random.getstate()
    ask()
    exported()
    assert random.getstate() == state


def test_only_new_outlines_and_sections_travel(ask, exported):
    for tasks in (1, 1, 2):
        ask(system(tasks))
    assert outlined(exported()) == [(2, 3), (0, 0), (1, 1)]


def test_a_full_memory_forgets_which_sections_it_sent(ask, exported, monkeypatch):
    monkeypatch.setattr("cachewhy.export.sent.MAX_HASHES", 0)
    ask(system(1))
    ask(system(2))
    assert outlined(exported()) == [(2, 3), (1, 2)]


def test_outlines_travel_again_after_a_while(ask, exported, monkeypatch):
    monkeypatch.setattr("cachewhy.export.sent.RESEND_SECONDS", 0)
    ask(system(1))
    ask(system(1))
    assert outlined(exported()) == [(2, 3), (2, 3)]


def test_outlines_travel_again_after_a_refusal(ask, exported, otlp_sink):
    otlp_sink.status = 400
    ask(system(1))
    assert not flush()
    otlp_sink.status = 200
    ask(system(1))
    assert outlined(exported()) == [(2, 3)]


def test_a_span_that_the_collector_rejects_is_reported(ask, exported, otlp_sink, caplog):
    answer = ExportTraceServiceResponse(partial_success={"rejected_spans": 1})
    otlp_sink.answer = answer.SerializeToString()
    ask()
    assert not flush()
    assert "refused some calls" in caplog.text


def test_calls_wait_out_a_busy_collector(ask, exported, otlp_sink, caplog):
    otlp_sink.status = 503
    for _ in range(3):
        ask(system(1))
        assert not flush()
    otlp_sink.status = 200
    assert outlined(exported()) == [(2, 3), (0, 0), (0, 0)]
    [line] = caplog.messages
    assert "503" in line


def test_a_span_that_is_sent_again_is_the_same_span(ask, exported, otlp_sink):
    otlp_sink.status = 504
    ask()
    assert not flush()
    otlp_sink.status = 200
    exported()
    assert otlp_sink.requests[0].body == otlp_sink.requests[-1].body


def test_a_connection_that_was_dropped_is_no_outage(ask, exported, otlp_sink, caplog):
    def drop_once(request):
        del otlp_sink.serve
        request.close_connection = True

    otlp_sink.serve = drop_once
    ask()
    assert (len(exported()), caplog.messages) == (1, [])


def test_waiting_calls_are_sent_again_without_a_flush(ask, exported, otlp_sink, monkeypatch):
    monkeypatch.setattr("cachewhy.export.worker.INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr("cachewhy.export.outbox.MAX_PAUSE_SECONDS", 0.01)
    otlp_sink.status = 503
    ask()
    assert not flush()
    otlp_sink.status = 200
    wait_until(lambda: otlp_sink.spans)


def test_an_absent_collector_costs_one_log_line(ask, otlp_sink, nowhere, caplog):
    cachewhy.instrument(endpoint=nowhere)
    for _ in range(3):
        assert ask().status_code == 200
        assert not flush()
    [line] = caplog.messages
    assert nowhere in line
    assert "cachewhy serve" in line


@pytest.mark.parametrize("earlier", [400, 503])
def test_a_wrong_token_is_named_whatever_came_before(earlier, ask, exported, otlp_sink, caplog):
    for status in (earlier, 401, 401):
        otlp_sink.status = status
        ask()
        assert not flush()
    assert ["CACHEWHY_TOKEN" in line for line in caplog.messages] == [False, True]


def test_a_web_page_is_no_collector(ask, exported, otlp_sink, caplog):
    otlp_sink.headers = {"content-type": "text/html; charset=utf-8"}
    ask()
    assert not flush()
    assert "CACHEWHY_ENDPOINT" in caplog.text


def test_payloads_that_wait_are_bounded(ask, exported, otlp_sink, monkeypatch, caplog):
    monkeypatch.setattr("cachewhy.export.outbox.MAX_WAITING_BYTES", 1)
    otlp_sink.status = 503
    for tasks in (1, 2, 2):
        ask(system(tasks))
        flush()
    otlp_sink.status = 200
    assert len(exported()) == 1
    assert "dropped 2 calls" in caplog.text
    ask(system(2))
    assert outlined(exported()) == [(2, 3), (2, 3)]


@pytest.mark.parametrize("limit", ["MAX_QUEUED_CALLS", "MAX_QUEUED_BYTES"])
def test_the_queue_is_bounded_while_the_collector_hangs(
    limit, ask, exported, otlp_sink, monkeypatch, caplog
):
    monkeypatch.setattr(f"cachewhy.export.worker.{limit}", 1)
    otlp_sink.hangs = True
    ask()
    assert not cachewhy.flush(0.01)
    wait_until(lambda: otlp_sink.requests)
    for _ in range(4):
        assert ask().status_code == 200
    otlp_sink.released.set()
    assert len(exported()) == 2
    assert "dropped 3 calls" in caplog.text


def test_a_redirect_is_not_followed(ask, exported, otlp_sink):
    with OtlpSink() as elsewhere:
        otlp_sink.status, otlp_sink.headers = 302, {"location": f"{elsewhere.url}/v1/traces"}
        ask()
        assert not flush()
    assert elsewhere.requests == []


def test_a_loopback_collector_is_reached_without_the_proxy(ask, exported, nowhere, monkeypatch):
    monkeypatch.setenv("http_proxy", nowhere)
    monkeypatch.setenv("no_proxy", "")
    ask()
    assert len(exported()) == 1


def test_another_collector_is_reached_through_the_proxy(ask, otlp_sink, monkeypatch):
    monkeypatch.setenv("http_proxy", otlp_sink.url)
    cachewhy.instrument(endpoint="http://collector.invalid")
    ask()
    assert flush()
    assert otlp_sink.requests[0].path == "http://collector.invalid/v1/traces"


def test_the_hosts_provider_can_make_the_spans(ask, otlp_sink):
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=3_600_000))
    cachewhy.instrument(service="shop", release="4.1", tracer_provider=provider)
    with provider.get_tracer("host").start_as_current_span("request"):
        ask(system(1))
    assert flush()
    parent, made = exporter.get_finished_spans()
    provider.shutdown()

    call, outlines = span.read(made.attributes)
    assert (call.service, call.release, len(outlines.sections)) == ("shop", "4.1", 3)
    assert (made.parent, made.instrumentation_scope.name) == (parent.context, span.SCOPE)
    assert parent.start_time < made.start_time < made.end_time < parent.end_time


def test_outlines_travel_again_after_the_hosts_sampler_drops_them(ask, otlp_sink):
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(exporter))
    cachewhy.instrument(tracer_provider=provider)
    unsampled = TracerProvider(ALWAYS_OFF, shutdown_on_exit=False).get_tracer("host")
    with unsampled.start_as_current_span("request"):
        ask(system(1))
    flush()
    ask(system(1))
    flush()
    [made] = exporter.get_finished_spans()
    provider.shutdown()
    assert len(span.read(made.attributes)[1].sections) == 3
