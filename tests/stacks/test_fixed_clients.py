"""Fixes under the other HTTP stacks, and under clients that sign their requests."""

import asyncio
import json
from contextlib import closing
from datetime import datetime
from types import SimpleNamespace

import aiohttp
import anthropic
import pytest
from botocore import auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from google import genai
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

import cachewhy
from testbed.wire_app import RULES, WireApp, parts
from tests.stacks.test_boto3 import CLAUDE, connect
from tests.support.sdk import PATIENCE_SECONDS

ROSTER = "## Roster\nscout"
SYSTEM = f"{RULES}\n\n{ROSTER}"


def converse(url):
    with closing(connect(url)) as client:
        messages = [{"role": "user", "content": [{"text": "Hi"}]}]
        events = client.converse_stream(
            modelId=CLAUDE, system=[{"text": SYSTEM}], messages=messages
        )
        list(events["stream"])


def claude_on_bedrock(url):
    keys = {"aws_access_key": "dummy", "aws_secret_key": "dummy", "aws_region": "us-east-1"}
    request = {"max_tokens": 9, "system": SYSTEM, "messages": [{"role": "user", "content": "Hi"}]}

    async def ask():
        async with anthropic.AsyncAnthropicBedrock(base_url=url, max_retries=0, **keys) as client:
            await client.messages.create(model=CLAUDE, **request)

    asyncio.run(ask())


def gemini(url):
    async def ask():
        async with genai.Client(api_key="dummy", http_options={"base_url": url}).aio as client:
            config = {"system_instruction": SYSTEM}
            await client.models.generate_content(model="gemini-3", contents="Hi", config=config)

    asyncio.run(ask())


def plain_aiohttp(url):
    app = WireApp("chat")
    app.sections["Roster"] = "scout"
    app.say("user", "Hi")

    async def ask():
        async with aiohttp.ClientSession(raise_for_status=True) as session:
            await (await session.post(url + app.path, json=app.request())).read()

    asyncio.run(ask())


def is_signed_rightly(url, request, monkeypatch):
    """As the server would check it, from what arrived."""
    headers, given = request.headers, request.headers["authorization"]
    names = given.partition("SignedHeaders=")[2].partition(",")[0].split(";")
    signed_at = datetime.strptime(headers["x-amz-date"], auth.SIGV4_TIMESTAMP)
    monkeypatch.setattr(auth, "get_current_datetime", lambda: signed_at)
    again = AWSRequest("POST", url + request.path, {n: headers[n] for n in names}, request.body)
    auth.SigV4Auth(Credentials("dummy", "dummy"), "bedrock", "us-east-1").add_auth(again)
    return again.headers["Authorization"] == given


@pytest.mark.parametrize("ask", [converse, claude_on_bedrock, gemini, plain_aiohttp])
def test_a_fix_is_applied_signed_and_withdrawn_when_refused(ask, clouds, otlp_sink, monkeypatch):
    arrived, serve = [], clouds.serve

    def note(request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        arrived.append(SimpleNamespace(headers=headers, path=request.path, body=request.body))
        serve(request)

    monkeypatch.setattr(clouds, "serve", note)
    cachewhy.instrument(endpoint=otlp_sink.url, capture="hashes", fixes=["append=Roster"])
    ask(clouds.url)
    clouds.statuses.append(400)
    ask(clouds.url)
    ask(clouds.url)

    moved = [ROSTER in parts(json.loads(request.body))[2] for request in arrived]
    assert moved == [True, True, False, False]
    assert {request.headers["content-type"] for request in arrived} == {"application/json"}
    if ask in (converse, claude_on_bedrock):
        assert all(is_signed_rightly(clouds.url, request, monkeypatch) for request in arrived)
    assert cachewhy.flush(PATIENCE_SECONDS)
    told = [(len(call.fixes.applied), len(call.fixes.stopped)) for call in otlp_sink.calls]
    assert told == [(1, 0), (1, 0), (0, 1), (0, 1)]


def test_trim_takes_langchains_own_messages():
    history = [SystemMessage("Be brief.")]
    for turn in range(6):
        call = {"name": "read", "args": {}, "id": f"c{turn}"}
        history += [HumanMessage("Go on"), AIMessage("", tool_calls=[call])]
        history += [ToolMessage("Nothing.", tool_call_id=call["id"]), AIMessage("Done.")]
    assert cachewhy.Layout("anthropic").trim(history, 9) == [history[0], *history[-8:]]
