import codecs
import gzip
import json
import re
from pathlib import Path

import pytest

from cachewhy_cli.reports import json_text
from cachewhy_collector.recordings import spill
from testbed.scenarios import CATALOGUE
from tests.collector.recordings.recordings import drifting, healthy
from tests.support.checkout import ROOT

MANUAL = ROOT / "docs" / "analyze.md"
LINES = "".join(f"{json.dumps(record)}\n" for record in drifting()).encode()


def with_parsed_bodies(record):
    return record | {key: json.loads(record[key]) for key in ("request_body", "response_body")}


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("windows.jsonl", codecs.BOM_UTF8 + LINES.replace(b"\n", b"\r\n\r\n")),
        ("packed.jsonl.gz", gzip.compress(LINES)),
        ("parsed.jsonl", "\n".join(json.dumps(with_parsed_bodies(r)) for r in drifting()).encode()),
    ],
    ids=["windows", "gzipped", "parsed bodies"],
)
def test_other_spellings_of_a_recording_give_the_same_result(analyze, name, data):
    Path(name).write_bytes(data)
    report = json.loads(analyze(name, "--json").out)
    assert [call["lost_tokens"] for call in report["calls"]] == [0, 2000, 3000]
    assert report["skipped"] == []


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        ({"request_body": '{"messages": ['}, "`request_body` is damaged"),
        ({"response_body": '{"usage": {"input'}, "`response_body` is damaged"),
        ({"duration": "n/a"}, "`$.duration`"),
        ({"url": "https://api.openai.com/v1/embeddings?key=k"}, "/v1/embeddings is not an API"),
    ],
)
def test_a_bad_record_is_skipped_with_its_file_line_and_reason(analyze, damage, reason):
    records = healthy()
    result = analyze([*records, records[0] | damage], columns=200)
    assert result.status == 0
    assert "Not judged: 1 record that could not be read." in result.out
    assert reason in result.flowed.partition("traffic.jsonl, line 4")[2]


def test_an_error_page_is_a_failed_call_and_not_a_damaged_record(analyze):
    refused = healthy()[0] | {"status": 502, "response_body": "<html>Bad gateway</html>"}
    assert json.loads(analyze([refused], "--json").out)["calls"][0]["cause"] == "failed"


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("empty.jsonl", b"", "Found no LLM call"),
        ("array.json", b'[\n{"url":\n}]', "line 3: The JSON is broken"),
        ("wide.jsonl", LINES.decode().encode("utf-16"), "not one whole JSON object in UTF-8"),
        ("deep.jsonl", b'{"x": ' + b"[" * 100_000, "not one whole JSON object"),
        ("cut.jsonl.gz", gzip.compress(LINES)[:20], "line 1: The gzip file is cut short"),
        ("bad.jsonl.gz", gzip.compress(LINES)[:-8] + bytes(8), "Cannot read bad.jsonl.gz"),
    ],
    ids=["empty", "broken array", "utf-16", "deep", "cut short", "corrupt"],
)
def test_an_unusable_file_exits_2_with_its_cause(analyze, name, data, message):
    Path(name).write_bytes(data)
    result = analyze(name, "--min-hit-rate", "0.5")
    assert (result.status, result.out) == (2, "")
    assert message in result.err


@pytest.mark.parametrize(
    "options",
    [
        ["--json", "--markdown"],
        ["--min-hit-rate", "80"],
        ["--min-hit-rate", "nan"],
        ["--min-hit-rate", "most"],
        ["--fail-on", "drifts"],
        ["--before", "missing.jsonl"],
    ],
    ids=" ".join,
)
def test_a_mistaken_option_exits_2(analyze, options):
    result = analyze(healthy(), *options)
    assert (result.status, result.out) == (2, "")


def test_the_manuals_recorder_writes_what_analyze_reads(analyze, stub_provider, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", stub_provider.url)
    names = {}
    exec(re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1], names)
    request = {"model": "stub", "messages": [{"role": "user", "content": "Hi"}]}
    with names["client"] as client:
        client.chat.completions.create(**request)
        list(client.chat.completions.create(**request, stream=True))

    assert "Hit rate 83.3% of 2,400 prompt tokens" in analyze("traffic.jsonl").flowed


def test_a_recording_too_large_for_memory_gives_the_same_report(analyze, monkeypatch):
    records = CATALOGUE["four_sources_in_one_system_prompt"](0).records[::-1]
    monkeypatch.setattr("secrets.token_bytes", lambda: b"one key for both")
    held = analyze(records, "--json").out
    monkeypatch.setattr(spill, "HELD_BYTES", 5000)
    monkeypatch.setattr(json_text, "_CALLS_AT_ONCE", 2)

    assert analyze(records, "--json").out == held
    assert len(json.loads(held)["findings"]) == 4


def test_a_body_that_is_not_utf_8_is_skipped(analyze):
    first, *rest = (json.dumps(with_parsed_bodies(record)).encode() for record in drifting())
    Path("latin.jsonl").write_bytes(b"\n".join([first.replace(b"scout", b"sc\xf6ut"), *rest]))

    [skipped] = json.loads(analyze("latin.jsonl", "--json").out)["skipped"]
    assert (skipped["line"], "UTF-8" in skipped["reason"]) == (1, True)
