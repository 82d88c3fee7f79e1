"""What calls cost, as they were billed."""

import json

import pytest

from tests.collector.recordings.recordings import RULES, drifting, healthy, record, unreported

WHEN = "2026-12-15T09:00:00+00:00"


def openai(model="gpt-5.4", host="api.openai.com", asked=None, granted=None):
    request = {"model": model, "messages": [{"role": "user", "content": RULES * 9}]}
    usage = {"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 0}}
    return {
        "time": WHEN,
        "url": f"https://{host}/v1/chat/completions",
        "request_body": request | {"service_tier": asked},
        "response_body": {"usage": usage, "service_tier": granted},
    }


def claude(model="claude-opus-5", url="https://api.anthropic.com/v1/messages", **usage):
    request = {"model": model, "messages": [{"role": "user", "content": RULES * 9}]}
    counts = {"input_tokens": 0, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 1000}
    return {
        "time": WHEN,
        "url": url,
        "request_body": request,
        "response_body": {"usage": counts | usage},
    }


def on_vertex(host):
    path = "v1/projects/p/locations/l/publishers/anthropic/models/claude-sonnet-4-6:rawPredict"
    return claude("claude-sonnet-4-6", f"https://{host}/{path}")


def on_bedrock(**response):
    usage = {"inputTokens": 1000, "cacheReadInputTokens": 0, "cacheWriteInputTokens": 0}
    model = "us.anthropic.claude-sonnet-4-6"
    return {
        "time": WHEN,
        "url": f"https://bedrock-runtime.us-east-1.amazonaws.com/model/{model}/converse",
        "request_body": {"messages": [{"role": "user", "content": [{"text": RULES * 9}]}]},
        "response_body": {"usage": usage, **response},
    }


SPLIT = {"ephemeral_1h_input_tokens": 600, "ephemeral_5m_input_tokens": 400}
AZURE = "shop.openai.azure.com"


@pytest.mark.parametrize(
    ("usual", "billed", "factor"),
    [
        (openai(), openai(granted="flex"), 0.5),
        (openai(), openai(asked="priority"), 2),
        (openai(), openai(asked="priority", granted="default"), 1),
        (openai(), openai(host="eu.api.openai.com"), 1.1),
        (openai("gpt-4.1"), openai("gpt-4.1", "eu.api.openai.com"), 1),
        (openai(host=AZURE), openai(host=AZURE, granted="priority"), 2),
        (claude(), claude(service_tier="batch"), 0.5),
        (claude(), claude(speed="fast"), 2),
        (claude(), claude(inference_geo="us"), 1.1),
        (claude(), claude(inference_geo="global", service_tier="standard"), 1),
        (claude(), claude(cache_creation=SPLIT), (0.6 * 2 + 0.4 * 1.25) / 1.25),
        (
            on_vertex("aiplatform.googleapis.com"),
            on_vertex("us-east5-aiplatform.googleapis.com"),
            1.1,
        ),
        (on_bedrock(), on_bedrock(serviceTier={"type": "flex"}), 0.5),
    ],
)
def test_a_call_costs_what_it_was_billed(analyze, usual, billed, factor):
    before, after = (json.loads(analyze([each], "--json").out)["spend"] for each in (usual, billed))
    assert after == pytest.approx(before * factor)


def test_the_report_splits_the_spend(analyze):
    """4,000 tokens are written at $3.75 a million, and 5,000 read at $0.30."""
    result = analyze(healthy())
    assert "$0.02 on input. Reads saved $0.01, and writes added $0.0030." in result.flowed
    assert json.loads(analyze(healthy(), "--json").out)["spend"] == pytest.approx(0.0165)


def test_a_month_is_projected_only_from_more_than_a_moment(analyze):
    records = [each | {"time": 1.8e9 + 100 * n} for n, each in enumerate(healthy())]
    assert f"that is ${0.0165 * 30 * 86_400 / 200:.2f} a month" in analyze(records).flowed
    assert "too brief to project a month" in analyze(healthy()).flowed


def test_a_brief_services_plan_goes_by_the_rate_of_the_whole_recording(analyze):
    def timed(records, service, step):
        return [r | {"time": 1.8e9 + step * n, "service": service} for n, r in enumerate(records)]

    records = timed(drifting(), "brief", 40) + timed(healthy(), "steady", 3600)
    report = json.loads(analyze(records, "--json").out)
    [plan] = [plan for plan in report["plans"] if plan["service"] == "brief"]
    assert plan["to_month"] == report["to_month"] == 30 * 86_400 / 7200


def test_a_few_short_calls_with_counts_give_no_hit_rate(analyze):
    side = openai() | {
        "request_body": {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
    }
    side["response_body"]["usage"]["prompt_tokens"] = 9
    assert json.loads(analyze([*unreported(), side], "--json").out)["hit_rate"] is None


def test_a_comparison_says_first_that_a_higher_hit_rate_cost_more(analyze):
    longer = [record(turn, RULES, read) for turn, read in [(0, 0), (4, 2000), (5, 6000)]]
    result = analyze(longer, "--before", [record(0, RULES, 0), record(1, RULES, 2000)])
    assert "Spend on input rose by 61% a call. The hit rate rose by 13.3 points." in result.flowed


@pytest.mark.parametrize(
    ("after", "before", "most", "status", "words"),
    [
        (healthy(), drifting(), "0", 0, "rose by no more than 0% a call"),
        (healthy(), healthy(), "0", 0, "rose by no more than 0% a call"),
        (drifting(), healthy(), "5%", 1, "rose by 105% a call, over 5%"),
        (drifting(model="house-model"), healthy(), "5%", 1, "spend is unknown"),
    ],
)
def test_the_gate_on_spend(analyze, after, before, most, status, words):
    result = analyze(after, "--before", before, "--max-spend-rise", most)
    assert (result.status, words in result.err) == (status, True)


def test_the_gate_on_spend_needs_an_earlier_recording(analyze):
    result = analyze(healthy(), "--max-spend-rise", "0")
    assert (result.status, "--before" in result.err) == (2, True)
