"""Damage that nobody listed is found and measured. Usage comes from a simulated cache."""

import pytest

from cachewhy_collector.recordings.analysis import analyze
from testbed.traffic import write_records
from tests.support.damage import trial

TRIALS = 200


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    path = tmp_path_factory.mktemp("damage") / "traffic.jsonl"
    return [(t, analyze([write_records(path, t.records)])) for t in map(trial, range(TRIALS))]


def lost(report):
    return sum(finding.lost_tokens for finding in report.findings)


def test_a_material_loss_has_a_finding(outcomes):
    material = [(t, report) for t, report in outcomes if t.is_material]

    assert len(material) > TRIALS / 2
    assert [t.about for t, report in material if not lost(report)] == []


def test_nineteen_in_twenty_losses_are_measured_within_15_percent(outcomes):
    errors = [abs(lost(report) / t.lost_tokens - 1) for t, report in outcomes if t.is_material]

    assert sum(error <= 0.15 for error in errors) >= 0.95 * len(errors)


def test_damage_that_costs_nothing_has_no_finding(outcomes):
    free = [(t, report) for t, report in outcomes if t.reads == t.healthy_reads]

    assert len(free) > TRIALS / 20
    assert [t.about for t, report in free if report.findings] == []
