"""Verdicts are derived data: how and when spans arrive must not show in them."""

import random

import msgspec
import pytest

from cachewhy_collector.jobs import worker
from cachewhy_collector.recordings.analysis import analyze
from testbed.collector import results, spans_of
from testbed.scenarios import CATALOGUE
from testbed.traffic import write_records
from tests.support.sweeps import sweep

TIMED = [name for name in sorted(CATALOGUE) if "without_times" not in name]


def everything(collector):
    return results(collector.database), [(f.id, f.fix, f.calls) for f in collector.findings()]


@pytest.mark.parametrize("seed", sweep(range(6), 1))
def test_shuffled_duplicated_and_late_spans_give_the_same_results(
    seed, tmp_path, open_collector, new_location, monkeypatch
):
    rng = random.Random(seed)
    scenes = [CATALOGUE[name](seed) for name in rng.sample(sorted(CATALOGUE), 4)]
    spans = [span for scene in scenes for span in spans_of(scene.records)]
    orderly = open_collector(tmp_path / "orderly.db")
    orderly.send(spans)
    expected = everything(orderly.settle())

    monkeypatch.setattr(worker, "_BATCH_CALLS", rng.choice([3, 10, 5000]))
    chaotic = open_collector(new_location())
    arrivals = [*spans, *rng.sample(spans, len(spans) // 4)]
    rng.shuffle(arrivals)
    while arrivals:
        chaotic.send([arrivals.pop() for _ in range(min(len(arrivals), rng.randint(1, 12)))])
        rng.choice([chaotic.settle, chaotic.worker.step, chaotic.worker.step, chaotic.restart])()

    assert everything(chaotic.settle()) == expected
    assert len(expected[0]["verdict"]) == len(spans)


@pytest.mark.parametrize("name", sweep(TIMED[::3], 6))
def test_the_collector_gives_the_verdicts_of_analyze(name, tmp_path, sqlite_collector):
    records = sorted(CATALOGUE[name](0).records, key=lambda record: record["time"])
    report = analyze([write_records(tmp_path / "traffic.jsonl", records)])
    collector = sqlite_collector
    for span in spans_of(records):
        collector.send([span])
        collector.worker.step()

    verdicts = [stored.verdict for stored in collector.settle().calls()]
    assert [(v.cause, v.lost_tokens) for v in verdicts] == [
        (call.cause, call.lost_tokens) for call in report.calls
    ]
    summary = [msgspec.to_builtins((f.cause, f.fix, f.lost_tokens)) for f in collector.findings()]
    assert sorted(summary) == sorted((f.cause, f.fix, f.lost_tokens) for f in report.findings)


def test_a_loss_waits_for_its_outline_and_is_attributed_when_it_comes(collector):
    name = next(name for name in CATALOGUE if "clock" in name and "system" in name)
    first, second, third = spans_of(CATALOGUE[name](0).records)[:3]
    collector.send([second, third])

    waiting = collector.settle().calls()[-1].verdict
    assert (waiting.cause, collector.findings()) == ("drift", [])
    assert "not yet attributed" in waiting.evidence

    collector.send([first])
    assert [finding.calls for finding in collector.settle().findings()] == [2]
