import json
from itertools import groupby, pairwise

import pytest

from examples.runs import EXAMPLES, run, run_with_strings, simulate, strings_for
from tests.support.checkout import ROOT

README = ROOT / "examples" / "README.md"


@pytest.fixture(scope="module")
def runs(engine):
    runs = {name: run(name, engine) for name in EXAMPLES}
    for example in ("agent", "chat"):
        strings = strings_for(runs[f"{example}-before"])
        runs[f"{example}-strings"] = run_with_strings(f"{example}-before", engine, strings)
    return runs


def calls_that_lost_tokens(result):
    pairs = enumerate(pairwise(result.tokens), start=1)
    return [call for call, ((sent, _), (_, read)) in pairs if read < sent]


def compactions(result):
    lengths = [len(json.loads(record["request_body"])["messages"]) for record in result.records]
    return [call for call, (old, new) in enumerate(pairwise(lengths), start=1) if new < old]


def figures(result):
    rates = f"{result.hit_rate():.1%} | {result.hit_rate(skip=1):.1%}"
    return f"| {len(result.records)} | {rates} | {result.uncached_tokens:,} |"


@pytest.mark.parametrize(("example", "count"), [("agent", 1), ("chat", 2)])
def test_with_layout_only_a_compaction_loses_tokens(runs, example, count):
    before, after = runs[f"{example}-before"], runs[f"{example}-after"]
    assert len(compactions(after)) == count
    assert calls_that_lost_tokens(after) == compactions(after)
    assert len(calls_that_lost_tokens(before)) > 10


@pytest.mark.parametrize("example", ["agent", "chat"])
def test_its_own_findings_strings_bring_an_unchanged_example_near_to_layout(runs, example):
    before, fixed, after = (
        runs[f"{example}-{n}"].hit_rate() for n in ("before", "strings", "after")
    )
    assert before + 0.1 < after < fixed + 0.03


def test_with_layout_the_agent_has_one_system_prompt_per_epoch(runs):
    after = runs["agent-after"]
    (compaction,) = compactions(after)
    stretches = [len(list(calls)) for _, calls in groupby(after.system_prompts)]
    assert stretches == [compaction, len(after.records) - compaction]


def test_a_run_starts_cold_even_after_itself(engine, runs):
    assert run("chat-after", engine).tokens == runs["chat-after"].tokens


def test_the_readme_has_the_measured_figures(runs):
    for result in runs.values():
        assert f"{figures(result)} {len(set(result.system_prompts))} |" in README.read_text()


@pytest.mark.parametrize("name", ["chat-before", "chat-after"])
def test_the_readme_has_the_simulated_figures(name):
    assert figures(simulate(name, block_tokens=1600)) in README.read_text()
