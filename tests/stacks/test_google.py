"""google-genai against a stub of the Gemini API and Vertex."""

import asyncio

import aiohttp
import httpx2
import pytest
from google import genai
from google.genai import types
from google.oauth2.credentials import Credentials

from tests.support.clouds import GEMINI_USAGE

MODEL = "gemini-2.5-flash"
READ = types.FunctionDeclaration(name="read", parameters_json_schema={"type": "object"})
REQUEST = {
    "model": MODEL,
    "contents": [
        types.UserContent(["Look", types.Part.from_bytes(data=b"png", mime_type="image/png")]),
        types.ModelContent(types.Part.from_function_call(name="read", args={"file_name": "a"})),
        types.UserContent(types.Part.from_function_response(name="read", response={"text": "A"})),
    ],
    "config": {"system_instruction": "Be brief.", "tools": [{"function_declarations": [READ]}]},
}


def connect(clouds, vertex=False, **options):
    account = {"project": "shop", "location": "us-central1", "credentials": Credentials("dummy")}
    return genai.Client(
        vertexai=vertex,
        http_options={"base_url": clouds.url, **options},
        **(account if vertex else {"api_key": "dummy"}),
    )


def check(text, calls, streamed):
    [call] = calls
    assert (text, call.model, call.prompt.kinds) == ("Hello", MODEL, "TSUMCR")
    assert (call.usage, call.streamed, call.abandoned) == (GEMINI_USAGE, streamed, False)


@pytest.mark.parametrize("vertex", [False, True], ids=["api", "vertex"])
@pytest.mark.parametrize("streamed", [False, True], ids=["plain", "streamed"])
def test_sync(clouds, observe, vertex, streamed):
    def ask():
        with connect(clouds, vertex) as client:
            if streamed:
                return "".join(c.text for c in client.models.generate_content_stream(**REQUEST))
            return client.models.generate_content(**REQUEST).text

    check(*observe(ask), streamed)


@pytest.mark.parametrize("stack", [aiohttp.ClientSession, httpx2.AsyncClient])
@pytest.mark.parametrize("streamed", [False, True], ids=["plain", "streamed"])
def test_async(clouds, observe, stack, streamed):
    clouds.gzip = True

    async def ask():
        options = {"httpx_async_client": stack()} if stack is httpx2.AsyncClient else {}
        async with connect(clouds, **options).aio as client:
            assert client._api_client._use_aiohttp() == (stack is aiohttp.ClientSession)
            if streamed:
                chunks = await client.models.generate_content_stream(**REQUEST)
                return "".join([chunk.text async for chunk in chunks])
            return (await client.models.generate_content(**REQUEST)).text

    check(*observe(lambda: asyncio.run(ask())), streamed)
