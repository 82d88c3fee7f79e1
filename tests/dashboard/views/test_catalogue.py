"""Over every scenario, the pages and the report add up, and agree with the verdicts."""

from collections import Counter

import msgspec
import pytest

from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.verdict import How, Relation
from cachewhy_collector.recordings.analysis import analyze
from testbed.scenarios import CATALOGUE
from testbed.scenarios.typical import SCENARIO_OF_CAUSE
from testbed.traffic import write_records
from tests.dashboard.views.test_pages import Site
from tests.support.sweeps import sweep

TYPICAL = sorted(set(SCENARIO_OF_CAUSE.values()))
TYPICAL_FIRST = dict.fromkeys([*TYPICAL, *CATALOGUE])
PARTS = ("read_tokens", "new_tokens", "excused_tokens", "lost_tokens")
# What the page must show for each kind of change. A section may gain or lose only a line.
SHOWN = {
    How.ADDED: {"added", "edited", "moved"},
    How.REMOVED: {"removed", "edited", "moved"},
    How.EDITED: {"edited", "added", "removed"},
    How.MOVED: {"moved", "removed", "added"},
    How.REORDERED: {"moved", "edited"},
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return Site(tmp_path_factory.mktemp("catalogue") / "pages.db")


@pytest.fixture(scope="module", params=sweep(TYPICAL_FIRST, len(TYPICAL)))
def played(request, site):
    """A scenario's name, which is that of its service, and its records."""
    scene = CATALOGUE[request.param](0)
    site.take(scene, request.param)
    return request.param, scene.records


def adds_up(tokens):
    parts = [tokens[part] for part in PARTS]
    return min(parts) >= 0 and sum(parts) == tokens["prompt_tokens"]


def test_every_token_is_read_new_excused_or_lost(site, played, tmp_path):
    service, records = played
    report = msgspec.to_builtins(analyze([write_records(tmp_path / "t.jsonl", records)]))
    calls = [
        call | {"read_tokens": call["cache_read_tokens"]}
        for call in report["calls"]
        if call["cause"] not in ("failed", "unreported")
    ]
    overview = site.json("/", service=service)

    assert all(map(adds_up, [*calls, report["totals"], overview["totals"]]))
    for part in PARTS:
        assert report["totals"][part] == sum(call[part] for call in calls)
    by_finding = Counter()
    for finding in site.json("/findings", service=service)["findings"]:
        by_finding[finding["cause"]] += finding["lost_tokens"]
    by_cause = Counter({s["name"]: s["totals"]["lost_tokens"] for s in overview["causes"]})
    assert by_cause == by_finding


def covers(pair, segment):
    """A part that was added has no place in the earlier prompt."""
    return not pair["earlier"] or 0 <= segment - pair["earlier"]["segment"] < pair["parts"]


def test_the_call_page_shows_the_changes_of_the_verdict_and_no_others(site, played):
    calls = site.collector.calls(played[0])
    for stored in calls[1:8]:
        verdict = stored.verdict
        pairs = site.json(f"/calls/{stored.call.id}")["comparison"]
        differing = [pair for pair in pairs if pair["difference"] not in ("same", "tail")]
        for change in verdict.changes:
            there = {pair["difference"] for pair in differing if covers(pair, change.segment + 1)}
            assert SHOWN[change.how] & there, change
        if verdict.relation is not Relation.PARENT:
            continue
        # Without a change, only what was meant for the earlier call alone may differ.
        earlier = next(Entry(s.call) for s in calls if s.call.id == verdict.earlier_call)
        ahead = [
            pair
            for pair in differing
            if (pair["earlier"] or pair["this"])["segment"] <= earlier.last_turn
        ]
        assert verdict.changes or not ahead
        for pair in ahead:
            if pair["difference"] == "edited" and pair["earlier"]["name"] != pair["this"]["name"]:
                assert any(c.removed_bytes and c.added_bytes for c in verdict.changes), pair
