"""Agents are told apart with no annotation, and named after their call sites."""

import random

import pytest

from cachewhy.model.outline import Location
from cachewhy_collector.diagnosis.agents import Sketch, names
from cachewhy_collector.recordings.analysis import analyze
from cachewhy_collector.store.sums import series, tags
from cachewhy_collector.store.sums.queries import Scope
from testbed.scenarios.scene import Scene
from testbed.traffic import write_records
from testbed.traffic.targets import OPENAI
from tests.support.shop import HELPER, Shop


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "cachewhy.db")


def agents_of(shop):
    return {stored.verdict.agent for stored in shop.collector.calls()}


def test_two_agents_with_a_sliding_window_are_two_findings_and_two_steps(shop):
    for agent in ("support", "billing"):
        shop.run("1", 1, agent, turns=16, window=lambda history: history[-13:])
    found = shop.collector.findings()

    assert sorted(f.agent_name for f in found) == ["billing.py:answer", "support.py:answer"]
    assert [f.locations for f in found] == [["llm.py:9 in ask"]] * 2
    assert {step.finding for step in shop.plan().steps} == {f.id for f in found}
    assert [step.finding for step in shop.plan(agent=found[0].agent).steps] == [found[0].id]


def test_an_agent_is_the_same_after_a_week_of_silence_and_with_its_lines_moved(shop):
    shop.run("1", 1, clock=True)
    shop.now += 7 * 86_400
    shop.run("2", 1, fields={"stack": (HELPER, Location("support.py", 31, "answer"))})
    assert len(agents_of(shop)) == 1


def test_one_prompt_from_two_call_sites_is_one_agent_whichever_opens_the_day(shop):
    nightly = {"stack": (HELPER, Location("cron.py", 5, "retry"))}
    shop.run("1", 1)
    shop.run("1", 1, fields=nightly)
    shop.now += 12 * 3600
    shop.run("1", 1, fields=nightly)
    assert len(agents_of(shop)) == 1


def report_of(tmp_path, play):
    scene = Scene(random.Random(0), OPENAI, "markdown")
    play(scene)
    return analyze([write_records(tmp_path / "t.jsonl", scene.records)])


def test_agents_that_share_their_tools_are_told_apart_by_their_instructions(tmp_path):
    def play(scene):
        first, second = (scene.chat(head_tokens=90, tools=8) for _ in range(2))
        second.tools = first.tools
        for chat in (first, second):
            scene.begin(chat, steps=2)

    assert [agent.totals.calls for agent in report_of(tmp_path, play).agents] == [3, 3]


def test_a_prompt_that_opens_with_its_state_is_one_agent_from_day_to_day(tmp_path):
    def play(scene):
        application = scene.chat()
        for _ in range(3):
            application.show("Customer profile", scene.writer.lines(40), at=0)
            scene.begin(application.fork(), steps=1)
            scene.recorder.wait(20 * 3600)

    assert len(report_of(tmp_path, play).agents) == 1


def test_agents_that_share_a_long_preamble_are_told_apart_by_their_tools(tmp_path):
    def play(scene):
        policy = [scene.writer.prose(2500)]
        for chat in (scene.chat(head_tokens=300, tools=3) for _ in range(2)):
            chat.preamble = policy
            scene.begin(chat, steps=2)

    assert [agent.totals.calls for agent in report_of(tmp_path, play).agents] == [3, 3]


def test_a_prompt_that_is_much_retrieved_text_is_one_agent(tmp_path):
    def play(scene):
        application = scene.chat(tools=0)
        application.preamble = ["You help."]
        for chat in (application.fork() for _ in range(3)):
            for _ in range(3):
                chat.show("Retrieved passages", scene.writer.lines(2000), at=0)
                scene.send(chat.ask())

    assert len(report_of(tmp_path, play).agents) == 1


def test_prompts_that_are_made_from_data_do_not_each_become_an_agent(tmp_path):
    def play(scene):
        for _ in range(80):
            scene.begin(scene.chat(head_tokens=60, step_tokens=10, tools=0))

    assert len(report_of(tmp_path, play).agents) == 25


@pytest.mark.parametrize(
    ("sketches", "expected"),
    [
        ([[HELPER]], ["llm.py:ask"]),
        ([[HELPER, Location("a.py", 1, "f")], [HELPER, Location("b.py", 2)]], ["a.py:f", "b.py"]),
        ([[Location("a.py", 1, "f")], [Location("a.py", 7, "f")]], ["a.py:1", "a.py:7"]),
        ([[HELPER], [HELPER]], ["llm.py:ask #1", "llm.py:ask #2"]),
        ([[Location("#1a2b3c4d", 0)], []], ["agent 1", "agent 2"]),
    ],
)
def test_an_agent_is_named_after_what_is_its_own(sketches, expected):
    found = names({str(n): Sketch(tuple(places)) for n, places in enumerate(sketches)})
    assert list(found.values()) == expected


def test_tags_split_spend_and_loss_and_their_values_are_bounded(shop, monkeypatch):
    monkeypatch.setattr(tags, "MAX_VALUES", 2)
    for customer in "abcd":
        shop.run("1", 1, clock=customer == "b", turns=3, fields={"tags": {"customer": customer}})
    with shop.collector.database.read() as connection:
        total = series.total(connection, Scope())
        found = series.by(connection, Scope(), "tag", "value")

    assert {value: sums.calls for (_, value), sums in found.items()} == {
        "a": 3,
        "b": 3,
        "(other)": 6,
    }
    assert sum(sums.spend for sums in found.values()) == total.spend
    assert found["customer", "b"].cost == total.cost > 0
