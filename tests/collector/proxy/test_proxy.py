"""The proxy as a client sees it, in front of a stub."""

import gzip
import json
import threading
from contextlib import closing
from http.client import HTTPConnection, IncompleteRead
from types import SimpleNamespace

import brotli
import pytest
from typer.testing import CliRunner

from cachewhy_cli.commands import app
from testbed.otlp_sink import OtlpSink, wait_until
from testbed.proxy import proxy_process
from tests.support.stub_provider import USAGE, StubProvider

CHAT = "/v1/chat/completions"
SECRET = "sk-planted-secret"


class Upstream(StubProvider):
    """`script` answers in the stub's place."""

    script = None

    def serve(self, request):
        return (self.script or super().serve)(request)


@pytest.fixture(scope="module")
def running():
    with Upstream() as upstream, OtlpSink() as sink:
        options = ("--allow-host", "Gateway")
        with proxy_process(f"{upstream.url}/base", sink.url, *options) as proxy:
            yield SimpleNamespace(url=proxy.url, upstream=upstream, sink=sink)


@pytest.fixture
def proxy(running):
    yield running
    upstream = running.upstream
    upstream.released.set()
    upstream.released, upstream.requests = threading.Event(), []
    upstream.script = upstream.hold_after = upstream.cut_after = None


def chat(model="stub", **fields):
    messages = [{"role": "system", "content": "# Notes for Ada\nBe brief."}]
    return json.dumps({"model": model, "messages": messages, **fields}).encode()


def send(proxy, body=None, path=CHAT, headers=None, method="POST"):
    connection = HTTPConnection(proxy.url.removeprefix("http://"), timeout=20)
    connection.request(method, path, body, headers or {})
    return connection


def fetch(proxy, *args, **kwargs):
    with closing(send(proxy, *args, **kwargs)) as connection:
        response = connection.getresponse()
        return SimpleNamespace(status=response.status, headers=response.msg, body=response.read())


def spans(proxy, model, count=1):
    def found():
        return [span for span in proxy.sink.spans if span.call.model == model]

    wait_until(lambda: len(found()) >= count)
    return found()


def test_a_request_arrives_unchanged_but_for_its_host_and_our_headers(proxy):
    headers = {"authorization": f"Bearer {SECRET}", "accept-encoding": "gzip"}
    dropped = {"x-cachewhy-service": "shop", "connection": "x-hop", "x-hop": "1"}
    fetch(proxy, chat(), f"{CHAT}?a=%2f&b", headers | dropped)
    [seen] = proxy.upstream.requests
    assert (seen.path, seen.body) == (f"/base{CHAT}?a=%2f&b", chat())
    assert {name.lower(): value for name, value in seen.headers.items()} == headers | {
        "host": proxy.upstream.url.removeprefix("http://"),
        "content-length": str(len(chat())),
    }


def test_a_response_arrives_unchanged_and_no_redirect_or_cookie_is_taken_up(proxy):
    headers, cookies = {"location": "/elsewhere", "set-cookie": "a=1", "Set-Cookie": "b=2"}, []

    def redirect(request):
        cookies.append(request.headers["cookie"])
        request.reply(307, b"moved", headers)

    proxy.upstream.script = redirect
    _, response = (fetch(proxy, path="/v1/models", method="GET") for _ in range(2))
    assert (response.status, response.body, cookies) == (307, b"moved", [None, None])
    assert response.headers.items() == [("content-length", "5"), *headers.items()]


@pytest.mark.parametrize(("name", "pack"), [("gzip", gzip.compress), ("br", brotli.compress)])
def test_a_compressed_answer_stays_compressed_and_is_counted(proxy, name, pack):
    body = pack(b'{"usage": {"prompt_tokens": 9}}')
    proxy.upstream.script = lambda request: request.reply(200, body, {"content-encoding": name})
    assert fetch(proxy, chat(name)).body == body
    assert spans(proxy, name)[0].call.usage.prompt_tokens == 9


def test_an_event_is_passed_on_before_the_next_exists(proxy):
    proxy.upstream.hold_after = 1
    with closing(send(proxy, chat("held", stream=True))) as connection:
        response = connection.getresponse()
        assert b"Hello" in response.readline()
        proxy.upstream.released.set()
        assert response.read().endswith(b"[DONE]\n\n")
    [span] = spans(proxy, "held")
    assert (span.call.usage, span.call.abandoned) == (USAGE["chat"], False)


def test_a_compressed_request_stays_compressed_and_is_observed(proxy):
    body = gzip.compress(chat("packed"))
    proxy.upstream.script = lambda request: request.reply(200, request.body)
    assert fetch(proxy, body, headers={"content-encoding": "gzip"}).body == body
    assert spans(proxy, "packed")[0].call.prompt.kinds == "S"


def test_a_chunked_upload_is_forwarded_and_observed(proxy):
    body = chat("chunked")
    fetch(proxy, iter([body[:9], body[9:]]))
    assert proxy.upstream.requests[0].body == body
    assert spans(proxy, "chunked")[0].call.prompt.kinds == "S"


@pytest.mark.parametrize("answered", [False, True], ids=["waiting", "streaming"])
def test_the_upstream_is_cancelled_when_the_client_leaves(proxy, answered):
    asked, cancelled = threading.Event(), threading.Event()

    def stall(request):
        if answered:
            request.begin(200, {"transfer-encoding": "chunked"})
            request.chunk(b": thinking\n\n")
        asked.set()
        request.rfile.read(1)
        cancelled.set()

    proxy.upstream.script = stall
    with closing(send(proxy, chat(f"left-{answered}"))) as connection:
        assert asked.wait(20)
        if answered:
            connection.getresponse().readline()
        assert not cancelled.is_set()
    assert cancelled.wait(20)
    call = spans(proxy, f"left-{answered}")[0].call
    assert (call.abandoned, call.error) == (answered, None if answered else "CancelledError")


def test_a_stream_that_is_cut_upstream_is_cut_for_the_client(proxy):
    proxy.upstream.cut_after = 1
    with pytest.raises(IncompleteRead):
        fetch(proxy, chat("cut", stream=True))
    assert spans(proxy, "cut")[0].call.error == "RemoteProtocolError"


def test_headers_name_the_caller_and_each_service_gets_the_outlines(proxy):
    for service in ("desk", "till"):
        labels = {"service": service, "release": "41", "conversation": "c7", "tags": "plan=pro"}
        headers = {f"X-Cachewhy-{k}": v for k, v in labels.items()}
        fetch(proxy, chat("named"), headers=headers | {"User-Agent": "claude-cli/2.1"})
    found = spans(proxy, "named", 2)
    callers = [(span.call.service, span.call.release, span.call.conversation) for span in found]
    assert callers == [("desk", "41", "c7"), ("till", "41", "c7")]
    call = found[0].call
    assert (call.tags, call.framework, call.stack) == ({"plan": "pro"}, "claude-code", ())
    assert all(span.outlines.sections for span in found)


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:1", 200), ("[::1]", 200), ("gateway:1", 200), ("a.invalid", 421), ("[", 421)],
)
def test_only_its_own_host_names_are_served(proxy, host, status):
    assert fetch(proxy, chat(), headers={"host": host}).status == status
    assert len(proxy.upstream.requests) == (status == 200)


@pytest.mark.parametrize(
    "path", ["/../a", "/v1/%2e%2e/%2E./a", "/..%2fa", "/%252e%252e/a", "/..\\a", "/..;/a", "@a/b"]
)
def test_a_path_cannot_leave_the_upstream(proxy, path):
    assert fetch(proxy, chat(), path).status == 400
    assert proxy.upstream.requests == []


def test_a_request_cannot_choose_another_server(proxy, stub_provider):
    fetch(proxy, chat(), stub_provider.url + CHAT)
    fetch(proxy, chat(), stub_provider.url.removeprefix("http:") + CHAT)
    assert stub_provider.requests == []


def test_it_serves_while_the_collector_is_down(stub_provider, nowhere):
    with proxy_process(stub_provider.url, nowhere) as proxy:
        assert [fetch(proxy, chat()).status for _ in range(3)] == [200, 200, 200]
    assert "cannot be reached" in proxy.log


def test_a_dead_upstream_is_a_502_and_no_secret_or_prompt_is_told(otlp_sink, nowhere):
    with proxy_process(nowhere, otlp_sink.url) as proxy:
        response = fetch(proxy, chat(), f"{CHAT}?key={SECRET}", {"x-api-key": SECRET})
    assert (response.status, [call.error for call in otlp_sink.calls]) == (502, ["ConnectError"])
    told = f"{response.body} {proxy.log} {otlp_sink.spans} {otlp_sink.requests[0].body}"
    assert SECRET not in told
    assert "Notes for" not in told


@pytest.mark.parametrize(
    "url", ["127.0.0.1", "ftp://127.0.0.1", f"http://u:{SECRET}@127.0.0.1", "http://127.0.0.1?a=1"]
)
def test_an_unusable_upstream_is_refused_without_being_quoted(url):
    result = CliRunner().invoke(app, ["proxy", "--upstream", url])
    assert (result.exit_code, result.output[:10]) == (2, "--upstream")
    assert SECRET not in result.output
