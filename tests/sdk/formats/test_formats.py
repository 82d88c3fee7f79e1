"""What the readers make of each provider's bodies."""

import json
import random

import httpx2
import pytest

from cachewhy import formats
from cachewhy.fingerprint.fingerprinter import Fingerprinter
from cachewhy.model.call import Usage
from cachewhy.model.exchange import Exchange
from cachewhy.model.outline import Capture
from tests.support import clouds
from tests.support.clouds import BEDROCK_USAGE, GEMINI_USAGE, sse

HOST = "http://127.0.0.1"
CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
CONVERSE, GEMINI = "/model/m/converse", "/v1/models/m:generateContent"
CLAUDE, NOVA = "/model/us.anthropic.claude/invoke", "/model/us.amazon.nova-lite/invoke"
MARK = {"cache_control": {"type": "ephemeral"}}
READ, WRITTEN = Usage(100, 80, None, 7), Usage(100, 80, 15, 7)


def chat(details=None, **fields):
    usage = {"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": details}
    return {"usage": usage | fields}


DIALECTS = {
    "openai": (chat({"cached_tokens": 80}), READ),
    "openrouter": (chat({"cached_tokens": 80, "cache_write_tokens": 15}), WRITTEN),
    "deepseek": (chat(prompt_cache_hit_tokens=80, prompt_cache_miss_tokens=20), READ),
    "moonshot": (chat(cached_tokens=80), READ),
    "mistral": (chat(num_cached_tokens=80), READ),
    "litellm": (chat(cache_read_input_tokens=80, cache_creation_input_tokens=15), WRITTEN),
    "vllm": (chat({"cached_tokens": 80, "created_cache_tokens": 15}), WRITTEN),
    "sglang unreported": (chat(), Usage(100, None, None, 7)),
    "a true zero": (chat({"cached_tokens": 0}), Usage(100, 0, None, 7)),
    "llama.cpp": ({"timings": {"prompt_n": 20, "cache_n": 80, "predicted_n": 7}}, READ),
    **{
        name: (
            chat(total_tokens=total, completion_tokens_details={"reasoning_tokens": 5}),
            Usage(100, None, None, output),
        )
        for name, total, output in (("xai", 112, 12), ("reasoning included", 107, 7))
    },
}
_COUNTS = {"input_tokens": 100, "output_tokens": 7}
_RESPONSE = {"usage": _COUNTS | {"input_tokens_details": {"cached_tokens": 80}}}
_START = {"input_tokens": 5, "cache_read_input_tokens": 80, "cache_creation_input_tokens": 15}
_MESSAGE_EVENTS = sse(
    {"type": "message_start", "message": {"usage": _START | {"output_tokens": 1}}},
    {"type": "message_delta", "usage": {"input_tokens": None, "output_tokens": 7}},
)
# Path, whole answer, the same as a stream, and its counts.
ANSWERS = {
    **{n: (CHAT, body, sse(body, "[DONE]"), usage) for n, (body, usage) in DIALECTS.items()},
    "responses": (RESPONSES, _RESPONSE, sse({"response": _RESPONSE}), READ),
    "messages": (MESSAGES, {"usage": _START | {"output_tokens": 7}}, _MESSAGE_EVENTS, WRITTEN),
    "converse": (CONVERSE, *clouds.converse(), BEDROCK_USAGE),
    "claude on bedrock": (CLAUDE, *clouds.claude(), BEDROCK_USAGE),
    "nova": (NOVA, *clouds.nova(), BEDROCK_USAGE),
    "gemini": (GEMINI, *clouds.gemini(), GEMINI_USAGE),
}


def read(path, request=None, response=b""):
    body = json.dumps(request).encode()
    exchange = Exchange(url=HOST + path, request_body=body, response_body=response)
    return Fingerprinter(b"key", Capture.HASHES).call(exchange)[0]


def stream_through_hook(path, chunks, take=None):
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, content=iter(chunks)))
    with httpx2.Client(transport=transport) as http, http.stream("POST", HOST + path) as response:
        received = response.iter_raw()
        return b"".join(received if take is None else (next(received) for _ in range(take)))


@pytest.mark.parametrize("name", ANSWERS)
def test_counts_are_the_same_whole_and_streamed(name):
    path, whole, events, usage = ANSWERS[name]
    calls = [read(path, response=body) for body in (json.dumps(whole).encode(), b"".join(events))]
    assert [(call.usage, call.streamed) for call in calls] == [(usage, False), (usage, True)]


def test_counts_survive_chunks_split_at_random_bytes(exported):
    chance, answers = random.Random(0), 5 * list(ANSWERS.values())
    for path, _, events, _ in answers:
        body = b"".join(events)
        cuts = [0, *sorted(chance.sample(range(1, len(body)), chance.randint(1, 40))), None]
        chunks = [body[cuts[n] : cuts[n + 1]] for n in range(len(cuts) - 1)]
        assert stream_through_hook(path, chunks) == body
    assert [span.call.usage for span in exported()] == [usage for *_, usage in answers]


def test_a_long_stream_that_is_compacted_at_its_final_event_is_whole(exported):
    words = 20_000 * sse({"choices": [{"delta": {"content": "word"}}]})
    body = b"".join([*words, *sse(DIALECTS["openai"][0], "[DONE]")])
    stream_through_hook(CHAT, [body, b""], take=1)
    assert [(span.call.usage, span.call.abandoned) for span in exported()] == [(READ, False)]


@pytest.mark.parametrize("name", ["openai", "claude on bedrock", "converse"])
def test_a_stream_cut_at_any_byte_gives_no_wrong_count(name):
    path, _, events, usage = ANSWERS[name]
    body = b"".join(events)
    counts = {read(path, response=body[:end]).usage.prompt_tokens for end in range(len(body) + 1)}
    assert counts == {None, usage.prompt_tokens}


@pytest.mark.parametrize(
    "path",
    [
        "/v1/messages/count_tokens",
        "/v1/responses/input_tokens",
        "/v1/responses/resp_1/input_items",
        "/api/chat",
        "/search/completions",
        "/v1/models/m:countTokens",
        "/v1/publishers/anthropic/models/count-tokens:rawPredict",
        "/model/amazon.nova-canvas-v1:0/invoke",
        "/model/amazon.nova-2-multimodal-embeddings-v1:0/invoke",
    ],
)
def test_other_operations_are_no_calls(path):
    assert not formats.is_call(HOST + path, b"{}")


def user(*content):
    return {"messages": [{"role": "user", "content": list(content)}]}


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def tools(*definitions):
    return user(text("Hi")) | {"tools": list(definitions)}


def gemini(part, **fields):
    return {"contents": [{"role": "user", "parts": [part]}], **fields}


HI, PLAIN = user(text("Hi")), {"messages": [{"content": "Hi", "role": "user"}]}
A, B, PART = {"name": "a"}, {"name": "b"}, {"text": "Hi"}
SPELLINGS = {
    "a string for a text part": (CHAT, HI, PLAIN),
    "a string for a message": (RESPONSES, {"input": "Hi"}, {"input": HI["messages"]}),
    "a marker": (MESSAGES, PLAIN, user(text("Hi", **MARK))),
    "a marker on a tool": (MESSAGES, tools(A), tools(A | MARK)),
    "a deferred tool": (MESSAGES, tools(A), tools(A, B | {"defer_loading": True})),
    "a deferred tool in a namespace": (
        CHAT,
        tools({"type": "namespace", "tools": [A]}),
        tools({"type": "namespace", "tools": [A, B | {"defer_loading": True}]}),
    ),
    "legacy functions": (CHAT, tools({"function": A}), HI | {"functions": [A]}),
    "a cache point": (CONVERSE, user(PART), user(PART, {"cachePoint": {"type": "default"}})),
    "a sampling setting": (CHAT, HI, HI | {"temperature": 1, "stream": True}),
    "snake case": (
        GEMINI,
        gemini({"functionCall": A}, systemInstruction={"parts": [PART]}),
        gemini({"function_call": A}, system_instruction={"parts": [PART]}),
    ),
    "an object for a list": (
        GEMINI,
        gemini(PART, tools=[{"functionDeclarations": [A]}]),
        {"contents": {"parts": PART}, "tools": {"function_declarations": A}},
    ),
}
EDITS = {
    "a space": (CHAT, HI, user(text("Hi "))),
    "a role": (CHAT, PLAIN, {"messages": [{"role": "system", "content": "Hi"}]}),
    "the order of tools": (MESSAGES, tools(A, B), tools(B, A)),
    "the order of a schema's keys": (
        MESSAGES,
        tools(A | {"input_schema": {"x": 1, "y": 2}}),
        tools(A | {"input_schema": {"y": 2, "x": 1}}),
    ),
    "a legacy function call": (
        CHAT,
        *({"messages": [{"role": "assistant", "function_call": call}]} for call in (A, B)),
    ),
    "an effort in a message without content": (
        MESSAGES,
        *({"messages": [{"role": "system", "output_config": {"effort": e}}]} for e in "ab"),
    ),
    "an image": (CONVERSE, user({"image": {"source": "a"}}), user({"image": {"source": "b"}})),
    "the case of an argument": (
        GEMINI,
        gemini({"functionCall": {"args": {"file_name": 1}}}),
        gemini({"functionCall": {"args": {"fileName": 1}}}),
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spelling_leaves_hashes_alone(name):
    path, *requests = SPELLINGS[name]
    before, after = (read(path, request).prompt.hashes for request in requests)
    assert before == after != []


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_changes_a_hash(name):
    path, *requests = EDITS[name]
    before, after = (read(path, request).prompt.hashes for request in requests)
    assert before != after
    assert len(before) == len(after)


@pytest.mark.parametrize("trailing", [False, True])
def test_counts_are_found_in_a_stream_of_many_events(trailing):
    start = {"type": "message_start", "message": {"usage": _START | {"output_tokens": 1}}}
    end = {"type": "message_delta", "usage": {"output_tokens": 7}}
    deltas = [{"type": "content_block_delta"}] * 50
    # Behind the final counts, more events than any provider sends.
    stream = sse({"type": "ping"}, start, *deltas, end, *(deltas if trailing else deltas[:1]))
    exchange = Exchange(url=HOST + MESSAGES, request_body=b"{}", response_body=b"".join(stream))

    assert Fingerprinter(b"key", Capture.HASHES).call(exchange)[0].usage == WRITTEN
