from itertools import permutations

import pytest

from cachewhy.model import span as codec
from cachewhy.model.call import Call, Usage
from cachewhy.model.outline import Outlines
from testbed.collector import results
from tests.collector.ingest.emitters.emitted import (
    RULES,
    conventions,
    openinference,
    send,
    span,
    usage_only,
)
from tests.support.databases import slow_on_postgres

TRACE = bytes(range(16))


def ours(**fields):
    call = Call(
        format="openai-chat", model="gpt-4.1", response_id="reply-0", usage=Usage(2048, 0, None, 5)
    )
    return span(codec.attributes(call, Outlines()), **fields)


def emitters(collector, service="shop"):
    return [stored.call.emitter.partition(" ")[0] for stored in collector.calls(service)]


@slow_on_postgres
def test_ours_wins_in_any_order_and_under_any_service(
    open_collector, sqlite_collector, new_location
):
    arrivals = [
        (ours(trace_id=TRACE), "cachewhy"),
        (span(usage_only(0, RULES, 0), service="unknown_service"), "client"),
        (span(openinference(0, RULES, 0), trace_id=TRACE), "framework"),
    ]
    expected = results(send(sqlite_collector, [arrivals[0][0]]).settle().database)
    for order in permutations(arrivals):
        collector = open_collector(new_location())
        for one, scope in order:
            send(collector, [one], scope).settle()
        assert results(collector.database) == expected
        assert (emitters(collector), emitters(collector, "unknown_service")) == ([""], [])


def test_a_twin_that_is_sent_again_still_counts_once(collector):
    twin = span(usage_only(0, RULES, 0))
    for one in (twin, ours(), twin):
        send(collector, [one])
    assert emitters(collector) == [""]


def test_the_span_with_content_wins_among_others(collector):
    send(collector, [span(usage_only(0, RULES, 0))], "a")
    send(collector, [span(conventions(0, RULES, 0))], "b")
    assert emitters(collector) == ["b"]


def test_a_frameworks_layers_in_one_scope_count_once(collector):
    layers = [span(openinference(0, RULES, 0), trace_id=TRACE, name=name) for name in "abc"]
    assert emitters(send(collector, layers)) == ["tracer"]


@pytest.mark.parametrize(
    "other",
    [
        span(usage_only(0, RULES, 0), 1),
        span(usage_only(0, RULES, 0) | {f"gen_ai.usage.{x}put_tokens": 9 for x in ("in", "out")}),
        span(openinference(1, RULES, 0), trace_id=TRACE),
        span(openinference(0, RULES, 0), 1, trace_id=TRACE),
    ],
    ids=[
        "same id, later",
        "same id, other counts",
        "same trace, other counts",
        "same trace, later",
    ],
)
def test_another_call_is_kept(collector, other):
    send(collector, [ours(trace_id=TRACE), other])
    assert len(collector.calls()) == 2


def test_parallel_equal_calls_of_one_emitter_all_count(collector):
    send(collector, [span(usage_only(0, RULES, 0), trace_id=TRACE) for _ in range(3)])
    assert len(collector.calls()) == 3
