import json
from uuid import uuid4

import httpx2
import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from cachewhy.model.call import Usage
from cachewhy_collector.ingest.otlp import PROTOBUF
from testbed.collector import collector_process, results
from tests.collector.ingest.emitters.emitted import (
    DIALECTS,
    ROSTERS,
    RULES,
    conventions,
    drifting,
    export,
    old_openllmetry,
    openinference,
    send,
    span,
    usage_only,
)

CLAUDE = "claude-sonnet-4-6"
WRITE = "gen_ai.usage.cache_creation.input_tokens"


def verdicts(collector):
    return [stored.verdict for stored in collector.settle().calls()]


def sources(collector):
    return [(f.cause, f.source, f.lost_tokens) for f in collector.settle().findings()]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_drifting_section_is_found_by_its_position(collector, dialect):
    send(collector, drifting(dialect))
    assert sources(collector) == [("drift", "system prompt, section 2", 5120)]
    assert collector.calls()[1].call.usage == Usage(3072, 0, None, 5)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_growing_conversation_hits(collector, dialect):
    send(collector, [span(dialect(n, RULES, read), n) for n, read in enumerate([0, 2048, 3072])])
    assert [verdict.cause for verdict in verdicts(collector)] == ["cold", "hit", "hit"]


def test_no_text_but_the_names_of_tools_is_stored(collector):
    stored = send(collector, drifting(conventions)).settle().on_disk()
    words = [b"look_up", b"Roster", b"auditor", b"Quillon", b"parcel", b"Finds an order"]
    assert [word for word in words if word in stored] == [b"look_up"]


def test_the_headings_of_system_prompts_are_stored_if_asked_for(collector):
    with collector_process(collector.path, "--store-headings") as url:
        body = export(drifting(conventions)).SerializeToString()
        headers = {"content-type": PROTOBUF}
        httpx2.post(f"{url}/v1/traces", content=body, headers=headers, timeout=60)
    assert sources(collector) == [("drift", "Roster", 5120)]
    assert not any(word in collector.on_disk() for word in (b"auditor", b"Quillon"))


def test_collectors_of_one_database_hash_alike_in_any_order(open_collector, new_location):
    location, spans = new_location(), drifting(conventions)
    for one in reversed(spans):
        send(open_collector(location), [one])
    assert sources(open_collector(location)) == [("drift", "system prompt, section 2", 5120)]


def test_two_databases_have_different_keys(open_collector, tmp_path):
    spans = drifting(conventions)[:1]
    one, other = (send(open_collector(tmp_path / db), spans).calls()[0].call for db in "ab")
    assert set(one.prompt.hashes).isdisjoint(other.prompt.hashes)


def test_structured_content_reads_as_its_json_does(collector):
    spans = drifting(conventions)[:1] + drifting(conventions)[:1]
    [attribute] = (a for a in spans[1].attributes if a.key == "gen_ai.system_instructions")
    pairs = [{"key": "type", "value": {"stringValue": "text"}}]
    pairs += [{"key": "content", "value": {"stringValue": ROSTERS[0]}}]
    ParseDict({"arrayValue": {"values": [{"kvlistValue": {"values": pairs}}]}}, attribute.value)
    spans[1].trace_id = bytes(16)
    as_json, structured = (stored.call.prompt for stored in send(collector, spans).calls())
    assert as_json == structured
    assert as_json.kinds == "TSU"


def test_a_span_without_content_keeps_its_usage_and_points_to_the_sdk(collector):
    [stored] = send(collector, [span(usage_only(0, RULES, 1024))]).settle().calls()
    assert (stored.call.usage, stored.verdict.cause) == (Usage(2048, 1024, None, 5), "unknown")
    assert "no prompt" in stored.verdict.evidence
    assert "cachewhy.instrument()" in stored.verdict.evidence


def test_a_missing_cache_count_is_not_zero(collector):
    attributes = conventions(0, RULES, 0)
    del attributes["gen_ai.usage.cache_read.input_tokens"]
    [verdict] = verdicts(send(collector, [span(attributes)]))
    assert verdict.cause == "unreported"
    assert "The span from tracer" in verdict.evidence


def test_both_names_of_the_write_count_are_one_count(collector):
    both = {WRITE: 2000, "gen_ai.usage.cache_write.input_tokens": 2000}
    [stored] = send(collector, [span(usage_only(0, RULES, 0) | both)]).calls()
    assert stored.call.usage.cache_write_tokens == 2000


def limited(attributes, length):
    return {k: v[:length] if isinstance(v, str) else v for k, v in attributes.items()}


def without(attributes, prefix):
    return {key: value for key, value in attributes.items() if not key.startswith(prefix)}


SYSTEM = "llm.input_messages.0.message.content"
DAMAGED = {
    "JSON cut short": (conventions, lambda a: span(limited(a, 300), 1)),
    "a round length limit": (old_openllmetry, lambda a: span(limited(a, 256), 1)),
    "an odd length limit": (
        openinference,
        lambda a: span(limited(a | {"input.value": json.dumps(a)}, 333), 1),
    ),
    "dropped attributes": (
        openinference,
        lambda a: span(without(a, "llm.tools"), 1, dropped_attributes_count=1),
    ),
    "a missing message": (old_openllmetry, lambda a: span(without(a, "gen_ai.prompt.0"), 1)),
    "a redacted text": (openinference, lambda a: span(a | {SYSTEM: "__REDACTED__"}, 1)),
    "a scrubbed text": (openinference, lambda a: span(a | {SYSTEM: "[Scrubbed due to 'key']"}, 1)),
    "a marked cut": (openinference, lambda a: span(a | {SYSTEM: f"{RULES[:99]}...truncated"}, 1)),
    "parts without content": (
        conventions,
        lambda a: span(a | {"gen_ai.system_instructions": '[{"type": "text"}]'}, 1),
    ),
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_an_incomplete_prompt_is_not_drift(collector, damage):
    dialect, damaged = DAMAGED[damage]
    send(collector, [span(dialect(0, RULES, 0)), damaged(dialect(1, RULES, 0))])
    assert "cut short or redacted" in verdicts(collector)[1].evidence
    assert (sources(collector), collector.calls()[1].call.usage.prompt_tokens) == ([], 3072)


def test_a_marker_that_moves_inside_saved_blocks_is_not_drift(collector):
    def turn(number):
        attributes = old_openllmetry(number, RULES, 0)
        last = f"gen_ai.prompt.{2 * number + 1}.content"
        block = {"type": "text", "text": attributes[last], "cache_control": {"type": "ephemeral"}}
        return span(attributes | {last: json.dumps([block])}, number)

    assert [v.changes for v in verdicts(send(collector, [turn(0), turn(1)]))] == [(), ()]


def test_markers_that_were_not_recorded_are_not_called_absent(collector):
    send(collector, [span(conventions(n, RULES, 0, CLAUDE) | {WRITE: 0}, n) for n in range(2)])
    assert verdicts(collector)[1].cause == "provider"
    assert "does not record markers" in verdicts(collector)[1].evidence


def test_a_clock_in_a_shared_prompt_is_found_without_knowing_the_markers(collector):
    def opening(number):
        attributes = conventions(0, f"It is 09:1{number}:00.\n{RULES}", 0, CLAUDE) | {WRITE: 1900}
        question = [{"role": "user", "parts": [{"type": "text", "content": "Why " * number}]}]
        return span(attributes | {"gen_ai.input.messages": json.dumps(question)}, number)

    assert verdicts(send(collector, [opening(1), opening(2)]))[1].cause == "drift"


def test_advice_does_not_count_markers_that_were_not_recorded(collector):
    systems = [f"Request {uuid4()}\n{RULES}" for _ in range(2)]
    spans = [span(conventions(n, systems[n], 0, CLAUDE) | {WRITE: 2048}, n) for n in range(2)]
    [finding] = send(collector, spans).settle().findings()
    assert finding.fix == "attach"
    assert not any("markers left" in note for note in finding.advice.notes)


@pytest.mark.parametrize(("systems", "cause"), [(ROSTERS, "drift"), ([RULES] * 2, "expired")])
def test_an_unrecorded_lifetime_may_have_been_the_long_one(collector, systems, cause):
    spans = [
        span(conventions(n, systems[n], 0, CLAUDE) | {WRITE: 2048}, n, gap=600) for n in range(2)
    ]
    assert verdicts(send(collector, spans))[1].cause == cause


def test_two_emitters_renderings_are_not_compared(collector):
    send(collector, [span(conventions(0, RULES, 0))], "one")
    send(collector, [span(old_openllmetry(1, RULES, 0), 1)], "other")
    assert sources(collector) == []


@pytest.mark.parametrize(
    "attributes",
    [
        usage_only(0, RULES, 0) | {"gen_ai.operation.name": "invoke_agent"},
        usage_only(0, RULES, 0) | {"gen_ai.operation.name": "embeddings"},
        openinference(0, RULES, 0) | {"openinference.span.kind": "CHAIN"},
        without(usage_only(0, RULES, 0), "gen_ai.operation"),
    ],
    ids=["agent", "embeddings", "chain", "bare totals"],
)
def test_a_span_with_usage_that_is_no_call_is_ignored(collector, attributes):
    assert not any(results(send(collector, [span(attributes)]).settle().database).values())


def test_a_failed_call_is_kept_without_its_message(collector):
    failed = span(without(usage_only(0, RULES, 0), "gen_ai.usage") | {"error.type": "No: Quillon"})
    failed.status.CopyFrom(Status(code=Status.STATUS_CODE_ERROR, message="Quillon"))
    assert verdicts(send(collector, [failed]))[0].cause == "failed"
    assert b"Quillon" not in collector.on_disk()


def test_a_count_that_is_no_number_rejects_only_its_span(collector):
    bad = span(usage_only(1, RULES, "many"), 1)
    response = collector.post(export([bad, span(usage_only(0, RULES, 0))]).SerializeToString())
    assert bad.span_id.hex().encode() in response.content
    assert len(collector.calls()) == 1
