"""Claude on Bedrock and Vertex, and OpenAI on Azure, through the vendors' own clients."""

import anthropic
import openai
import pytest

from tests.support.clouds import BEDROCK_USAGE
from tests.support.stub_provider import USAGE, StubProvider

MESSAGES = [{"role": "user", "content": "Hi"}]
each_mode = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])


def ask_claude(client, model, stream):
    request = {"model": model, "max_tokens": 9, "system": "Be brief.", "messages": MESSAGES}
    if not stream:
        return client.messages.create(**request).content[0].text
    with client.messages.stream(**request) as events:
        return "".join(events.text_stream)


@each_mode
def test_claude_on_bedrock(clouds, observe, stream):
    model = "global.anthropic.claude-sonnet-4-5-20250929-v1:0"
    keys = {"aws_access_key": "dummy", "aws_secret_key": "dummy", "aws_region": "us-east-1"}
    client = anthropic.AnthropicBedrock(base_url=clouds.url, **keys)
    text, [call] = observe(lambda: ask_claude(client, model, stream))
    assert (text, call.model, call.prompt.kinds) == ("Hello", model, "SU")
    assert (call.usage, call.streamed, call.abandoned) == (BEDROCK_USAGE, stream, False)


@each_mode
def test_claude_on_vertex(clouds, observe, stream, monkeypatch):
    def serve_messages(request):
        request.path += "/messages"
        StubProvider.serve(clouds, request)

    monkeypatch.setattr(clouds, "serve", serve_messages)
    model = "claude-sonnet-4-5@20250929"
    account = {"region": "us-east5", "project_id": "shop", "access_token": "dummy"}
    client = anthropic.AnthropicVertex(base_url=clouds.url, **account)
    text, [call] = observe(lambda: ask_claude(client, model, stream))
    assert (text, call.model, call.prompt.kinds) == ("Hello", model, "SU")
    assert (call.usage, call.streamed) == (USAGE["messages"], stream)


def test_azure_deployments_are_routes_to_the_model_that_answers(clouds, observe):
    client = openai.AzureOpenAI(azure_endpoint=clouds.url, api_key="dummy", api_version="2025-04")
    create = client.chat.completions.create
    _, [east, west] = observe(lambda: [create(model=m, messages=MESSAGES) for m in ("e", "w")])
    assert (east.usage, east.served_model, west.served_model) == (USAGE["chat"], "stub", "stub")
    assert east.caching.route["deployment"] != west.caching.route["deployment"]


def test_azure_responses(clouds, observe):
    client = openai.AzureOpenAI(azure_endpoint=clouds.url, api_key="dummy", api_version="2025-04")
    text, [call] = observe(lambda: client.responses.create(model="east", input="Hi").output_text)
    assert (text, call.usage) == ("Hello", USAGE["responses"])
