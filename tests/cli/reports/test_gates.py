import json

import pytest

from testbed.scenarios import CATALOGUE
from tests.collector.recordings.recordings import RULES, drifting, healthy, record, unreported


def test_findings_alone_do_not_fail(analyze):
    assert analyze(drifting()).status == 0


@pytest.mark.parametrize(("least", "status"), [("0.55", 0), ("55%", 0), ("0.56", 1), ("56%", 1)])
def test_the_hit_rate_is_held_against_a_share_or_a_percentage(analyze, least, status):
    assert analyze(healthy(), "--min-hit-rate", least).status == status


def test_a_rate_that_equals_the_minimum_passes(analyze):
    assert analyze([record(0, RULES, 1140)], "--min-hit-rate", "57%").status == 0


def test_a_near_miss_is_not_rounded_up_to_the_minimum(analyze):
    result = analyze(healthy(), "--min-hit-rate", "55.56%")
    assert result.err == "Gate FAILED: the hit rate of 55.55% is under 55.56%.\n"


def test_each_named_cause_is_a_gate(analyze):
    result = analyze(drifting(), "--fail-on", "expired", "--fail-on", "drift")
    assert result.status == 1
    assert result.err.splitlines() == [
        "Gate passed: no call had the cause “expired”.",
        "Gate FAILED: 2 calls had the cause “drift”.",
    ]
    assert analyze(healthy(), "--fail-on", "drift").status == 0


@pytest.mark.parametrize("gate", [("--min-hit-rate", "0"), ("--fail-on", "drift")])
def test_traffic_without_cache_counts_passes_no_gate(analyze, gate):
    assert analyze(unreported(), *gate).status == 1


def test_more_cached_tokens_than_were_sent_do_not_lift_the_rate(analyze):
    usage = {"prompt_tokens": 10, "prompt_tokens_details": {"cached_tokens": 8000}}
    odd = {"url": "/chat/completions", "request_body": {}, "response_body": {"usage": usage}}
    assert analyze([*drifting(), odd], "--min-hit-rate", "0.5").status == 1


def test_a_passed_gate_says_what_it_could_not_see(analyze):
    result = analyze([*healthy(), record(3, RULES, None), {}], "--min-hit-rate", "0.5")
    assert result.status == 0
    assert "aside 1 call without usable cache counts and 1 record that could not" in result.err


def test_a_cause_is_not_ruled_out_by_the_few_calls_that_have_counts(analyze):
    blind = [record(number, RULES, None) for number in range(2, 6)]
    result = analyze([*healthy(), *blind], "--fail-on", "drift")
    assert (result.status, "4 of 7 calls could not be judged" in result.err) == (1, True)


def test_a_failed_gate_leaves_the_json_whole(analyze):
    result = analyze(drifting(), "--json", "--fail-on", "drift")
    assert result.status == 1
    assert list(json.loads(result.out)) == [
        "hit_rate",
        "spend",
        "totals",
        "calls",
        "findings",
        "plans",
        "to_month",
        "agents",
        "tags",
        "fix_strings",
        "skipped",
    ]


def test_markdown_opens_with_the_gates(analyze):
    lines = analyze(drifting(), "--markdown", "--fail-on", "drift").out.splitlines()
    assert lines[2] == "**Gate FAILED: 2 calls had the cause “drift”.**"


def test_gates_judge_only_the_later_recording(analyze):
    assert analyze(healthy(), "--before", drifting(), "--fail-on", "drift").status == 0


def test_a_cause_that_stands_behind_another_fails_its_gate(analyze):
    records = CATALOGUE["clock_behind_a_cache_key_for_each_request"](0).records
    result = analyze(records, "--fail-on", "drift")
    assert result.status == 1
    assert result.err == "Gate FAILED: 5 calls had the cause “drift”, 5 of them behind another.\n"
    for finding in json.loads(analyze(records, "--json").out)["findings"]:
        assert f"{finding['cause']} 5 {finding['lost_tokens']:,}" in result.flowed


def test_much_that_is_excused_is_no_all_clear(analyze):
    result = analyze(CATALOGUE["rounding_under_a_telling_name"](1).records, "--fail-on", "drift")
    assert result.status == 0
    assert "unread tokens excused" in result.err
    assert "Lost none was found, but much is excused" in result.flowed
