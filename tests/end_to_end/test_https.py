"""Export and the proxy over TLS, under a certificate that is trusted only when it is named."""

import grpc
import httpx2
import pytest

import cachewhy
from testbed.otlp_sink import OtlpSink
from testbed.proxy import proxy_process
from tests.support.grpc_sink import GrpcSink
from tests.support.stub_provider import StubProvider
from tests.support.tls import make_certificate, with_tls

trusted_or_not = pytest.mark.parametrize("trusted", [True, False])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def secured(folder, trusted, monkeypatch):
    if trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(folder / "own.pem"))
    yield lambda server: with_tls(server, folder)
    cachewhy.uninstrument()


@trusted_or_not
def test_spans_go_only_to_a_collector_that_is_trusted(trusted, secured, ask, caplog):
    with secured(OtlpSink()) as collector:
        cachewhy.instrument(endpoint=collector.url)
        ask()
        assert cachewhy.flush(30) is trusted
    assert len(collector.calls) == trusted
    assert ("SSL_CERT_FILE" in caplog.text) is not trusted


@pytest.mark.parametrize("trusted", [True])
def test_a_certificate_must_name_the_collectors_host(secured, ask, caplog):
    with secured(OtlpSink()) as collector:
        cachewhy.instrument(endpoint=collector.url.replace("127.0.0.1", "localhost"))
        ask()
        assert not cachewhy.flush(30)
    assert (collector.requests, "mismatch" in caplog.text) == ([], True)


@trusted_or_not
def test_so_do_spans_over_grpc(trusted, secured, folder, ask):
    pair = [(folder / name).read_bytes() for name in ("key.pem", "own.pem")]
    with GrpcSink(grpc.ssl_server_credentials([pair])) as collector:
        cachewhy.instrument(endpoint=collector.url)
        ask()
        assert cachewhy.flush(30) is trusted
    assert len(collector.calls) == trusted


@trusted_or_not
def test_the_proxy_forwards_only_to_an_upstream_that_is_trusted(trusted, secured, otlp_sink):
    body = {"model": "stub", "stream": True, "messages": [{"role": "user", "content": "Hi"}]}
    with secured(StubProvider()) as upstream, proxy_process(upstream.url, otlp_sink.url) as proxy:
        answer = httpx2.post(f"{proxy.url}/v1/chat/completions", json=body, timeout=30).text
    assert len(upstream.requests) == trusted
    assert ("[DONE]" if trusted else "certificate verify failed") in answer
    assert [call.usage.cache_read_tokens for call in otlp_sink.calls] == [1000 if trusted else None]
