import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from cachewhy_cli.reports import amounts, findings
from cachewhy_cli.reports.totals import Loss
from cachewhy_collector.diagnosis.advice.plan import Outcome
from tests.collector.recordings.recordings import RULES, drifting, healthy, record, unreported

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
LOUD_TITLE = "[red]@ada #12 <b>a|b</b> *x* `y`"
LOUD_LINES = ("calm", "```\n\x1b[2J[/bold]", "@bob <img src=x>\u202e")
LOUD = [record | {"service": "[l](u) :tada:"} for record in drifting(LOUD_TITLE, LOUD_LINES)]
LOUD_FINDING = f"{LOUD_TITLE} (drift, [l](u) :tada:)"


def test_a_finding_has_its_cost_place_diff_fix_and_snippet(analyze):
    result = analyze(drifting())
    for expected in (
        "Hit rate 0% of 9,000 prompt tokens",
        "1. Roster (drift)",
        "Lost 5,000 tokens in 2 calls, $0.02",
        "Latest traffic.jsonl, record 3",
        "- auditor + translator",
        "(append, class B)",
        'layout.append("Roster"',
        "Calls by cause",
        "drift 2 5,000",
    ):
        assert expected in result.flowed


def test_the_plan_is_shown_as_a_prediction(analyze):
    (plan,) = json.loads(analyze(drifting(), "--json").out)["plans"]
    predicted = amounts.hit_rate(plan["together"]["hit_rate_low"])
    assert f"with every step would be about {predicted}" in analyze(drifting()).flowed


def test_healthy_traffic_has_no_findings(analyze):
    result = analyze(healthy())
    assert "Hit rate 55.6% of 9,000 prompt tokens Lost nothing Findings none" in result.flowed


def test_an_unknown_model_is_unpriced_and_never_free(analyze):
    result = analyze(drifting(model="house-model"))
    assert "5,000 tokens in 2 calls, unpriced" in result.flowed
    assert "$" not in result.out


def test_missing_counts_are_unknown_and_never_zero(analyze):
    result = analyze(unreported())
    assert "Hit rate unknown Lost unknown Money lost unknown" in result.flowed
    assert "0%" not in result.out


@pytest.mark.parametrize(
    ("loss", "words"),
    [
        (Loss(900, True, 1.5, 0), "about 900, about $1.50"),
        (Loss(900, False, 0.002, 400), "900, $0.0020 and 400 unpriced tokens"),
        (Loss(1, False, 0.000002, 0), "1, <$0.0001"),
    ],
)
def test_estimates_partial_prices_and_tiny_sums_say_what_they_are(loss, words):
    assert f"{amounts.lost(loss)}, {amounts.cost(loss)}" == words


@pytest.mark.parametrize(
    ("low", "high", "words"),
    [(1, 2, "saves $1.00–$2.00"), (-2, -2, "costs $2.00"), (-1, 2, "may save $2.00 or cost $1.00")],
)
def test_a_fix_that_costs_money_does_not_read_as_a_saving(low, high, words):
    assert findings.predicted(Outcome(0.5, 0.4, 0.6, 0, low, high)) == f"40%–60%, {words}"


def test_the_providers_diagnosis_stands_beside_ours(analyze):
    records = [drifting()[0], *drifting(diagnosis="system_changed")[1:]]
    result = analyze(records)
    assert "Provider says system_changed" in result.flowed
    assert "system_changed drift 2 traffic.jsonl, record 2" in result.flowed


def test_a_narrow_terminal_loses_no_text_and_wraps_all_but_the_code(analyze):
    records = drifting(lines=("a", "b", "x" * 70))
    snippet = json.loads(analyze(records, "--json").out)["findings"][0]["advice"]["snippet"]
    result = analyze(records, "--before", healthy(), columns=36)
    assert f"\n{snippet}\n" in result.out
    lines = result.out.replace(snippet, "").splitlines()
    assert max(len(line) for line in lines if not line.startswith("cachewhy")) <= 36
    assert 'cachewhy.instrument(fixes=["append=Roster"])' in lines
    assert "…" not in result.out
    assert "x" * 70 in "".join(result.out.split())


def test_long_lists_are_cut_and_say_so(analyze):
    result = analyze([*healthy(), *[{}] * 25], "--markdown")
    assert result.out.count("traffic.jsonl, line") == 20
    assert result.out.endswith("And 5 more, which --json lists.\n")


def test_capture_hashes_quotes_nothing_of_the_prompt(analyze):
    result = analyze(drifting(), "--markdown", "--capture", "hashes")
    assert "(drift)" in result.out
    assert not any(word in result.out for word in ("Roster", "auditor", "translator"))


def test_a_prompts_text_cannot_style_or_steer_the_terminal(analyze):
    result = analyze(LOUD)
    assert f"1. {LOUD_FINDING}" in result.flowed
    assert "\\x1b[2J[/bold]" in result.out
    assert not {"\x1b", "\u202e"} & set(result.out)


def test_a_prompts_text_cannot_format_or_notify_in_markdown(analyze):
    blocks = MARKDOWN.parse(analyze(LOUD, "--before", LOUD, "--markdown").out)
    spans = [span for block in blocks for span in block.children or ()]

    assert {span.type for span in spans} == {"text", "code_inline", "strong_open", "strong_close"}
    assert not any(mark in s.content for s in spans if s.type == "text" for mark in "@#<[")
    assert {b.info for b in blocks if b.type == "fence"} == {"diff", "python", "shell"}
    shown = ["".join(span.content for span in block.children) for block in blocks if block.children]
    assert f"1. {LOUD_FINDING}" in shown  # A heading.
    assert LOUD_FINDING in shown  # A table's cell.


def test_a_terminal_without_unicode_still_gets_the_report(analyze):
    Path("traffic.jsonl").write_text("\n".join(map(json.dumps, drifting("名簿"))))
    command = [sys.executable, "-m", "cachewhy_cli", "analyze", "traffic.jsonl"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(command, env=environment, capture_output=True, check=True)
    assert b"1. ?? (drift)" in done.stdout


def test_a_comparison_gives_both_rates_and_what_is_gone(analyze):
    result = analyze(healthy(), "--before", drifting())
    assert "The hit rate rose by 55.6 points." in result.flowed
    assert "Hit rate 0% 55.6% Lost tokens 5,000 0" in result.flowed
    assert "Roster (drift) gone 5,000 –" in result.flowed


def test_a_comparison_of_equal_rates_says_that_nothing_moved(analyze):
    assert "The hit rate stayed the same." in analyze(healthy(), "--before", healthy()).flowed


def test_a_comparison_names_a_nested_source_as_its_finding_does(analyze):
    before = drifting(lines=[f"Team: blue\nOnline: {n}" for n in range(3)])
    assert "Roster › Online (drift) gone" in analyze(healthy(), "--before", before).flowed


@pytest.mark.parametrize(
    ("after", "statuses"),
    [
        (drifting(), {"Roster": "remains"}),
        (drifting("Team"), {"Team": "new", "Roster": "gone"}),
        (unreported(), {"cached tokens": "new", "Roster": "unknown"}),
    ],
    ids=["same", "another", "no counts"],
)
def test_findings_are_matched_across_recordings(analyze, after, statuses):
    comparison = json.loads(analyze(after, "--before", drifting(), "--json").out)["comparison"]
    assert {change["source"]: change["status"] for change in comparison["findings"]} == statuses


def test_history_that_the_server_clears_is_not_blamed_on_the_application(analyze):
    records = [record(turn, RULES, 0) for turn in range(4)]
    for turn, each in enumerate(records):
        edit = {"type": "clear_tool_uses_20250919", "cleared_input_tokens": 200 * turn}
        body = json.loads(each["response_body"]) | {"context_management": {"applied_edits": [edit]}}
        each["response_body"] = json.dumps(body)
    result = analyze(records)
    assert "The server cleared old history, so what follows" in result.flowed
    assert "clear_at_least" in result.out
