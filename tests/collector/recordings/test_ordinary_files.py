"""Logs as people keep them: copied, cut short, and with times and ids in their logger's way."""

import gzip
import json
import zlib
from pathlib import Path

import pytest

from cachewhy_collector.ingest.names import Shown
from cachewhy_collector.recordings import traffic
from tests.collector.recordings.kinds import archive, lines
from tests.collector.recordings.recordings import RULES, drifting, parallel, record

LOG = [record(turn, RULES, 1000 * turn) for turn in range(5)]
# 2026-03-04 09:00:00.250 UTC.
SECONDS = 1_772_614_800.25


@pytest.fixture
def read(tmp_path):
    """The calls of a folder that holds these files, each given as records or as bytes."""

    def read(*files):
        for number, file in enumerate(files):
            data = file if isinstance(file, bytes) else lines(file).encode()
            (tmp_path / f"{number}.jsonl").write_bytes(data)
        found = traffic.read([tmp_path], b"a key", Shown.TEXT)
        assert found.skipped == []
        return [recorded.call for recorded in found.records]

    return read


@pytest.mark.parametrize(
    "files",
    [
        [LOG, LOG, gzip.compress(lines(LOG).encode())],
        [LOG[:2], LOG],
        [LOG, LOG[:2]],
        [LOG[:3], LOG[1:]],
        [LOG[::2], LOG],
    ],
    ids=["copies", "grown since", "older copy", "overlap", "extract"],
)
def test_a_record_that_several_files_hold_counts_once(read, files):
    assert sorted(call.usage.cache_read_tokens for call in read(*files)) == [*range(0, 5000, 1000)]


def test_a_copy_changes_no_verdict(analyze):
    alone = json.loads(analyze(drifting(), "--json").out)
    Path("copy.jsonl").write_bytes(Path("traffic.jsonl").read_bytes())
    assert (
        json.loads(analyze("traffic.jsonl", "copy.jsonl", "--json").out)["calls"] == alone["calls"]
    )


def test_equal_records_in_one_file_are_separate_calls(read):
    assert len(read(parallel(), parallel())) == 2


def test_a_response_that_is_used_again_proves_no_copy(read):
    assert len(read(LOG[:1], [LOG[0] | {"time": LOG[1]["time"]}])) == 2


def test_runs_that_part_after_one_start_keep_it_each(read):
    assert len(read(LOG[:2], LOG[::4], LOG[::4])) == 4


@pytest.mark.parametrize(
    "time",
    [
        {"time": SECONDS},
        {"time": 1_772_614_800_250},
        {"time": "1772614800250"},
        {"time": 1_772_614_800_250_000},
        {"timestamp": 1_772_614_800_250_000_000},
        {"time": "2026-03-04 09:00:00,250"},
        {"asctime": "2026-03-04 09:00:00,250"},
        {"time": "2026-03-04T10:00:00.250+0100"},
    ],
    ids=str,
)
def test_a_time_is_read_in_any_loggers_spelling(read, time):
    timeless = {name: value for name, value in LOG[0].items() if name != "time"}
    assert read([timeless | time])[0].started == pytest.approx(SECONDS, abs=1e-4)


def test_an_id_may_be_a_number(read):
    [call] = read(lines(LOG[:1]).replace("{", '{"conversation": 7, "release": 1.10, ', 1).encode())
    assert (call.conversation, call.release) == ("7", "1.10")


def test_a_header_may_be_a_number_or_a_list(read):
    as_text = {"content-length": "512", "anthropic-beta": "one, two"}
    as_values = {"content-length": 512, "anthropic-beta": ["one", "two"], "via": None}
    har = archive(LOG[:1])
    har["log"]["entries"][1]["request"]["headers"] = [
        {"name": name, "value": value} for name, value in as_values.items()
    ]
    records = [LOG[0] | {"request_headers": headers} for headers in ({}, as_text, as_values)]
    without, *others = (call.caching for call in read(records, [har]))
    assert others[0] == others[1] == others[2] != without


@pytest.mark.parametrize("more", [b"", b'{"time": "2026-'], ids=["at a line's end", "in a line"])
def test_the_records_ahead_of_a_cut_in_a_gzip_file_are_read(analyze, more):
    packer = zlib.compressobj(wbits=31)
    unfinished = packer.compress(lines(LOG).encode() + more) + packer.flush(zlib.Z_SYNC_FLUSH)
    Path("open.jsonl.gz").write_bytes(unfinished)
    report = json.loads(analyze("open.jsonl.gz", "--json").out)
    assert len(report["calls"]) == 5
    assert [(s["line"], s["reason"]) for s in report["skipped"]] == [
        (6, "The gzip file is cut short here")
    ]
