"""However a range is cut into grains and whenever calls arrive, the sums are those of the calls."""

import random
from collections import Counter

import pytest

from cachewhy.model.call import Usage
from cachewhy_collector.jobs import worker
from cachewhy_collector.store.records import duplicates
from cachewhy_collector.store.sums import series
from cachewhy_collector.store.sums.queries import Scope
from testbed.collector import results
from tests.collector.spans import DAY, STARTED, drifting, good_span
from tests.support.sweeps import sweep

MINUTE = STARTED // 60 * 60


def test_any_range_and_step_sums_its_calls_once(collector):
    rng = random.Random(0)
    calls = [(STARTED + rng.randrange(4 * DAY), rng.randrange(1, 9999)) for _ in range(400)]
    collector.send([good_span(started=at, usage=Usage(tokens, 0)) for at, tokens in calls])
    with collector.settle().database.read() as connection:
        for step in (1, 2, 10, 15, 30, 60, 180, 1440, 2880) * 4:
            first, last = sorted(STARTED // 60 + rng.randrange(-99, 6000) for _ in range(2))
            within = [(at // 60, tokens) for at, tokens in calls if first <= at // 60 <= last]
            scope = Scope(first_minute=first, last_minute=last)
            expected = Counter()
            for minute, tokens in within:
                expected[minute // step - first // step] += tokens
            found = series.steps(connection, scope, step)
            assert {number: sums.prompt_tokens for number, sums in found.items()} == expected
            assert [(o.first_minute, o.calls) for o in series.origins(connection, scope)] == (
                [(min(within)[0], len(within))] if within else []
            )


@pytest.mark.parametrize("seed", sweep(range(4), 1))
def test_late_calls_within_a_minute_give_the_same_sums(
    seed, open_collector, sqlite_collector, tmp_path, monkeypatch
):
    rng = random.Random(seed)
    spans = drifting(30) + [good_span(started=MINUTE + rng.uniform(0, 150)) for _ in range(60)]
    sqlite_collector.send(spans)
    expected = results(sqlite_collector.settle().database)

    monkeypatch.setattr(worker, "_BATCH_CALLS", rng.choice([4, 5000]))
    late = open_collector(tmp_path / "late.db")
    spans.sort(key=lambda span: span.start_time_unix_nano + rng.randrange(40 * 10**9))
    for start in range(0, len(spans), 3):
        late.send(spans[start : start + 3])
        late.worker.step()
    assert results(late.settle().database) == expected


def test_a_late_call_among_calls_from_before_a_restart_keeps_their_sums(sqlite_collector):
    collector, later = sqlite_collector, MINUTE + DAY + 600
    collector.send([good_span(started=later + 5, service="shop")])
    collector.settle().restart()
    for started in (MINUTE, later + 120, later + 30):
        collector.send([good_span(started=started, key_id=str(started))])
        collector.settle()
    assert sum(row.calls for row in results(collector.database)["traffic"]) == 4


@pytest.mark.parametrize("gone", [1, 3, 5])
def test_a_call_that_is_removed_leaves_no_trace(gone, collector, open_collector, tmp_path):
    spans = drifting()
    collector.send(spans)
    call = collector.settle().calls()[gone].call
    with collector.database.write() as connection:
        duplicates.remove(connection, [call])
    without = open_collector(tmp_path / "without.db")
    without.send(spans[:gone] + spans[gone + 1 :])
    assert results(collector.settle().database) == results(without.settle().database)
