"""aiohttp by itself, and as the transport under another hooked library."""

import asyncio
import gc
import json

import aiohttp
import openai
import pytest

import cachewhy
from testbed.loopback import LoopbackServer
from tests.support.stub_provider import USAGE

PATH = "/v1/chat/completions"
BODY = {"model": "stub", "messages": [{"role": "user", "content": "Hi"}]}


def post(clouds, use, **body):
    async def run():
        async with aiohttp.ClientSession(clouds.url) as session:
            return await use(await session.post(PATH, json=BODY | body))

    return asyncio.run(run())


@pytest.mark.parametrize("gzip", [False, True], ids=["identity", "gzip"])
@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
def test_a_call_is_counted(clouds, observe, stream, gzip):
    clouds.gzip = gzip
    answer, [call] = observe(lambda: post(clouds, aiohttp.ClientResponse.read, stream=stream))
    assert b"Hello" in answer
    assert (call.usage, call.prompt.kinds, call.abandoned) == (USAGE["chat"], "U", False)


def test_a_line_is_handed_on_before_the_next_is_sent(clouds, exported):
    clouds.hold_after = 1

    async def read(response):
        first = await response.content.readline()
        clouds.released.set()
        return first, [line async for line in response.content]

    first, rest = post(clouds, read, stream=True)
    assert (b"Hello" in first, rest[-2]) == (True, b"data: [DONE]\n")
    assert [span.call.usage for span in exported()] == [USAGE["chat"]]


def test_a_response_closed_early_is_abandoned(clouds, exported):
    clouds.hold_after = 1

    async def leave(response):
        async with response:
            await response.content.readline()
        return [(span.call.abandoned, span.call.error) for span in exported()]

    assert post(clouds, leave, stream=True) == [(True, None)]


def test_a_dropped_response_is_abandoned(clouds, exported):
    clouds.hold_after = 1
    post(clouds, lambda response: response.content.readline(), stream=True)
    gc.collect()
    assert [(span.call.abandoned, span.call.error) for span in exported()] == [(True, None)]


def test_a_cut_stream_fails_as_it_would_have(clouds, observe):
    clouds.cut_after = 1

    async def read(response):
        with pytest.raises(aiohttp.ClientPayloadError):
            await response.read()

    _, [call] = observe(lambda: post(clouds, read, stream=True))
    assert call.error == "ClientPayloadError"


def test_a_body_that_is_not_json_fails_as_it_would_have(clouds, exported):
    with pytest.raises(TypeError, match="not JSON serializable"):
        post(clouds, None, model=object())
    assert exported() == []


def test_a_call_through_two_hooked_layers_is_one_span(clouds, observe):
    async def ask():
        http = openai.DefaultAioHttpClient()
        async with openai.AsyncOpenAI(base_url=f"{clouds.url}/v1", http_client=http) as client:
            answers = [client.chat.completions.create(**BODY) for _ in range(3)]
            return await asyncio.gather(*answers)

    _, calls = observe(lambda: asyncio.run(ask()))
    assert [call.usage for call in calls] == 3 * [USAGE["chat"]]


def test_the_same_body_sent_again_is_another_call(clouds, exported):
    async def ask():
        async with aiohttp.ClientSession() as session:
            for _ in range(2):
                await (await session.post(clouds.url + PATH, data=json.dumps(BODY))).read()

    asyncio.run(ask())
    assert len(exported()) == 2


def test_headers_from_an_iterator_reach_the_server(clouds, exported):
    async def ask():
        async with aiohttp.ClientSession(clouds.url) as session:
            await (await session.post(PATH, json=BODY, headers=iter([("x-tag", "a")]))).read()

    asyncio.run(ask())
    assert (clouds.requests[0].headers["x-tag"], len(exported())) == ("a", 1)


def test_uninstrument_restores_the_session(otlp_sink):
    original = aiohttp.ClientSession._request
    cachewhy.instrument(endpoint=otlp_sink.url)
    assert aiohttp.ClientSession._request is not original
    cachewhy.uninstrument()
    assert aiohttp.ClientSession._request is original


def test_the_result_of_a_background_response_is_seen(exported):
    class Finished(LoopbackServer):
        def serve(self, request):
            request.reply(200, b'{"id": "resp_1", "usage": {"input_tokens": 9}}')

    async def poll(url):
        async with aiohttp.ClientSession(url) as session:
            return await (await session.get("/v1/responses/resp_1")).read()

    with Finished() as server:
        asyncio.run(poll(server.url))
    assert [(s.call.format, s.call.usage.prompt_tokens) for s in exported()] == [
        ("openai-result", 9)
    ]
