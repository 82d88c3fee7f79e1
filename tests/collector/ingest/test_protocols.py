"""OpenTelemetry's own exporters, over HTTP and gRPC, against `cachewhy serve`."""

import socket
from contextlib import closing

import grpc
import httpx2
import pytest
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as OverGrpc
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as OverHttp
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult

from cachewhy.model.call import Usage
from cachewhy_collector.ingest import otlp
from cachewhy_collector.store.database import Database
from testbed.collector import export_request, grpc_url, served, stored_calls
from tests.collector.spans import good_span, protobuf

INGEST, ADMIN, WRONG = (f"{kind}-0123456789abcdef" for kind in ("ingest", "admin", "wrong"))
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
CHAT = {
    "gen_ai.operation.name": "chat",
    "gen_ai.usage.input_tokens": 2000,
    "gen_ai.usage.cache_read.input_tokens": 1536,
}


def exported(exporter, service):
    tracer = TracerProvider(resource=Resource({"service.name": service})).get_tracer("test")
    (span := tracer.start_span("chat", attributes=CHAT)).end()
    try:
        return exporter.export([span]) is SpanExportResult.SUCCESS
    finally:
        exporter.shutdown()


def usages(path, service):
    with closing(Database(path)) as database:
        return [stored.call.usage for stored in stored_calls(database, service)]


def call(url, body, **options):
    """The answer, or the error."""
    with grpc.insecure_channel(url.removeprefix("http://")) as channel:
        export = channel.unary_unary(EXPORT, None, ExportTraceServiceResponse.FromString)
        try:
            return export(body, timeout=60, **options)
        except grpc.RpcError as error:
            return error


def bearer(token):
    return {"authorization": f"Bearer {token}"} if token else {}


@pytest.fixture
def tokens(monkeypatch):
    monkeypatch.setenv("CACHEWHY_INGEST_TOKEN", INGEST)
    monkeypatch.setenv("CACHEWHY_ADMIN_TOKEN", ADMIN)


@pytest.fixture(scope="module")
def open_collector(tmp_path_factory):
    """On loopback without tokens. Yields its database and its URL for gRPC."""
    path = tmp_path_factory.mktemp("grpc") / "calls.db"
    with served(path, stderr=None) as (process, _):
        yield path, grpc_url(process)


def test_what_the_stock_exporters_delivered_survives_a_kill(tokens, tmp_path):
    with served(tmp_path / "db") as (process, url):
        options = {"headers": bearer(INGEST), "timeout": 60}
        over_grpc = OverGrpc(grpc_url(process), compression=grpc.Compression.Gzip, **options)
        assert exported(OverHttp(f"{url}/v1/traces", **options), "http")
        assert exported(over_grpc, "grpc")
        process.kill()
    assert usages(tmp_path / "db", "http") == usages(tmp_path / "db", "grpc") == [Usage(2000, 1536)]


def test_a_refused_token_is_logged_once_for_each_reason_and_never_shown(tokens, tmp_path):
    sent, body = (None, WRONG, ADMIN) * 2, protobuf(good_span())
    with served(tmp_path / "db") as (process, url):
        address = grpc_url(process)
        codes = [call(address, body, metadata=[*bearer(t).items()]).code().name for t in sent]
        # Under a name that the collector does not know, as inside a cluster.
        with httpx2.Client(base_url=url, headers={"host": "collector"}, timeout=60) as client:
            statuses = [client.post("/v1/traces", headers=bearer(t)).status_code for t in sent]
        process.terminate()
        log = process.stderr.read()
    assert codes == ["UNAUTHENTICATED", "UNAUTHENTICATED", "PERMISSION_DENIED"] * 2
    assert statuses == [401, 401, 403] * 2
    assert log.splitlines() == [
        f"Refused spans from 127.0.0.1 over {protocol}: {reason}."
        for protocol in ("gRPC", "HTTP")
        for reason in (
            "it sent no token",
            "its token is not CACHEWHY_INGEST_TOKEN",
            "it sent the admin token in place of CACHEWHY_INGEST_TOKEN",
        )
    ]
    assert usages(tmp_path / "db", "shop") == []


def test_without_tokens_grpc_takes_local_senders_and_no_proxy(open_collector):
    path, url = open_collector
    refused = call(url, protobuf(good_span()), metadata=[("x-forwarded-for", "192.0.2.1")])
    assert (refused.code().name, "needs tokens" in refused.details()) == ("PERMISSION_DENIED", True)
    assert exported(OverGrpc(url, timeout=60), "local")
    assert len(usages(path, "local")) == 1


def test_grpc_rejects_a_bad_span_and_keeps_the_rest_of_a_large_batch(open_collector):
    path, url = open_collector
    past_grpcs_default = {"name": "x" * 5 * 2**20}
    spans = good_span(service="mixed"), good_span(started=1000), past_grpcs_default
    outcome = call(url, protobuf(*spans)).partial_success
    assert (outcome.rejected_spans, "before 2020" in outcome.error_message) == (1, True)
    assert len(usages(path, "mixed")) == 1


def test_grpc_refuses_what_http_refuses(open_collector):
    _, url = open_collector
    large = export_request([{"name": "x" * otlp.MAX_BODY_BYTES}]).SerializeToString()
    assert call(url, b"") == ExportTraceServiceResponse()
    assert call(url, b"not protobuf").code().name == "INVALID_ARGUMENT"
    assert call(url, large).code().name == "RESOURCE_EXHAUSTED"
    assert call(url, large, compression=grpc.Compression.Gzip).code().name == "RESOURCE_EXHAUSTED"


@pytest.mark.slow
def test_a_locked_database_asks_a_grpc_sender_to_try_again(open_collector):
    (path, url), body = open_collector, protobuf(good_span(service="later"))
    with closing(Database(path)) as other, other.write():
        assert call(url, body).code().name == "UNAVAILABLE"
    assert call(url, body) == call(url, body) == ExportTraceServiceResponse()
    assert len(usages(path, "later")) == 1


def test_a_taken_port_is_reported_and_http_goes_on(open_collector, tmp_path):
    port = open_collector[1].rpartition(":")[2]
    with served(tmp_path / "db", "--grpc-port", port) as (process, url):
        assert exported(OverHttp(f"{url}/v1/traces", timeout=60), "http")
        process.terminate()
        [warning] = process.stderr.read().splitlines()
    assert f"not over gRPC. Port {port} is taken" in warning


def test_grpc_can_stay_closed(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        options = "--no-grpc", "--grpc-port", str(taken.getsockname()[1])
        with served(tmp_path / "db", *options) as (process, url):
            httpx2.get(f"{url}/readyz", timeout=60).raise_for_status()
            process.terminate()
            assert "gRPC" not in process.stdout.read() + process.stderr.read()
