import gzip
import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from cachewhy_cli.commands import app
from cachewhy_cli.reports import progress
from testbed.collector import spans_of
from tests.collector.ingest.emitters import emitted
from tests.collector.recordings.kinds import archive, bodies, lines, otlp_json, plain
from tests.collector.recordings.recordings import drifting, healthy, parallel

KINDS = {
    "plain bodies": lines(plain(drifting())),
    "a body a line": lines(body for record in drifting() for body in bodies(record)),
    "an array": json.dumps(drifting(), indent=2),
    "indented objects": "\n".join(json.dumps(record, indent=2) for record in drifting()),
    "HAR": json.dumps(archive(drifting()), indent=2),
    "HAR on one line": json.dumps(archive(drifting())),
}


def report(analyze, text, *options):
    Path("input").write_text(text)
    return json.loads(analyze("input", "--json", *options).out)


def sources(report):
    return [(finding["source"], finding["lost_tokens"]) for finding in report["findings"]]


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_recording_gives_the_same_finding(analyze, kind):
    found = report(analyze, KINDS[kind])
    assert (sources(found), found["skipped"]) == ([("Roster", 5000)], [])
    assert [(call["index"], call["prompt_tokens"]) for call in found["calls"]] == [
        (0, 2000),
        (1, 3000),
        (2, 4000),
    ]


CHAT = {"prompt_tokens": 9, "prompt_tokens_details": {"cached_tokens": 4}}
RESPONSES = {"input_tokens": 9, "input_tokens_details": {"cached_tokens": 4}}
CONVERSE = {"inputTokens": 5, "cacheReadInputTokens": 4}
GEMINI = {"promptTokenCount": 9, "cachedContentTokenCount": 4}


@pytest.mark.parametrize(
    ("sent", "received"),
    [
        ({"messages": []}, {"usage": CHAT}),
        ({"messages": []}, [{"choices": []}, {"usage": CHAT}]),
        ({"input": "Hi"}, {"usage": RESPONSES}),
        ({"modelId": "nova", "messages": []}, {"usage": CONVERSE}),
        ({"contents": []}, {"usageMetadata": GEMINI}),
    ],
    ids=["chat", "chat chunks", "responses", "converse", "gemini"],
)
def test_plain_bodies_tell_their_api(analyze, sent, received):
    [call] = report(analyze, lines([{"request": sent, "response": received}]))["calls"]
    assert (call["prompt_tokens"], call["cache_read_tokens"]) == (9, 4)


def test_bare_bodies_that_interleave_are_not_paired_by_guess(analyze):
    (a, reply_a), (b, reply_b), third = map(bodies, healthy())
    found = report(analyze, lines([a, b, reply_a, reply_b, *third]))
    assert [call["prompt_tokens"] for call in found["calls"]] == [4000]
    assert [skipped["line"] for skipped in found["skipped"]] == [1, 2, 3, 4]


@pytest.mark.parametrize("hex_ids", [True, False])
def test_spans_are_read_with_ids_in_hex_or_base64(analyze, hex_ids):
    document = otlp_json(emitted.drifting(emitted.openinference), hex_ids=hex_ids)
    assert sources(report(analyze, json.dumps([document], indent=1))) == [("Roster", 5120)]


def test_the_sdks_own_spans_are_read(analyze):
    exports = [otlp_json([span]) for span in spans_of(drifting())]
    assert sources(report(analyze, lines(exports))) == [("system prompt, section 2", 5000)]


def test_a_call_that_several_spans_tell_counts_once(analyze):
    full = otlp_json(emitted.drifting(emitted.conventions), "framework")
    found = report(analyze, lines([otlp_json(emitted.drifting(emitted.usage_only)), full, full]))
    assert (len(found["calls"]), sources(found)) == (3, [("Roster", 5120)])


def test_without_prompts_the_loss_is_unknown_and_drift_is_not_ruled_out(analyze):
    result = analyze([otlp_json(emitted.drifting(emitted.usage_only))], "--fail-on", "drift")
    assert "Lost unknown" in result.flowed
    assert (result.status, "cannot be ruled out" in result.err) == (1, True)


def test_an_entry_without_content_is_reported_with_its_line(analyze):
    document = archive(drifting())
    del document["log"]["entries"][2]["response"]["content"]["text"]
    text = json.dumps(document, indent=2)
    [skipped] = report(analyze, text)["skipped"]
    assert "without its bodies" in skipped["reason"]
    assert drifting()[1]["time"] in text.splitlines()[skipped["line"]]


def test_a_broken_first_line_spoils_only_itself(analyze):
    found = report(analyze, '{"url": "http\n' + lines(drifting()))
    assert ([s["line"] for s in found["skipped"]], len(found["calls"])) == ([1], 3)


def test_a_folder_is_read_in_the_order_of_its_numbers(analyze):
    Path("logs/.cache").mkdir(parents=True)
    for name, one in zip(("9.json", "10.json", "11.json"), plain(healthy()), strict=True):
        Path("logs", name).write_text(json.dumps(one))
    Path("logs/notes.txt").write_text("Monday's run")
    Path("logs/.cache/1.json").write_text("{}")
    found = json.loads(analyze("logs", "logs/9.json", "--json").out)
    assert ([c["cause"] for c in found["calls"]], found["skipped"]) == (["cold", "hit", "hit"], [])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_standard_input_is_read(pack):
    result = CliRunner().invoke(app, ["analyze", "-", "--json"], pack(lines(drifting()).encode()))
    assert sources(json.loads(result.stdout)) == [("Roster", 5000)]


def test_a_file_without_calls_is_listed_beside_one_with_calls(analyze):
    Path("empty.har").write_text('{"log": {"entries": []}}')
    result = analyze(healthy(), "empty.har", "--json")
    assert [skipped["file"] for skipped in json.loads(result.out)["skipped"]] == ["empty.har"]
    assert "Skipped 1 record" in result.err


def test_a_file_of_another_kind_is_told_what_was_expected(analyze):
    result = analyze([{"name": "my-app", "version": "1.0"}])
    assert result.status == 2
    assert all(kind in result.err for kind in ("JSON Lines", "HAR", "OTLP/JSON", "line 1"))


def test_records_without_a_time_get_no_verdict_that_needs_one(analyze):
    records = parallel()
    timed, untimed = (report(analyze, lines(r | t for r in records)) for t in ({}, {"time": None}))
    assert (timed["calls"][1]["cause"], untimed["calls"][1]["cause"]) == ("concurrent", "provider")


def test_only_a_long_run_shows_progress(analyze, monkeypatch):
    assert analyze(healthy(), "--json").err == ""
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    result = analyze(healthy(), "--json")
    assert (result.err, len(json.loads(result.out)["calls"])) == ("Calls read: 1\n", 3)
