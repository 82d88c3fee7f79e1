"""Seeded properties of the diagnosis. Usage comes from a simulated cache."""

import copy
import random

import pytest

from cachewhy_cli.demo.simulator import MarkerCache, PrefixCache, SimulatedProvider
from cachewhy_collector.diagnosis.causes.loss import shares
from cachewhy_collector.recordings.analysis import analyze
from testbed.collector import Collector, spans_of
from testbed.scenarios import CATALOGUE
from testbed.traffic import write_records
from tests.support.sweeps import sweep

TARGETS = [
    ("https://api.anthropic.com/v1/messages", "claude-sonnet-4-6", MarkerCache),
    ("https://api.openai.com/v1/chat/completions", "gpt-4.1", lambda: PrefixCache(128, 1024)),
    ("http://127.0.0.1:8000/v1/chat/completions", "local", lambda: PrefixCache(1, 0)),
    ("http://127.0.0.1:8000/v1/chat/completions", "local", lambda: PrefixCache(1600, 0)),
]
TITLES = ["Role", "House rules", "Open orders", "Tone", "Escalation", "Glossary", "Limits"]
STYLES = ["## {0}\n{1}", "<{2}>\n{1}\n</{2}>", "{0}:\n{1}", "=== {0} ===\n{1}", "[{0}]\n{1}"]


class Traffic:
    def __init__(self, seed, targets=TARGETS):
        self.rng = rng = random.Random(seed)
        self.url, self.model, cache = rng.choice(targets)
        self.provider, self.records = SimulatedProvider(cache()), []
        self.style = rng.choice(STYLES)
        self.sections = {title: self.lines(rng.randint(12, 30)) for title in TITLES}

    def lines(self, count):
        def word():
            return "".join(self.rng.choices("abdeghiklmnoprstu", k=self.rng.randint(2, 8)))

        return [" ".join(word() for _ in range(self.rng.randint(4, 14))) for _ in range(count)]

    def say(self, role, most_lines):
        stock = self.rng.random() < 0.3
        lines = [self.rng.choice(["hi", "yes", "ok"])] if stock else self.lines(most_lines)
        return {"role": role, "content": "\n".join(lines[: self.rng.randint(1, most_lines)])}

    def send(self, history):
        system = "\n\n".join(
            self.style.format(title, "\n".join(lines), title.lower().replace(" ", "_"))
            for title, lines in self.sections.items()
        )
        body = {"messages": [{"role": "system", "content": system}, *history]}
        if self.url.endswith("messages"):
            marker = {"cache_control": {"type": "ephemeral"}}
            blocks = [{"type": "text", "text": system, **marker}]
            body = {"system": blocks, "messages": history, **marker}
        body, now = copy.deepcopy({"model": self.model, **body}), 1.8e9 + 3 * len(self.records)
        response = self.provider.respond(self.url, body, now)
        self.records.append(
            {"url": self.url, "request_body": body, "response_body": response, "time": now}
        )

    def append_only(self, calls=60):
        """Interleaved users who often say the same things, and now and then branch."""
        histories = []
        for _ in range(calls):
            if not histories or self.rng.random() < 0.1:
                histories.append(history := [])
            else:
                history = self.rng.choice(histories)
                if self.rng.random() < 0.1:
                    histories.append(history := history[: 1 + 2 * self.rng.randrange(len(history))])
                history.append(self.say("assistant", 12))
            history.append(self.say("user", 6))
            self.send(history)
        return self.records


def causes(records, tmp_path):
    return {call.cause for call in analyze([write_records(tmp_path / "t.jsonl", records)]).calls}


@pytest.mark.parametrize("seed", sweep(range(24), 12))
def test_append_only_traffic_is_never_blamed(seed, tmp_path):
    assert causes(Traffic(seed).append_only(), tmp_path) <= {"hit", "cold"}


@pytest.mark.parametrize("seed", sweep(range(24), 4))
def test_dropping_a_tenth_of_the_spans_makes_no_healthy_call_drift(seed, tmp_path):
    traffic, collector = Traffic(seed), Collector(tmp_path / "cachewhy.db")
    collector.send(traffic.rng.sample(spans_of(traffic.append_only()), 54))

    assert "drift" not in {stored.verdict.cause for stored in collector.settle().calls()}


@pytest.mark.parametrize("seed", range(40))
def test_one_random_edit_is_traced_to_its_section(seed, tmp_path):
    traffic = Traffic(seed, TARGETS[:3])
    rng, history = traffic.rng, [{"role": "user", "content": "\n".join(traffic.lines(20))}]
    title = rng.choice(TITLES)
    for turn in range(4):
        if turn == 3:
            lines = traffic.sections[title]
            at = rng.randrange(len(lines) - 1)
            old, following = lines[at : at + 2]
            edits = [[following], [old, *traffic.lines(1), following], [following, old]]
            lines[at : at + 2] = rng.choice([*edits, [old + " too", following]])
        traffic.send(history)
        history += [traffic.say("assistant", 12), traffic.say("user", 6)]

    report = analyze([write_records(tmp_path / "t.jsonl", traffic.records)])

    assert [call.cause for call in report.calls] == ["cold", "hit", "hit", "drift"]
    assert [f.source.lower().replace("_", " ") for f in report.findings] == [title.lower()]


@pytest.mark.parametrize("seed", range(4))
def test_the_shares_of_each_call_add_up_to_its_loss(seed, tmp_path):
    collector = Collector(tmp_path / "cachewhy.db")
    collector.send(spans_of(CATALOGUE["four_sources_in_one_system_prompt"](seed).records))
    verdicts = [stored.verdict for stored in collector.settle().calls()]

    assert any(len(list(verdict.blames())) > 1 for verdict in verdicts)
    for verdict in verdicts:
        assert sum(blame.lost_tokens for blame in verdict.blames()) == verdict.lost_tokens


def test_any_loss_splits_into_whole_shares_that_add_up():
    rng = random.Random(0)
    for _ in range(500):
        total, weights = (
            rng.randint(0, 50),
            [rng.randint(1, 9999) for _ in range(rng.randint(1, 9))],
        )
        parts = shares(total, weights)
        assert sum(parts) == total
        assert min(parts) >= (total >= len(weights))
