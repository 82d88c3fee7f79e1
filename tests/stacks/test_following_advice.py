"""On real frameworks: a fault is found and placed, and its advice as printed ends it.

The true figures are the scripted model's own, from its simulated cache.
"""

from contextlib import closing

import pytest

from cachewhy_collector.diagnosis.advice.resolution import FindingState
from cachewhy_collector.store.advice import reviews
from testbed.collector import Collector
from tests.stacks.applications import Application

# The framework and its application's fault; the finding's fix, and a word of its setting.
CASES = [
    ("agno", "clock", "coarsen", "datetime_format"),
    ("agno", "window", "batch_trim", "num_history_runs"),
    ("crewai", "unmarked", "place_marker", "cache_control_injection_points"),
    ("google-adk", "window", "batch_trim", "ContextFilterPlugin"),
    ("langchain", "clearing", "batch_trim", "clear_at_least"),
    ("litellm", "router", "hold_route", "session_affinity"),
    ("llama-index", "window", "batch_trim", "token_flush_size"),
    ("openai-agents", "key", "hold_route", "prompt_cache_key"),
    ("pydantic-ai", "unmarked", "place_marker", '"cache"'),
    ("strands", "window", "batch_trim", "window_size"),
]


@pytest.fixture
def release(otlp_sink, tmp_path):
    """Runs a release. Gives its true traffic, and the collector's dearest finding and review."""
    collector = Collector(tmp_path / "calls.db")

    def run(app, name, advice=""):
        requests = app.run(advice, release=name, collector=otlp_sink.url)
        while otlp_sink.requests:
            assert collector.post(otlp_sink.requests.pop(0).body).status_code == 200
        found = collector.settle().findings()
        with collector.database.read() as connection:
            return requests, found, reviews.stored(connection, "shop")

    with closing(collector.database):
        yield run


def spend(requests):
    return sum(request.spend for request in requests)


def hit_rate(requests):
    return sum(request.read for request in requests) / sum(request.prompt for request in requests)


@pytest.mark.parametrize(("framework", "fault", "fix", "word"), CASES)
def test_the_advice_resolves_the_finding(framework, fault, fix, word, release, tmp_path):
    with Application(framework, fault, tmp_path, conversations=4, turns=24) as app:
        before, found, review = release(app, "1")
        finding, step = found[0], review.plan.steps[0]
        assert (finding.fix, step.finding) == (fix, finding.id)
        assert {each.agent_name for each in found} == {f"{app.file.name}:support"}
        assert str(finding.example.site) == app.call_site
        if fault == "clock":
            assert finding.locations[0].startswith("agno/agent/_messages.py:")
        else:
            assert finding.locations == [app.call_site]
        assert word in finding.advice.snippet

        after, _, review = release(app, "2", finding.advice.snippet)

    standing, saved = review.standings[finding.id], spend(before) - spend(after)
    print(f"Predicted ${step.alone.saving:.3f}, saved ${saved:.3f} of ${spend(before):.3f}.")
    assert len(after) == len(before)
    assert saved > 0
    assert step.alone.saving == pytest.approx(saved, rel=0.1)
    assert (standing.state, standing.result.release) == (FindingState.RESOLVED, "2")
    result = standing.result
    assert (result.calls_before, result.calls_after) == (len(before), len(after))
    assert (result.before, result.observed) == pytest.approx((hit_rate(before), hit_rate(after)))
    assert result.spend_before * len(before) == pytest.approx(spend(before))
    assert result.spend_after * len(after) == pytest.approx(spend(after))
