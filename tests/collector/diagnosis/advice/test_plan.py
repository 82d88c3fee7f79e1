"""Holds the plan against what `Layout` then achieves on a simulated marker cache."""

import random

import pytest

from cachewhy import Layout
from cachewhy_cli.demo.simulator import MarkerCache, PrefixCache, SimulatedProvider
from cachewhy_collector.recordings.analysis import analyze
from testbed.scenarios import CATALOGUE
from testbed.traffic import Writer, write_records

URL = "https://api.anthropic.com/v1/messages"
MARKER = {"cache_control": {"type": "ephemeral"}}


def traffic(fault, *, mended, marks_head, users=5, turns=8):
    writer, provider = Writer(random.Random(0)), SimulatedProvider(MarkerCache())
    rules, now = f"## Rules\n{writer.prose(3000)}", 1.8e9
    for _ in range(users):
        layout, history, state = Layout("anthropic"), [], writer.bullets(6)
        for turn in range(turns):
            history.append({"role": "user", "content": writer.prose(200)})
            state = writer.lines(300) if fault == "attach" else state + writer.bullets(turn % 2)
            text, now = "\n".join(state), now + 10
            if mended:
                getattr(layout, fault)("State", text)
                request = layout.arrange(system=rules, messages=history)
            else:
                block = {"type": "text", "text": f"{rules}\n\n## State\n{text}"}
                system = [block | MARKER if marks_head else block]
                request = {"system": system, "messages": history.copy(), **MARKER}
            body = {"model": "claude-sonnet-4-6", **request}
            response = provider.respond(URL, body, now)
            yield {"url": URL, "request_body": body, "response_body": response, "time": now}
            history.append({"role": "assistant", "content": writer.prose(200)})


@pytest.mark.parametrize("marks_head", [True, False])
@pytest.mark.parametrize("turns", [3, 8])
@pytest.mark.parametrize("fault", ["append", "attach"])
def test_the_plan_foresees_the_hit_rate_under_a_layout(fault, turns, marks_head, tmp_path):
    before, after = (
        analyze([write_records(tmp_path / "t.jsonl", records)])
        for records in (
            traffic(fault, mended=mended, marks_head=marks_head, turns=turns)
            for mended in (False, True)
        )
    )

    [plan] = before.plans

    assert before.findings[0].fix == fault
    assert after.findings == []
    assert plan.together.hit_rate_low - 0.02 <= after.hit_rate <= plan.together.hit_rate_high + 0.02


def plans_of(scenario, seed, tmp_path):
    return analyze([write_records(tmp_path / "t.jsonl", CATALOGUE[scenario](seed).records)]).plans


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "scenario", ["clock_behind_a_missing_marker", "clock_behind_a_cache_key_for_each_request"]
)
def test_a_fix_that_another_cause_blocks_is_one_step_with_its_fix(scenario, seed, tmp_path):
    [plan] = plans_of(scenario, seed, tmp_path)
    [step] = plan.steps

    assert "coarsen" in [each.fix for each in [step, *step.along_with]]
    assert (len(step.along_with), plan.left_out) == (1, [])
    assert plan.together.hit_rate > plan.hit_rate + 0.4


def test_a_marker_that_comes_with_another_fix_is_no_step(tmp_path):
    [plan] = plans_of("steady_text_behind_an_unmarked_clock", 0, tmp_path)

    assert [step.fix for step in plan.steps] == ["reorder"]
    assert [(each.fix, each.reason) for each in plan.left_out] == [("place_marker", "covered")]


def test_a_fix_that_would_raise_the_bill_is_not_offered(tmp_path):
    """The conversation moved to a cheaper model, and would stay on the dear one."""
    path = write_records(tmp_path / "t.jsonl", CATALOGUE["model_is_switched"](0).records)
    report = analyze([path])
    [finding], [plan] = report.findings, report.plans

    assert (finding.offered, finding.advice.snippet) == (False, None)
    assert finding.advice.confidence != "sure"
    assert (plan.steps, [each.reason for each in plan.left_out]) == ([], ["no saving"])


def test_writes_that_are_left_out_save_money_and_raise_no_hit_rate(tmp_path):
    [plan] = plans_of("one_shots_write_what_nobody_reads", 0, tmp_path)
    assert (plan.together.hit_rate_high, plan.together.saving > 0) == (plan.hit_rate, True)


def test_the_fix_for_a_mere_suspect_may_save_nothing(tmp_path):
    [plan] = plans_of("a_setting_that_no_rule_knows", 0, tmp_path)
    assert plan.hit_rate == plan.together.hit_rate_low < plan.together.hit_rate_high


def clock_and_a_short_list(reply_words):
    """Appending the list saves about as much as it adds, while the replies are short."""
    writer, provider = Writer(random.Random(0)), SimulatedProvider(PrefixCache(1, 1))
    url, rules, history = "http://llm.internal/v1/chat/completions", writer.prose(3000), []
    for turn in range(4):
        history.append({"role": "user", "content": f"Question {turn}?"})
        state = "\n".join(writer.bullets(2))
        system = f"Time: 12:00:0{turn}\n\n## Rules\n{rules}\n\n## Offers\n{state}"
        body = {"model": "tiny", "messages": [{"role": "system", "content": system}, *history]}
        response = provider.respond(url, body, now := 1.8e9 + turn)
        yield {"url": url, "request_body": body, "response_body": response, "time": now}
        history.append({"role": "assistant", "content": "yes " * reply_words})


def test_a_fix_is_not_credited_with_the_saving_of_one_that_it_needs(tmp_path):
    planned = set()
    for size in range(1, 120, 2):
        report = analyze([write_records(tmp_path / "t.jsonl", clock_and_a_short_list(size))])
        [plan], [_, offers] = report.plans, report.findings
        planned.add(is_step := offers.id in [step.finding for step in plan.steps])
        assert bool(offers.advice.snippet) == is_step
        assert "covered" not in [each.reason for each in plan.left_out]
    assert planned == {False, True}
