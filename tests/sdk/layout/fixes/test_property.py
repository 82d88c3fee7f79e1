"""Random conversations in five formats, on one process or three, judged by what a model reads."""

import json
import random
import re
from itertools import count

import pytest

from cachewhy.layout import validity
from cachewhy.layout.fixes.fixer import Fixer
from cachewhy.layout.fixes.strings import parse
from testbed.wire_app import APIS, RULES, WireApp, parts, read, strings
from tests.support.sweeps import sweep

MOVES = ["freeze=Tasks", "append=Roster", "attach=Skills", "reorder=Customer"]
OTHERS = ["sort", "hold_tools", "extend_ttl", "cache_key", "sort=tool schemas"]
MODELS = {
    "anthropic": ["claude-sonnet-4-6", "claude-opus-5-5"],
    "chat": ["gpt-4.1", "gpt-6", "anthropic/claude-opus-5.5", "gemma-3-27b"],
    "responses": ["gpt-5.1", "gpt-5.6"],
    "converse": ["us.amazon.nova-pro-v1:0", "us.anthropic.claude-fable-5-2"],
    "gemini": ["gemini-3-flash"],
}


class Conversation(WireApp):
    def __init__(self, api, random, user):
        super().__init__(api, random.choice(MODELS[api]))
        self.random, self.user, self.numbers = random, user, count()
        self.sections = {"Customer": self.fresh("name"), "Tasks": self.fresh("task")}
        self.thought = None
        self.say("user", "Hello")

    def fresh(self, word):
        return f"{word} {next(self.numbers)} of {self.user}."

    def change(self):
        name = self.random.choice(["Tasks", "Roster", "Skills", "Roster"])
        self.sections[name] = self.fresh(name.lower())
        if name != "Tasks" and self.random.random() < 0.3:
            del self.sections[name]
        self.tools = self.random.sample(["read", "edit", "run"], self.random.choice([2, 3, 3]))

    def turn(self):
        self.say("assistant", "Done.", self.thought)
        self.say("user", "Go on")

    def step(self):
        self.use_tool(self.fresh("result"), self.thought)

    def regenerate(self):
        pass


def listed(random):
    marker = random.choice([[], ["place_marker"], ["place_marker=1"]])
    return parse([*MOVES, *marker, *random.sample(OTHERS, random.randint(0, 3))])


@pytest.mark.parametrize("seed", sweep(range(10), 3))
@pytest.mark.parametrize("api", APIS)
def test_requests_are_valid_whole_current_private_and_repeatable(api, seed):
    chance = random.Random(seed)
    fixes, thinking = listed(chance), validity.Thinking()
    processes = [Fixer(fixes) for _ in range(1 + 2 * (seed % 2))]
    apps = [Conversation(api, chance, user) for user in ("Ada", "Bo")]
    apps[1].model, apps[1].url = apps[0].model, apps[0].url
    for number in range(40):
        app, fixer = chance.choice(apps), chance.choice(processes)
        original, fixed = app.request(), app.through(fixer)
        sent = app.sent
        assert app.through(fixer) == fixed and app.sent == sent
        assert set(MOVES) & {str(fix) for fix in app.attempt.applied}

        _, system, history = parts(fixed)
        assert RULES in system and app.sections["Customer"] in system
        assert not re.search("Hello|Go on|result|task|roster|skill", system)
        assert set(re.findall(r"of (\w+)\.", read(fixed))) == {app.user}
        for name in {"Roster", "Skills"} & app.sections.keys():
            assert re.findall(rf"{name.lower()} \d+ of \w+\.", history)[-1] == app.sections[name]
        if "Roster" not in app.sections:
            assert history.rfind("(empty)") >= history.rfind("## Roster")
        assert "## Tasks" in history
        rest = history
        for text in [text for text in strings(app.history) if not text.startswith("signed")]:
            rest = rest[rest.index(text) + len(text) :]
        assert set(strings(original.get("tools"))) <= set(strings(fixed.get("tools")))

        app.thought = f"signed {number}."
        assert thinking.problems(app.format, fixed, json.dumps(app.thought).encode()) == []
        if chance.random() < 0.5:
            app.change()
        chance.choice([app.turn, app.step, app.step, app.regenerate])()
