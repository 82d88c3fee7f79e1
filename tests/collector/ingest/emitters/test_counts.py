"""Each emitter's way to count gives the provider's counts."""

import json

import pytest
from google.protobuf.json_format import MessageToJson

from cachewhy.model.call import Usage
from cachewhy_collector.recordings.analysis import analyze
from tests.collector.ingest.emitters.emitted import RULES, export, send, span, usage_only

BOTOCORE = "opentelemetry.instrumentation.botocore.bedrock-runtime"
OPENLLMETRY = "opentelemetry.instrumentation.bedrock"
READ, WRITE = "gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_creation.input_tokens"
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 50}
CONVERSE = CHAT | {"rpc.method": "ConverseStream"}
STREAMED = {
    "ai.operationId": "ai.streamObject.doStream",
    "ai.usage.inputTokens": 50,
    "ai.usage.cachedInputTokens": 9,
}


def generation(usage, given=None, type="generation"):
    found = {"type": type, "usage_details": json.dumps(usage), "input": json.dumps(given)}
    return {f"langfuse.observation.{name}": value for name, value in found.items()}


def call_of(collector, attributes, scope="tracer", version="", **fields):
    request = export([span(attributes, **fields)], scope)
    request.resource_spans[0].scope_spans[0].scope.version = version
    assert collector.post(request.SerializeToString()).content == b""
    [stored] = collector.calls()
    return stored.call


@pytest.mark.parametrize(
    ("scope", "version", "attributes", "usage"),
    [
        ("pydantic-ai", "2.85.0", CHAT, Usage(50, 0)),
        ("pydantic-ai", "2.85.0", {"gen_ai.operation.name": "chat"}, Usage()),
        ("pydantic-ai", "1.0", CHAT | {"gen_ai.usage.details.cache_read_tokens": 9}, Usage(50, 9)),
        ("litellm", "", CHAT, Usage(50)),
        ("litellm", "", CHAT | {WRITE: 40}, Usage(50, 0, 40)),
        ("ai", "", STREAMED | {"ai.model.provider": "openai.chat"}, Usage(50, 9)),
        ("ai", "", STREAMED | {"ai.model.provider": "anthropic.messages"}, Usage(50)),
        (OPENLLMETRY, "0.62.4", CHAT | {READ: 10, WRITE: 20}, Usage(80, 10, 20)),
        (OPENLLMETRY, "0.62.4", CHAT, Usage(50)),
        (BOTOCORE, "0.66b2", CONVERSE | {READ: 6000}, Usage(6050, 6000)),
        (BOTOCORE, "0.66b2", CONVERSE | {WRITE: 6000}, Usage(6050, 0, 6000)),
        (BOTOCORE, "0.66b2", CONVERSE, Usage(50, 0)),
        # It has no cache counts in older versions, or for the other method.
        (BOTOCORE, "0.65b0", CONVERSE, Usage(50)),
        (BOTOCORE, "0.66b2", CHAT | {"rpc.method": "InvokeModel"}, Usage(50)),
    ],
)
def test_what_an_emitter_is_known_to_leave_out_is_put_back(
    collector, scope, version, attributes, usage
):
    assert call_of(collector, attributes, scope, version).usage == usage


@pytest.mark.parametrize(
    ("details", "usage"),
    [
        ({"input": 50, "output": 7, "total": 57}, Usage(50, None, None, 7)),
        ({"input": 50, "cache_read_input_tokens": 900}, Usage(950, 900)),
        ({"input": 50, "input_cached_tokens": 900, "input_audio_tokens": 1}, Usage(951, 900)),
        ({"input": 5, "input_cache_read": 90, "input_cache_creation_1h": 9}, Usage(104, 90, 9)),
        ({"input": 950, "input_priority": 50, "input_priority_cache_read": 900}, Usage(950, 900)),
        ({"prompt_tokens": 950, "prompt_tokens_details": {"cached_tokens": 900}}, Usage(950, 900)),
        ({"prompt_tokens": 950, "prompt_tokens_details": None}, Usage(950)),
        ({"input_tokens": 950, "input_tokens_details": {"cached_tokens": 900}}, Usage(950, 900)),
        ({"input_tokens": 5, "cache_creation_input_tokens": 90}, Usage(95, 0, 90)),
    ],
)
def test_langfuses_parts_add_up_to_the_prompt(collector, details, usage):
    assert call_of(collector, generation(details)).usage == usage


@pytest.mark.parametrize("given", ["Why?", {"id": 7}, [{"role": "user", "content": "Why?"}]])
def test_what_an_application_gave_langfuse_is_not_taken_for_the_whole_prompt(collector, given):
    assert call_of(collector, generation({"input": 50}, given)).unseen == ("prompt", "caching")


@pytest.mark.parametrize(
    "attributes",
    [
        generation({"input": 50}, type="embedding"),
        {"ai.operationId": "ai.streamText", "ai.usage.inputTokens": 50},
        {"ai.operationId": "ai.embed.doEmbed", "ai.usage.tokens": 50},
        {"span.type": "interaction", "input_tokens": 50},
    ],
)
def test_totals_and_embeddings_are_no_calls(collector, attributes):
    assert send(collector, [span(attributes)]).calls() == []


def test_claude_codes_documented_attributes_are_read(collector):
    attributes = {
        "gen_ai.system": "anthropic",
        "gen_ai.request.model": "claude-opus-4-7",
        "session.id": "evening",
        "ttft_ms": 750,
        "input_tokens": 3,
        "cache_read_tokens": 6000,
        "cache_creation_tokens": 20,
        "output_tokens": 5,
    }
    call = call_of(collector, attributes, name="claude_code.llm_request")
    assert (call.usage, call.first_byte_seconds) == (Usage(6023, 6000, 20, 5), 0.75)
    assert (call.model, call.conversation) == ("claude-opus-4-7", "evening")


def test_a_hit_rate_leaves_out_a_read_of_more_than_the_prompt(tmp_path):
    spans = [span(usage_only(n, RULES, read), n) for n, read in enumerate([1024, 90_000])]
    (path := tmp_path / "spans.json").write_text(MessageToJson(export(spans)))
    assert analyze([path]).hit_rate == 0.5
