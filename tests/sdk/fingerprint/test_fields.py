"""What a call tells of everything besides prose: settings, usage details and blocks' fields."""

import json

import pytest

from cachewhy.fingerprint.fingerprinter import Fingerprinter
from cachewhy.formats.body import MAX_SETTINGS
from cachewhy.model.call import Usage
from cachewhy.model.exchange import Exchange
from cachewhy.model.outline import Capture
from cachewhy_collector.ingest.names import Shown
from tests.sdk.formats.test_formats import (
    CHAT,
    CONVERSE,
    GEMINI,
    MESSAGES,
    RESPONSES,
    read,
    text,
    user,
)
from tests.support.clouds import sse

BODIES = {
    CHAT: user(text("Hi")),
    MESSAGES: user(text("Hi")),
    CONVERSE: user({"text": "Hi"}),
    RESPONSES: {"input": "Hi"},
    GEMINI: {"contents": [{"parts": [{"text": "Hi"}]}]},
}


def settings(path, fields):
    return read(path, BODIES[path] | fields).caching.settings


@pytest.mark.parametrize(
    ("path", "keys", "name"),
    [
        *((path, ["next_parameter"], "next_parameter") for path in BODIES),
        (MESSAGES, ["output_config", "task_budget"], "task_budget"),
        (MESSAGES, ["output_config", "format"], "output_format"),
        (CHAT, ["function_call"], "tool_choice"),
        (CHAT, ["reasoning_effort"], "effort"),
        (CHAT, ["Ada Lovelace"], "other_fields"),
        (RESPONSES, ["reasoning", "context"], "reasoning_context"),
        (RESPONSES, ["reasoning", "effort"], "effort"),
        (RESPONSES, ["text", "verbosity"], "verbosity"),
        (CONVERSE, ["toolConfig", "toolChoice"], "tool_choice"),
        (CONVERSE, ["additionalModelRequestFields", "output_config", "effort"], "effort"),
        (GEMINI, ["generation_config", "mediaResolution"], "media_resolution"),
        (GEMINI, ["generationConfig", "responseSchema"], "output_format"),
    ],
)
def test_a_field_is_a_setting_under_its_name(path, keys, name):
    def with_value(value):
        for key in reversed(keys):
            value = {key: value}
        return settings(path, value)

    before, after = with_value({"ada": 1}), with_value({"ada": 2})
    assert list(before) == list(after) == [name]
    assert before != after


@pytest.mark.parametrize("path", BODIES)
def test_harmless_fields_are_no_settings(path):
    sampling = {"maxOutputTokens": 9, "topP": 1, "stopSequences": ["x"]}
    fields = {"max_tokens": 9, "stream": True, "metadata": {"a": 1}, "seed": 1, "thinking": None}
    assert settings(path, fields | {"generationConfig": sampling}) == {}


def test_settings_are_few_and_still_show_a_change_in_any_field():
    fields = {f"field_{n:03}": n for n in range(200)}
    before, after = settings(CHAT, fields), settings(CHAT, fields | {"field_199": 0})
    assert len(before) == MAX_SETTINGS + 1
    assert before != after


@pytest.mark.parametrize("enabled", [True, False])
@pytest.mark.parametrize("in_a_result", [True, False])
def test_citations_are_a_setting_however_long_the_history(enabled, in_a_result):
    block = {"type": "document", "source": {"data": "x"}, "citations": {"enabled": enabled}}
    body = user({"type": "tool_result", "content": [block]} if in_a_result else block)
    fingerprinter = Fingerprinter(b"key", Capture.HASHES)
    for turn in range(30):
        body["messages"] += user(text(f"{turn} " * 500))["messages"]
        call, _ = fingerprinter.call(Exchange(url=MESSAGES, request_body=json.dumps(body).encode()))
        assert ("citations" in call.caching.settings) == enabled


def split(five_minutes, one_hour):
    counts = {"ephemeral_5m_input_tokens": five_minutes, "ephemeral_1h_input_tokens": one_hour}
    return {"usage": {"input_tokens": 3, "cache_creation": counts}}


@pytest.mark.parametrize(
    ("path", "response", "expected"),
    [
        (MESSAGES, split(30, 60), (300, 60)),
        (MESSAGES, split(0, 60), (3600, 60)),
        (MESSAGES, split(30, 0), (300, 0)),
        (MESSAGES, split(0, 0), (None, None)),
        (MESSAGES, split("many", -1), (None, None)),
        (CONVERSE, {"usage": {"cacheDetails": [{"ttl": "1h", "inputTokens": 60}]}}, (3600, 60)),
        (
            RESPONSES,
            {"usage": {"input_tokens_details": {"cache_write_tokens_details": {"ttl_12h": 60}}}},
            (43200, 60),
        ),
    ],
)
def test_usage_tells_how_long_a_write_is_kept(path, response, expected):
    caching = read(path, response=json.dumps(response).encode()).caching
    assert (caching.written_ttl_seconds, caching.long_write_tokens) == expected


def test_what_the_server_cleared_and_compacted_is_added_up():
    passes = [{"type": "compaction", "input_tokens": 900}, {"type": "message", "input_tokens": 200}]
    edits = {"applied_edits": [{"cleared_input_tokens": 40}, {"cleared_input_tokens": 2}]}
    start = {"type": "message_start", "message": split(1, 0)}
    end = {"type": "message_delta", "usage": {"iterations": passes}, "context_management": edits}

    assert read(MESSAGES, response=b"".join(sse(start, end))).caching.cleared_tokens == 742
    assert read(MESSAGES, response=b"".join(sse(start))).caching.cleared_tokens is None


def test_a_prompt_of_no_tokens_was_not_counted():
    usage = {"input_tokens": 0, "input_tokens_details": {"cached_tokens": 0}, "output_tokens": 0}
    assert read(RESPONSES, response=json.dumps({"usage": usage}).encode()).usage == Usage()


def message(role, **fields):
    return {"messages": [{"role": role, "content": "Hi", **fields}]}


def item(**fields):
    return {"input": [fields]}


def result(*content):
    return user({"type": "tool_result", "tool_use_id": "t", "content": list(content)})


SECRET = "confidential"
# A format, a request that holds a value, and the name of the field that it stands in.
FIELDS = [
    (CHAT, lambda x: user({"type": "image_url", "image_url": {"url": f"//a/b?sig={x}"}}), "url"),
    (CHAT, lambda x: user({"type": "image_url", "image_url": {"url": f"data:{x}"}}), "data"),
    (CHAT, lambda x: user({"type": "file", "file": {"filename": x, "file_id": "f"}}), "file name"),
    (CHAT, lambda x: user({"type": "file", "file": {x: 1, "file_id": "f"}}), "other fields"),
    *((CHAT, lambda x, r=r: message(r, name=x), "name") for r in ("user", "assistant", "tool")),
    (CHAT, lambda x: message("tool", name="search", content=x), "content"),
    (CONVERSE, lambda x: user({"document": {"name": x, "source": {"bytes": "b"}}}), "file name"),
    (GEMINI, lambda x: {"contents": [{"parts": [{"file_data": {"file_uri": x}}]}]}, "url"),
    (MESSAGES, lambda x: result(text("Seen"), {"type": "image", "source": {"data": x}}), "image"),
    (MESSAGES, lambda x: result(text(x), {"type": "image", "source": {"data": "d"}}), "content"),
    (RESPONSES, lambda x: item(type="tool_search_output", tools=[{"description": x}]), "tools"),
]
CALLS = [
    (MESSAGES, lambda x: user({"type": "tool_use", "id": x, "name": "a", "input": {}}), "id"),
    (CONVERSE, lambda x: user({"toolUse": {"toolUseId": "t", "name": x, "input": {}}}), "name"),
    (RESPONSES, lambda x: item(type="function_call", call_id="c", arguments=x), "arguments"),
]


def outlined(path, body, capture=Capture.TEXT):
    exchange = Exchange(url=path, request_body=json.dumps(body).encode())
    return Fingerprinter(b"key", capture).call(exchange)


@pytest.mark.parametrize("shown", Shown)
@pytest.mark.parametrize(("path", "body", "name"), FIELDS + CALLS)
def test_the_field_that_changed_is_named_at_every_level(path, body, name, shown):
    def lines(value):
        call, made = outlined(path, body(value), shown.capture)
        [sections] = map(shown.outlines(call.prompt, made).get, call.prompt.hashes)
        return {(line.name, line.hash) for section in sections for line in section.lines}

    assert {changed for changed, _ in lines("one") ^ lines("two")} == {name}


@pytest.mark.parametrize(("path", "body", "name"), FIELDS)
def test_media_results_and_speakers_never_show_their_text(path, body, name):
    assert SECRET not in repr(outlined(path, body(SECRET)))


def test_a_new_signature_on_a_url_is_a_changed_id():
    path, body, _ = FIELDS[0]
    [[before]], [[after]] = (outlined(path, body(x))[1].values() for x in ("a%2Bc", "9/x"))

    assert before.name == "image"
    assert before.lines[0].masked_hash == after.lines[0].masked_hash
    assert before.lines[0].values["id"] != after.lines[0].values["id"]


def test_a_result_that_is_only_text_costs_no_outline():
    assert outlined(MESSAGES, result(text("Found")))[1] == {}
