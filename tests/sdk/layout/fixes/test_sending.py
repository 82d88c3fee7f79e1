"""Fixes through the SDK's hook and through the proxy, to a server."""

import asyncio
import json
from contextlib import ExitStack

import anthropic
import httpx
import httpx2
import openai
import pytest

import cachewhy
from cachewhy.model.call import Fixes
from cachewhy_collector.pytest_plugin.prompt_cache import PromptCache
from testbed.proxy import proxy_process
from testbed.wire_app import RULES, WireApp
from tests.support.sdk import PATIENCE_SECONDS

APPEND, KEY, NEVER = "append=Roster", "cache_key", "attach=Skills"


@pytest.fixture
def app():
    app = WireApp("chat")
    app.sections["Roster"] = "scout"
    app.say("user", "Hi")
    return app


def sent(provider):
    return [json.loads(request.body) for request in provider.requests]


def outcomes(sink):
    assert cachewhy.flush(PATIENCE_SECONDS)
    return [(call.error, call.fixes) for call in sink.calls]


def is_moved(request):
    return request["messages"][0]["content"] == RULES


@pytest.fixture(params=["httpx2", "httpx", "async", "streamed", "raising", "proxy"])
def post(request, stub_provider, otlp_sink):
    """Sends a request with three fixes listed, and gives the status. With none, gives the spans."""
    fixes, url, options = [APPEND, KEY, NEVER], stub_provider.url, {}
    with ExitStack() as stack:
        if request.param == "proxy":
            listed = [word for fix in fixes for word in ("--fix", fix)]
            url = stack.enter_context(proxy_process(url, otlp_sink.url, *listed)).url
        else:
            cachewhy.instrument(endpoint=otlp_sink.url, fixes=fixes, capture="text")
        if request.param == "raising":
            options["event_hooks"] = {"response": [httpx2.Response.raise_for_status]}
        library = httpx if request.param == "httpx" else httpx2
        client = stack.enter_context(library.Client(base_url=url, verify=False, **options))

        async def send_async(path, body):
            async with httpx2.AsyncClient(base_url=url, verify=False) as waiting:
                return (await waiting.post(path, json=body)).status_code

        def send(app=None):
            if app is None:
                stack.close()
                return outcomes(otlp_sink)
            if request.param == "async":
                return asyncio.run(send_async(app.path, app.request()))
            if request.param == "streamed":
                with client.stream("POST", app.path, json=app.request()) as response:
                    response.read()
                    return response.status_code
            try:
                return client.post(app.path, json=app.request()).status_code
            except httpx2.HTTPStatusError as error:
                return error.response.status_code

        yield send


def test_a_refused_fix_is_stopped_only_if_the_original_passes(post, app, stub_provider, caplog):
    statuses = []
    for answers in ([], [400, 400], [429], [400], []):
        stub_provider.statuses[:] = answers
        statuses.append(post(app))
    assert statuses == [200, 400, 429, 200, 200]
    changed, _, original, _, _, fallback, later = sent(stub_provider)
    assert is_moved(changed) and changed["prompt_cache_key"] == "cachewhy"
    assert original == fallback == app.request()

    spans = [fixes for _, fixes in post()]
    assert spans[0] == spans[4] == Fixes((APPEND, KEY), (NEVER,))
    assert spans[2] == Fixes((), (APPEND, KEY, NEVER))
    # The stub's refusal quotes the key's field. A client that raises does not let it be read.
    if is_moved(later):
        assert spans[5:] == [Fixes((), (APPEND, NEVER), (KEY,)), Fixes((APPEND,), (NEVER,), (KEY,))]
    else:
        assert spans[5:] == [Fixes((), (NEVER,), (APPEND, KEY))] * 2
    assert "prompt_cache_key" not in later


def test_a_stop_is_logged_and_holds_for_that_model_only(app, stub_provider, otlp_sink, caplog):
    cachewhy.instrument(endpoint=otlp_sink.url, fixes=[APPEND], capture="text")
    stub_provider.statuses.append(400)
    with openai.OpenAI(base_url=f"{stub_provider.url}/v1", max_retries=0) as client:
        for model in ("one", "one", "two"):
            client.chat.completions.create(**app.request() | {"model": model})
    assert list(map(is_moved, sent(stub_provider))) == [True, False, False, True]
    assert "has stopped the fix 'append=Roster' for one at 127.0.0.1" in caplog.text


def test_the_variable_lists_fixes_and_a_stream_still_flows(stub_provider, otlp_sink, monkeypatch):
    monkeypatch.setenv("CACHEWHY_FIXES", f" {APPEND} ; place_marker;")
    cachewhy.instrument(endpoint=otlp_sink.url, capture="hashes")
    app = WireApp("anthropic")
    app.sections["Roster"] = "scout"
    app.say("user", "Hi")
    client = anthropic.Anthropic(base_url=stub_provider.url)
    with client, client.messages.stream(max_tokens=9, **app.request()) as stream:
        assert "".join(stream.text_stream) == "Hello"
    assert "scout" in json.dumps(sent(stub_provider)[0]["messages"])
    assert outcomes(otlp_sink) == [(None, Fixes(("append=…", "place_marker")))]


@pytest.mark.parametrize(
    "headers",
    [
        {"content-digest": "sha-256=:x:"},
        {"authorization": "AWS4-HMAC-SHA256 Credential=a, SignedHeaders=host, Signature=b"},
    ],
)
def test_a_body_that_someone_else_vouched_for_stays(app, stub_provider, otlp_sink, headers):
    cachewhy.instrument(endpoint=otlp_sink.url, fixes=[APPEND], capture="text")
    httpx2.post(stub_provider.url + app.path, json=app.request(), headers=headers, verify=False)
    assert sent(stub_provider) == [app.request()]


def test_a_failure_of_our_own_sends_the_original(
    app, stub_provider, otlp_sink, absorbed, monkeypatch
):
    cachewhy.instrument(endpoint=otlp_sink.url, fixes=[APPEND], capture="text")
    monkeypatch.setattr("cachewhy.layout.rendering.add", lambda *_: 1 / 0)
    httpx2.post(stub_provider.url + app.path, json=app.request(), verify=False)
    assert sent(stub_provider) == [app.request()]
    assert isinstance(absorbed.pop(), ZeroDivisionError)


def test_a_limit_matches_any_frame_of_the_stack(app, stub_provider, otlp_sink):
    fixes = ["append@…test_sending.py:support=Roster"]
    cachewhy.instrument(endpoint=otlp_sink.url, fixes=fixes, capture="hashes")

    def ask():
        httpx2.post(stub_provider.url + app.path, json=app.request(), verify=False)

    def support():
        ask()

    support()
    ask()
    assert list(map(is_moved, sent(stub_provider))) == [True, False]


@pytest.mark.parametrize("check_first", [True, False])
def test_the_pytest_check_judges_the_fixed_requests(app, stub_provider, otlp_sink, check_first):
    with ExitStack() as stack:
        check = stack.enter_context(PromptCache()) if check_first else None
        cachewhy.instrument(endpoint=otlp_sink.url, fixes=[APPEND], capture="text")
        check = check or stack.enter_context(PromptCache())
        for roster in ("scout", "scout", "clerk"):
            app.sections["Roster"] = roster
            httpx2.post(stub_provider.url + app.path, json=app.request(), verify=False)
            app.use_tool()
        assert check.failure() is None
    assert [fixes.applied for _, fixes in outcomes(otlp_sink)] == [(APPEND,)] * 3
