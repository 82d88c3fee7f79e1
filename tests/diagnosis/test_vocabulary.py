"""A new cause or fix fails here until it has its words and a scenario that shows it."""

import pytest

from cachewhy_collector.analysis import analyze
from cachewhy_collector.diagnosis.verdict import Cause, Fix
from cachewhy_dashboard.reports.contents import MEANINGS
from cachewhy_dashboard.views import words
from tests.support.scenarios import CATALOGUE
from tests.support.traffic import write_records

SCENARIO_OF_CAUSE = {
    "hit": "warmed_before_we_looked",
    "cold": "id_in_system",
    "compaction": "compaction_keeps_the_task",
    "failed": "retries_after_errors",
    "drift": "id_in_system",
    "parameter": "model_is_switched",
    "marker": "marker_is_absent",
    "expired": "idle_past_the_lifetime",
    "concurrent": "fan_out_on_a_cold_cache",
    "route": "region_changes",
    "too_short": "short_and_unmarked",
    "provider": "eviction_after_a_dense_turn",
    "unreported": "cache_counts_are_not_reported",
}
SCENARIO_OF_FIX = {
    "freeze": "state_that_tools_already_told",
    "append": "counter_in_system",
    "attach": "id_in_system",
    "coarsen": "clock_inside_every_tool",
    "pin": "fixed_context_follows_the_tail",
    "sort": "list_in_unstable_order",
    "hold_tools": "tools_are_added",
    "batch_trim": "sliding_window",
    "inherit": "side_call_without_the_tools",
    "place_marker": "marker_is_absent",
    "extend_ttl": "idle_past_the_lifetime",
    "warm_first": "fan_out_on_a_cold_cache",
    "hold_parameter": "model_is_switched",
    "hold_route": "region_changes",
    "none": "eviction_after_a_dense_turn",
}


def report_of(scenario, tmp_path):
    return analyze([write_records(tmp_path / "t.jsonl", CATALOGUE[scenario](0).records)])


@pytest.mark.parametrize("cause", Cause)
def test_every_cause_is_given_and_has_words(cause, tmp_path):
    assert cause in {call.cause for call in report_of(SCENARIO_OF_CAUSE[cause], tmp_path).calls}
    assert cause in words.CAUSES.keys() & MEANINGS.keys()


@pytest.mark.parametrize("fix", Fix)
def test_every_fix_is_advised_with_a_snippet_and_has_words(fix, tmp_path):
    [finding] = report_of(SCENARIO_OF_FIX[fix], tmp_path).findings

    assert finding.fix == fix
    assert bool(finding.advice.snippet) == (fix is not Fix.NONE)
    assert fix in words.FIXES
