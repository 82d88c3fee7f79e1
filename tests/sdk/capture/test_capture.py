"""The vendors' real clients, against a stub of their APIs."""

import asyncio
import gc
import ssl
import time
import weakref
from contextlib import asynccontextmanager

import anthropic
import httpx
import httpx2
import openai
import pytest

import cachewhy
from tests.support.stub_provider import USAGE

MESSAGES = [{"role": "user", "content": "Hi"}]
ARGUMENTS = {
    "messages": {"model": "stub", "max_tokens": 9, "messages": MESSAGES},
    "chat": {"model": "stub", "messages": MESSAGES},
    "responses": {"model": "stub", "input": "Hi"},
}
FORMATS = {"messages": "anthropic-messages", "chat": "openai-chat", "responses": "openai-responses"}
EVENTS = {"messages": 6, "chat": 4, "responses": 5}
# Loading the system's certificates for each client would take most of these tests' time.
NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

each_api = pytest.mark.parametrize("api", ARGUMENTS)
each_encoding = pytest.mark.parametrize("gzip", [False, True], ids=["identity", "gzip"])


def resource(api, url, http, max_retries=0):
    sync = isinstance(http, httpx2.Client | httpx.Client)
    options = {"api_key": "dummy", "http_client": http, "max_retries": max_retries}
    if api == "messages":
        vendor = anthropic.Anthropic if sync else anthropic.AsyncAnthropic
        return vendor(base_url=url, **options).messages
    client = (openai.OpenAI if sync else openai.AsyncOpenAI)(base_url=f"{url}/v1", **options)
    return client.chat.completions if api == "chat" else client.responses


@pytest.fixture
def connect(stub_provider):
    with httpx2.Client(verify=NO_CERTIFICATES) as http:
        yield lambda api, url=stub_provider.url, **options: resource(api, url, http, **options)


@pytest.fixture
def connect_async(stub_provider):
    @asynccontextmanager
    async def connected(api, library=httpx2):
        async with library.AsyncClient(verify=NO_CERTIFICATES) as http:
            yield resource(api, stub_provider.url, http)

    return connected


@pytest.fixture
def no_cycle_collector():
    gc.disable()
    yield
    gc.enable()


def assert_whole(spans, api, streamed):
    [call] = [received.call for received in spans]
    assert (call.format, call.model, call.prompt.kinds) == (FORMATS[api], "stub", "U")
    assert (call.usage, call.streamed) == (USAGE[api], streamed)
    assert (call.abandoned, call.error) == (False, None)


@each_api
@each_encoding
@pytest.mark.parametrize("style", ["plain", "streamed", "helper"])
def test_a_sync_call_makes_one_span(api, gzip, style, stub_provider, connect, exported):
    stub_provider.gzip = gzip
    if style == "helper":
        with connect(api).stream(**ARGUMENTS[api]) as stream:
            answer = list(stream)
    else:
        answer = list(connect(api).create(**ARGUMENTS[api], stream=style == "streamed"))
    assert "Hello" in repr(answer)
    assert_whole(exported(), api, streamed=style != "plain")


@each_api
@each_encoding
@pytest.mark.parametrize("style", ["plain", "streamed", "helper"])
def test_an_async_call_makes_one_span(api, gzip, style, stub_provider, connect_async, exported):
    stub_provider.gzip = gzip

    async def call():
        async with connect_async(api) as client:
            if style == "plain":
                return await client.create(**ARGUMENTS[api])
            if style == "streamed":
                return [event async for event in await client.create(**ARGUMENTS[api], stream=True)]
            async with client.stream(**ARGUMENTS[api]) as stream:
                return [event async for event in stream]

    assert "Hello" in repr(asyncio.run(call()))
    assert_whole(exported(), api, streamed=style != "plain")


@each_encoding
@pytest.mark.parametrize("streamed", [False, True])
def test_the_older_httpx_is_observed_too(gzip, streamed, stub_provider, connect_async, exported):
    stub_provider.gzip = gzip
    with httpx.Client(verify=NO_CERTIFICATES) as http:
        list(resource("chat", stub_provider.url, http).create(**ARGUMENTS["chat"], stream=streamed))

    async def call():
        async with connect_async("chat", httpx) as client:
            answer = await client.create(**ARGUMENTS["chat"], stream=streamed)
            return [event async for event in answer] if streamed else answer

    asyncio.run(call())
    first, second = exported()
    assert_whole([first], "chat", streamed)
    assert_whole([second], "chat", streamed)


@each_api
@each_encoding
def test_requests_and_answers_are_unchanged(api, gzip, stub_provider, connect, otlp_sink):
    stub_provider.gzip = gzip
    client = connect(api)

    def calls():
        return client.create(**ARGUMENTS[api]), list(client.create(**ARGUMENTS[api], stream=True))

    before = calls()
    cachewhy.instrument(endpoint=otlp_sink.url)
    assert calls() == before
    assert stub_provider.requests[:2] == stub_provider.requests[2:]


def test_a_span_covers_its_stream_and_notes_the_first_byte(stub_provider, connect, exported):
    stub_provider.hold_after = 1
    began = time.time()
    stream = connect("chat").create(**ARGUMENTS["chat"], stream=True)
    next(stream)  # Never returns if chunks are held back.
    first_byte = time.time()
    time.sleep(0.05)
    stub_provider.released.set()
    list(stream)
    ended = time.time()

    [received] = exported()
    start, end = received.otlp.start_time_unix_nano / 1e9, received.otlp.end_time_unix_nano / 1e9
    assert began < start < start + received.call.first_byte_seconds < first_byte + 0.01
    assert first_byte + 0.04 < end < ended + 0.01
    assert stream.response.elapsed.total_seconds() > 0.04


@each_encoding
def test_a_closed_stream_is_abandoned_and_keeps_its_counts(gzip, stub_provider, connect, exported):
    stub_provider.gzip, stub_provider.hold_after = gzip, 1
    with connect("messages").create(**ARGUMENTS["messages"], stream=True) as stream:
        next(stream)
        assert exported() == []
    [received] = exported()
    assert (received.call.abandoned, received.call.error) == (True, None)
    assert received.call.usage.cache_read_tokens == 1000


@each_api
@pytest.mark.parametrize("events_read", [0, 1])
def test_a_dropped_stream_is_released_at_once(
    api, events_read, stub_provider, connect, exported, no_cycle_collector
):
    stub_provider.hold_after = 1
    stream = connect(api).create(**ARGUMENTS[api], stream=True)
    response = weakref.ref(stream.response)
    if events_read:
        next(stream)
    del stream
    assert response() is None
    assert [received.call.abandoned for received in exported()] == [True]


def test_a_dropped_async_stream_is_finalized_quietly(
    stub_provider, connect_async, exported, caplog
):
    stub_provider.hold_after = 1

    async def call():
        async with connect_async("chat") as client:
            await anext(await client.create(**ARGUMENTS["chat"], stream=True))
            gc.collect()
            await asyncio.sleep(0.05)

    asyncio.run(call())
    assert [received.call.abandoned for received in exported()] == [True]
    assert caplog.messages == []


@each_api
def test_a_stream_closed_after_its_final_event_is_whole(api, stub_provider, connect, exported):
    stub_provider.hold_after = EVENTS[api]
    with connect(api).create(**ARGUMENTS[api], stream=True) as stream:
        for _ in range(EVENTS[api]):
            next(stream, None)
    assert_whole(exported(), api, streamed=True)


@pytest.mark.parametrize("ending", ["hold_after", "cut_after"])
def test_trouble_after_the_final_event_is_no_error(ending, stub_provider, connect_async, exported):
    setattr(stub_provider, ending, EVENTS["chat"])

    async def call():
        async with connect_async("chat") as client:
            return [event async for event in await client.create(**ARGUMENTS["chat"], stream=True)]

    asyncio.run(call())
    assert_whole(exported(), "chat", streamed=True)


@pytest.mark.parametrize(
    ("hold_after", "abandoned", "error"), [(0, False, "CancelledError"), (1, True, None)]
)
def test_a_cancelled_call_makes_a_span(
    hold_after, abandoned, error, stub_provider, connect_async, exported
):
    stub_provider.hold_after = hold_after
    events = []

    async def read():
        async with connect_async("chat") as client:
            async for event in await client.create(**ARGUMENTS["chat"], stream=True):
                events.append(event)

    async def cancel():
        task = asyncio.create_task(read())
        while not stub_provider.requests or len(events) < hold_after:
            await asyncio.sleep(0.01)
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel())
    assert [(s.call.abandoned, s.call.error) for s in exported()] == [(abandoned, error)]


@each_api
def test_each_attempt_makes_a_span(api, stub_provider, connect, exported):
    stub_provider.statuses = [429, 500]
    connect(api, max_retries=2).create(**ARGUMENTS[api])
    assert [received.call.error for received in exported()] == ["429", "500", None]
    assert [received.otlp.status.code for received in exported()] == [2, 2, 0]


def test_a_refused_connection_is_raised_and_recorded(connect, nowhere, exported):
    with pytest.raises(openai.APIConnectionError) as raised:
        connect("chat", nowhere).create(**ARGUMENTS["chat"])
    assert type(raised.value.__cause__) is httpx2.ConnectError
    assert [received.call.error for received in exported()] == ["ConnectError"]


def test_a_broken_stream_is_raised_and_recorded(stub_provider, connect, connect_async, exported):
    stub_provider.cut_after = 1

    async def call():
        async with connect_async("chat") as client:
            return [event async for event in await client.create(**ARGUMENTS["chat"], stream=True)]

    with pytest.raises(openai.APIConnectionError):
        list(connect("chat").create(**ARGUMENTS["chat"], stream=True))
    with pytest.raises(openai.APIConnectionError):
        asyncio.run(call())
    assert [received.call.error for received in exported()] == ["RemoteProtocolError"] * 2


def test_a_response_that_an_event_hook_read_is_observed(stub_provider, exported):
    with httpx2.Client(event_hooks={"response": [httpx2.Response.read]}) as http:
        list(resource("chat", stub_provider.url, http).create(**ARGUMENTS["chat"], stream=True))
    assert_whole(exported(), "chat", streamed=True)


def test_other_requests_are_left_alone(stub_provider, exported):
    with httpx2.Client(base_url=stub_provider.url) as http:
        http.get("/v1/chat/completions")
        http.post("/v1/embeddings", json={})
        http.post("/v1/chat/completions", content=iter([b"{", b"}"]))
    assert stub_provider.requests[2].body == b"{}"
    assert exported() == []


def test_each_task_keeps_its_own_conversation(connect_async, exported):
    async def call(conversation):
        async with connect_async("chat") as client:
            with cachewhy.conversation(conversation):
                await client.create(model=f"for-{conversation}", messages=MESSAGES)
            await client.create(model="outside", messages=MESSAGES)

    async def both():
        await asyncio.gather(call("a"), call(7))

    asyncio.run(both())
    found = {(received.call.model, received.call.conversation) for received in exported()}
    assert found == {("for-a", "a"), ("for-7", "7"), ("outside", None)}
