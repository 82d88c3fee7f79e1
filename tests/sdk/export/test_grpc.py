"""Export over gRPC."""

import secrets
from contextlib import closing

import pytest
from grpc import StatusCode
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

import cachewhy
from cachewhy_collector.store.database import Database
from testbed.collector import grpc_url, served, stored_calls
from tests.support.grpc_sink import GrpcSink
from tests.support.sdk import PATIENCE_SECONDS

RETRY = (("google.rpc.retryinfo-bin", b""),)


def flush():
    return cachewhy.flush(PATIENCE_SECONDS)


@pytest.fixture
def sink():
    with GrpcSink() as sink:
        cachewhy.instrument(endpoint=sink.url, token="sesame")
        yield sink
        cachewhy.uninstrument()


def test_a_call_arrives_with_the_token(sink, ask):
    ask()
    assert flush()
    assert [call.usage.cache_read_tokens for call in sink.calls] == [1000]
    assert sink.requests[0].headers["authorization"] == "Bearer sesame"


def test_the_collector_stores_what_comes_with_its_token(ask, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("CACHEWHY_INGEST_TOKEN", token := secrets.token_urlsafe())
    monkeypatch.setenv("CACHEWHY_ADMIN_TOKEN", secrets.token_urlsafe())
    with served(tmp_path / "calls.db") as (process, _):
        endpoint = grpc_url(process).replace("http", "grpc")
        for model, given in (("wrong", token[::-1]), ("right", token)):
            cachewhy.instrument(service="shop", endpoint=endpoint, token=given)
            ask(model=model)
            assert flush() == (model == "right")
        cachewhy.uninstrument()
    with closing(Database(tmp_path / "calls.db")) as database:
        assert [stored.call.model for stored in stored_calls(database, "shop")] == ["right"]
    assert "CACHEWHY_TOKEN" in caplog.messages[0]


@pytest.mark.parametrize(
    ("code", "trailers", "complaint", "kept"),
    [
        (StatusCode.UNAVAILABLE, (), "cannot be reached", True),
        (StatusCode.RESOURCE_EXHAUSTED, RETRY, "is busy", True),
        (StatusCode.RESOURCE_EXHAUSTED, (), "refused some calls", False),
        (StatusCode.UNAUTHENTICATED, (), "CACHEWHY_TOKEN", False),
    ],
)
def test_a_failure_is_named_once_and_retried_if_it_may_pass(
    code, trailers, complaint, kept, sink, ask, caplog
):
    sink.code, sink.trailers = code, trailers
    ask(model="first")
    assert not flush()
    [line] = caplog.messages
    assert complaint in line
    sink.code = None
    ask(model="second")
    assert flush()
    assert [call.model for call in sink.calls] == ["first"] * kept + ["second"]


def test_a_rejected_span_is_reported(sink, ask, caplog):
    answer = ExportTraceServiceResponse(partial_success={"rejected_spans": 1})
    sink.answer = answer.SerializeToString()
    ask()
    assert not flush()
    assert "refused some calls" in caplog.text


def test_a_forked_child_opens_a_channel_of_its_own(sink, run_program, monkeypatch):
    monkeypatch.setenv("CACHEWHY_ENDPOINT", sink.url)
    result = run_program("""
        cachewhy.instrument()
        ask("before")
        cachewhy.flush(30)
        if os.fork() == 0:
            ask("child")
            sys.exit()
        print(os.wait()[1])
        ask("after")
    """)
    assert [call.model for call in sink.calls] == ["before", "child", "after"]
    assert (result.printed, result.logged) == ("0", [])
