"""A call is diagnosed when it arrives, and again only if something that it looked for changes."""

import pytest

from cachewhy.model.call import Prompt
from cachewhy_collector.diagnosis.diagnoser import Diagnoser
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.sequencer import Sequencer
from cachewhy_collector.store.records import duplicates
from cachewhy_collector.store.records.outlines import StoredOutlines
from testbed.collector import results
from tests.collector.spans import STARTED, drifting, fleet_spans, good_span
from tests.support.databases import slow_on_postgres


def in_one_pass(collector, service):
    with collector.database.read() as connection:
        sequencer = Sequencer(StoredOutlines(connection, service), Rules())
        judged = [x for stored in collector.calls(service) for x in sequencer.take(stored.call)]
        return {call.id: verdict for call, verdict in (*judged, *sequencer.finish())}


def verdicts(collector, service="shop"):
    return {stored.call.id: stored.verdict for stored in collector.settle().calls(service)}


def turn(conversation, number, second, **fields):
    kinds = "SU" + "AU" * number
    hashes = [1, *range(1000 * conversation + 2, 1000 * conversation + 1 + len(kinds))]
    prompt = Prompt(hashes, kinds, [7000] + [60] * (len(kinds) - 1))
    return good_span(started=STARTED + second, prompt=prompt, **fields)


@slow_on_postgres
def test_a_fleet_gets_the_verdicts_of_one_pass_through_restarts(collector):
    spans = fleet_spans(rate=6, seconds=100)
    for start in range(0, len(spans), 30):
        collector.send(spans[start : start + 30])
        (collector.worker.step if start % 210 else collector.restart)()
    assert verdicts(collector, "fleet") == in_one_pass(collector, "fleet")
    assert sum(row.calls for row in results(collector.database)["traffic"]) == len(spans)


def test_a_late_call_has_only_its_child_and_grandchild_diagnosed_again(
    sqlite_collector, monkeypatch
):
    collector, seen, judge = sqlite_collector, [], Diagnoser.judge
    talks = {(c, n): turn(c, n, 40 * n + c / 10) for c in range(40) for n in range(6)}
    late = talks.pop((30, 2))
    collector.send(list(talks.values()))
    collector.settle().send([late])
    monkeypatch.setattr(Diagnoser, "judge", lambda *a: seen.append(a[1].time) or judge(*a))
    collector.settle()
    assert [started - STARTED for started in seen] == [83, 123, 163]


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_a_slow_clock_hides_no_parent(order, collector):
    spans = drifting(3)
    for span, second in zip(spans, (0, -4, -2), strict=True):
        span.start_time_unix_nano = (STARTED + second) * 10**9
        span.end_time_unix_nano = span.start_time_unix_nano + 10**9
    for number in order:
        collector.send([spans[number]])
        collector.settle()
    assert [finding.calls for finding in collector.findings()] == [2]


def test_a_call_that_was_left_out_of_a_sample_takes_the_place_of_one_that_is_removed(collector):
    collector.send([*(turn(c, 0, c / 10) for c in range(20)), turn(99, 0, 60)])
    stored = collector.settle().calls()
    assert stored[-1].verdict.earlier_call == stored[15].call.id
    with collector.database.write() as connection:
        duplicates.remove(connection, [stored[3].call])
    assert verdicts(collector)[stored[-1].call.id].earlier_call == stored[16].call.id


def test_a_lookup_reads_on_past_slots_whose_calls_were_removed(sqlite_collector):
    collector = sqlite_collector
    collector.send([turn(c, 0, 100 * c) for c in range(9)])
    first, *others = (stored.call for stored in collector.settle().calls())
    with collector.database.write() as connection:
        duplicates.remove(connection, others)
    collector.settle().send([turn(9, 0, 1200)])
    assert collector.settle().calls()[-1].verdict.earlier_call == first.id
