"""Past a limit, a span is rejected with the reason, and its batch is kept."""

import gzip
import json
import random
import re
import sys
from pathlib import Path

import httpx2
import pytest

from cachewhy.model.call import Prompt, Usage
from cachewhy.model.outline import Line, Outlines, Section
from cachewhy_collector.ingest import limits, otlp
from cachewhy_collector.store import services
from cachewhy_collector.store.records import admission
from testbed.collector import export_request, results, served
from tests.collector.spans import STARTED, drifting, good_span, rejections, stored

SEGMENTS = limits.MAX_SEGMENTS + 1
BREACHES = {
    "before 2020": {"started": STARTED / 1000},
    "in the future": {"started": STARTED + 7200},
    "took over 24 hours": {"duration": 90_000},
    "over 24 hours": {"first_byte_seconds": 1e300},
    "over 20,000,000 tokens": {"usage": Usage(2**31 - 1, 0)},
    "50,000 segments": {"prompt": Prompt([1] * SEGMENTS, "U" * SEGMENTS, [1] * SEGMENTS)},
    "model is over 500 bytes": {"model": "é" * 251},
    "conversation is over 2,000 bytes": {"conversation": "c" * 2001},
    "service holds a NUL": {"service": "shop\0"},
}


@pytest.mark.parametrize("reason", BREACHES)
def test_an_impossible_span_is_rejected_with_the_reason(reason, sqlite_collector):
    sqlite_collector.now = STARTED
    outcome = rejections(sqlite_collector, good_span(**BREACHES[reason]), good_span())
    assert (outcome.rejected_spans, len(stored(sqlite_collector))) == (1, 1)
    assert reason in outcome.error_message


def test_a_body_of_too_many_fields_is_refused_before_it_is_decoded(sqlite_collector, monkeypatch):
    monkeypatch.setattr(otlp, "MAX_FIELDS", 100)
    ordinary = export_request([good_span(conversation="c" * 500)]).SerializeToString()
    spans = export_request([{}] * 101).SerializeToString()
    attributes = export_request([{"attributes": [{}] * 101}]).SerializeToString()
    as_json = json.dumps({"resourceSpans": [{}] * 102})

    statuses = [
        sqlite_collector.post(b).status_code for b in (ordinary, ordinary[:-3], spans, attributes)
    ]

    assert statuses == [200, 400, 413, 413]
    assert "100 fields" in sqlite_collector.post(as_json, "application/json").text


def test_outlines_past_the_limit_are_rejected(sqlite_collector, monkeypatch):
    monkeypatch.setattr(limits, "MAX_OUTLINED_LINES", 2)
    section = Section(33, 30, 44, "paragraph", (Line(1, 10, 2, 3),) * 3, 4)
    outcome = rejections(sqlite_collector, good_span(Outlines({11: (33,)}, {33: section})))
    assert "over 2 lines" in outcome.error_message


def test_the_longest_strings_fit_every_key(collector):
    rng = random.Random(0)  # Random, or PostgreSQL would compress them.
    names = {n: rng.randbytes(limits.MAX_NAME_BYTES // 2).hex() for n in "serm"}
    id, spans = rng.randbytes(limits.MAX_ID_BYTES // 2).hex(), drifting(service=names["s"])
    longest = {"deployment.environment.name": names["e"], "service.version": names["r"]}
    longest |= {"gen_ai.response.model": names["m"], "gen_ai.conversation.id": id}
    for span in spans:
        for key, value in (longest | {"gen_ai.response.id": id}).items():
            span.attributes.add(key=key).value.string_value = value
    collector.send(spans)
    assert {row.release for row in results(collector.settle().database)["loss"]} == {names["r"]}


@pytest.mark.parametrize(
    ("owner", "limit", "field"),
    [(services, "MAX_SERVICES", "service"), (admission, "MAX_MODELS", "model")],
)
def test_past_the_limit_of_names_known_ones_are_still_taken(
    owner, limit, field, collector, monkeypatch
):
    monkeypatch.setattr(owner, limit, 2)
    outcomes = [
        rejections(collector, *(good_span(**{field: name}) for name in names))
        for names in ("abc", "ab", "dd")
    ]
    assert [outcome.rejected_spans for outcome in outcomes] == [1, 0, 2]
    assert f"limit of 2 {field}s" in outcomes[0].error_message


def test_counts_that_contradict_each_other_add_no_more_than_the_prompt(sqlite_collector):
    sqlite_collector.send([good_span(usage=u) for u in (Usage(10, 9999), Usage(10, 0, 9999))])
    traffic = results(sqlite_collector.settle().database)["traffic"]
    assert sum(row.read_tokens + row.write_tokens for row in traffic) == 10


def peak_mib(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) // 1024


@pytest.mark.skipif(sys.platform != "linux", reason="It reads the collector's memory in /proc.")
def test_a_body_that_inflates_to_a_gibibyte_is_refused_in_little_memory(tmp_path):
    bomb = gzip.compress(bytes(2**24)) * 64
    headers = {"content-type": "application/x-protobuf", "content-encoding": "gzip"}
    with served(tmp_path / "calls.db") as (process, url):
        httpx2.post(f"{url}/v1/traces", json={}, timeout=60).raise_for_status()
        before = peak_mib(process)
        response = httpx2.post(f"{url}/v1/traces", content=bomb, headers=headers, timeout=60)
        assert (response.status_code, peak_mib(process) - before < 150) == (413, True)
