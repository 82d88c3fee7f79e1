import json

import pytest

import cachewhy
from cachewhy_cli.demo.simulator import MarkerCache, SimulatedProvider
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.recordings.analysis import analyze
from testbed.scenarios import CATALOGUE
from testbed.traffic import write_records

URL = "https://api.anthropic.com/v1/messages"
RULES = "\n".join(f"Rule {n}: be kind to customer number {n}, always." for n in range(250))


def conversation(systems, gaps, model="claude-sonnet-4-6", marked=True):
    provider, history, now = SimulatedProvider(MarkerCache()), [], 1.8e9
    for turn, (system, gap) in enumerate(zip(systems, gaps, strict=True)):
        now += gap
        history.append({"role": "user", "content": f"Question {turn}. " * 200})
        body = {"model": model, "system": system, "messages": history.copy()}
        body |= {"cache_control": {"type": "ephemeral"}} if marked else {}
        response = provider.respond(URL, body, now)
        yield {"url": URL, "request_body": body, "response_body": response, "time": now}
        history.append({"role": "assistant", "content": f"Answer {turn}. " * 200})


@pytest.fixture
def report(tmp_path):
    def of(records, rules=""):
        return analyze([write_records(tmp_path / "t.jsonl", records)], rules=Rules(rules))

    return of


def test_a_snippet_runs_and_keeps_an_awkward_name_as_text(report):
    name = 'Crew "on" \\ duty'
    systems = [f"{RULES}\n\n## {name}\n- {who}" for who in ("Ada", "Bo", "Cy")]
    [finding] = report(conversation(systems, [10] * 3)).findings
    history = [{"role": "user", "content": "Hi"}]
    scope = {"cachewhy": cachewhy, "saved": None, "SYSTEM": RULES, "tools": [], "history": history}

    exec(finding.advice.snippet, scope := scope | {"text": "- Ada"})

    assert (finding.source, finding.fix_class) == (name, "B")
    assert json.dumps(name) in scope["saved"]
    assert "- Ada" in json.dumps(scope["request"])


def test_an_inferred_freeze_asks_to_be_confirmed(report):
    [finding] = report(CATALOGUE["state_that_tools_already_told"](0).records).findings

    assert (finding.fix_class, finding.advice.confidence) == ("A", "confirm first")


def test_a_class_declared_in_code_settles_it(report):
    pieces = [cachewhy.source("crew", f"Today we have {n}", fix_class="A") for n in ("Al", "Bo")]
    [finding] = report(conversation([f"{RULES}\n{p}" for p in pieces], [10, 10])).findings

    assert (finding.source, finding.fix, finding.advice.confidence) == ("crew", "freeze", "sure")


@pytest.mark.parametrize(
    ("gaps", "fix"),
    [([600] * 8, "extend_ttl"), ([10, 600, *[10] * 20], "none"), ([10, 7200, 7200], "none")],
)
def test_a_longer_lifetime_is_advised_only_where_the_gaps_repay_it(gaps, fix, report):
    [finding] = report(conversation([RULES] * len(gaps), gaps)).findings

    assert (finding.cause, finding.fix) == ("expired", fix)


def test_a_lost_token_costs_its_write_less_its_read(report):
    [finding] = report(conversation([RULES] * 3, [0, 600, 600])).findings

    assert finding.calls == 2
    assert finding.cost == pytest.approx(finding.lost_tokens * (3.75 - 0.30) / 1e6)


def test_an_unknown_model_is_unpriced_until_a_rule_prices_it(report):
    records = list(conversation([f"{RULES}\nRun {n}" for n in range(2)], [0, 10], "house-model"))
    priced = '[[rule]]\nmodels = ["house-*"]\ninput_price = 2.0\nread_price = 0.5'

    [unpriced], [finding] = report(records).findings, report(records, priced).findings

    assert (unpriced.cost, unpriced.unpriced_tokens) == (None, unpriced.lost_tokens)
    assert finding.cost == pytest.approx(finding.lost_tokens * 1.5 / 1e6)


def test_a_rule_for_one_host_overrides_the_built_in_lifetime(report):
    records = list(conversation([RULES] * 2, [0, 600]))
    longer = '[[rule]]\nhosts = ["{}"]\nttl_seconds = 900'

    assert report(records, longer.format("*.anthropic.com")).calls[1].cause == "provider"
    assert report(records, longer.format("elsewhere")).calls[1].cause == "expired"


@pytest.mark.parametrize(
    ("line", "name"), [("ttl_secs = 900", "ttl_secs"), ('notes.apend = "Try this."', "apend")]
)
def test_a_misspelt_rule_is_refused_by_name(line, name):
    with pytest.raises(ValueError, match=name):
        Rules(f"[[rule]]\n{line}")


def test_the_providers_own_diagnosis_stands_beside_ours(report):
    records = list(conversation([f"{RULES}\nRun {n}" for n in range(2)], [0, 10]))
    records[1]["response_body"]["diagnostics"] = {"cache_miss_reason": {"type": "system_changed"}}

    call = report(records).calls[1]

    assert (call.cause, call.provider_diagnosis) == ("drift", "system_changed")


def test_two_changes_that_hide_each_other_are_one_step(report):
    systems = [f"## Now\n10:00:{n:02}\n\n## Rules\n{RULES}\n\n## Run\n{n}" for n in range(6)]
    [plan] = report(conversation(systems, [10] * 6)).plans

    [step] = plan.steps
    assert {each.source for each in [step, *step.along_with]} == {"Now", "Run"}
    assert plan.together.hit_rate > 0.6


@pytest.mark.parametrize(("gap", "marked"), [(10, False), (600, True)])
def test_the_plan_counts_the_writes_that_a_fix_brings(gap, marked, report):
    before = report(conversation([RULES] * 6, [gap] * 6, marked=marked))
    after = report(conversation([RULES] * 6, [10] * 6))
    write_price = 3.75 if gap == 10 else 6
    paid = sum(c.cache_read_tokens * 0.3 + c.cache_write_tokens * write_price for c in after.calls)

    [plan] = before.plans

    assert plan.together.hit_rate == pytest.approx(after.hit_rate, abs=0.01)
    assert plan.cost - plan.together.saving == pytest.approx(paid / 1e6, rel=0.02)


def test_a_newer_models_notes_add_to_those_of_its_family():
    notes = Rules().find("api.openai.com", "gpt-6", "openai-responses").notes
    assert notes.keys() >= {"append", "hold_parameter"}
