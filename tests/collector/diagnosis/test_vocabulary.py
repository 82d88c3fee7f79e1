"""A new cause or fix fails here until it has its words and a scenario that shows it."""

import pytest

from cachewhy_cli.reports.contents import MEANINGS
from cachewhy_collector.diagnosis.fixes import RECIPES
from cachewhy_collector.diagnosis.verdict import Cause, Fix
from cachewhy_collector.recordings.analysis import analyze
from cachewhy_dashboard.views import words
from testbed.scenarios import CATALOGUE
from testbed.scenarios.typical import SCENARIO_OF_CAUSE, SCENARIO_OF_FIX
from testbed.traffic import write_records


def report_of(scenario, tmp_path):
    return analyze([write_records(tmp_path / "t.jsonl", CATALOGUE[scenario](0).records)])


@pytest.mark.parametrize("cause", Cause)
def test_every_cause_is_given_and_has_words(cause, tmp_path):
    if cause is not Cause.UNKNOWN:  # A recording has every prompt, under one hash key.
        assert cause in {call.cause for call in report_of(SCENARIO_OF_CAUSE[cause], tmp_path).calls}
    assert cause in words.CAUSES.keys() & MEANINGS.keys()


@pytest.mark.parametrize("fix", Fix)
def test_every_fix_is_advised_with_a_snippet_and_has_words(fix, tmp_path):
    [finding] = report_of(SCENARIO_OF_FIX[fix], tmp_path).findings

    assert finding.fix == fix
    assert bool(finding.advice.snippet) == (fix is not Fix.NONE)
    assert RECIPES[fix].label
