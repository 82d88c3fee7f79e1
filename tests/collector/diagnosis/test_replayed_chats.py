"""The same scripted chats are played again, as in a test of a fix, on a server with one slot."""

import json
from collections import Counter
from itertools import chain

import httpx2
import pytest

from testbed.collector import Collector, spans_of

RULES = "\n".join(f"- Plant {n} likes {10 + n % 7} hours of light." for n in range(60))
PLANTS = "roses", "ferns", "tulips", "herbs", "moss", "ivy"


def play(engine, *, fixed):
    for user in ("Ada", "Bram", "Chloe"):
        history = []
        for turn, plant in enumerate(PLANTS):
            question = f"This is {user}. How often should I water my {plant} in July?"
            account = f"## Account\nCustomer: {user}\nFree questions left: {9 - turn}\n\n"
            system = f"You advise gardeners.\n\n{account * (not fixed)}## Handbook\n{RULES}"
            asked = {"role": "user", "content": f"{question}\n\n{account}" if fixed else question}
            messages = [{"role": "system", "content": system}, *history, asked]
            request, url = {"model": "tiny", "messages": messages}, f"{engine}/v1/chat/completions"
            response = httpx2.post(url, json=request, timeout=60)
            yield {"url": url, "request_body": request, "response_body": response.text}
            history += [asked | {"content": question}, {"role": "assistant", "content": "ok"}]


@pytest.fixture(scope="module")
def runs(engine):
    return [list(play(engine, fixed=fixed)) for fixed in (False, True, True)]


@pytest.mark.parametrize("releases", [("1.0", "1.1", "1.1"), ("", "", "")])
def test_a_call_continues_its_own_run_and_not_an_earlier_one(runs, releases, analyze):
    records = [r | {"release": name} for run, name in zip(runs, releases, strict=True) for r in run]
    calls = json.loads(analyze(records, "--json").out)["calls"][len(runs[0]) :]
    later_turns = [call for number, call in enumerate(calls) if number % len(PLANTS)]
    assert {call["cause"] for call in later_turns} == {"hit"}
    assert not [call for call in calls if "blocks" in (call["excuse"] or "")]


def test_the_collector_keeps_a_fixed_run_apart_from_the_faulty_one(runs, tmp_path):
    records = [r | {"time": 1.79e9 + n} for n, r in enumerate(chain.from_iterable(runs))]
    collector = Collector(tmp_path / "runs.db")
    collector.send(spans_of(records, "garden"))
    collector.settle()
    calls = Counter(stored.verdict.conversation for stored in collector.calls("garden"))
    # A first call that was sent before, to the byte, cannot be told from a retry.
    assert sorted(calls.values()) == [len(PLANTS)] * 3 + [2 * len(PLANTS)] * 3
