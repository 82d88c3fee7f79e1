"""Random conversations, judged only by what a model could read in each request."""

import json
import random
import re
from itertools import count, pairwise

import pytest

from tests.sdk.layout.test_layout import APIS, App, extends, head, messages_of, read
from tests.sdk.layout.test_markers import lifetimes
from tests.support.sweeps import sweep

ELEMENT = re.compile(r'<(context|update) name="(\w+)"(?: note="([^"]*)")?>\n(.*?)\n</\1>', re.S)
HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+(\d+)(?:,\d+)? @@\n((?:[ +-].*\n?)*)")


def beliefs(request):
    """Each source's value, as a reader who applies the updates in order would have it."""
    values = {}
    for _, name, note, text in ELEMENT.findall(read(request)):
        if "diff" in note:
            text = patch(values[name], text)
        values[name] = "" if text == "(empty)" else text
    return values


def patch(text, diff):
    lines = text.split("\n")
    for length, start, body in HUNK.findall(diff):
        span = slice(int(start) - 1, int(start) - 1 + int(length or 1))
        assert lines[span] == [line[1:] for line in body.splitlines() if line[0] != "+"]
        lines[span] = [line[1:] for line in body.splitlines() if line[0] != "-"]
    return "\n".join(lines)


def assert_well_formed(api, request):
    assert len(lifetimes(request)) <= 4
    assert lifetimes(request) == sorted(lifetimes(request))  # "1h" sorts before "5m".
    roles = [message.get("role") for message in messages_of(request)]
    assert roles[:2] == ["system", "user"]
    assert "system" not in roles[1:]
    if api in ("anthropic", "bedrock"):
        assert all(role != following for role, following in pairwise(roles))
        for message in request["messages"]:
            blocks = message["content"] if message["role"] == "user" else []
            is_result = ["tool_use_id" in block or "toolResult" in block for block in blocks]
            assert is_result == sorted(is_result, reverse=True)
    ids = re.findall(r'(?:id|Id)": "(call_\d+)"', json.dumps(request))
    assert all(ids.count(id) == 2 for id in ids), "a tool call was parted from its result"


class Conversation(App):
    def __init__(self, api, seed):
        self.random = random.Random(seed)
        options = {"markers": self.random.choice([None, True]), "hold_tools": seed % 2 == 0}
        super().__init__(api, **options)
        self.numbers = count()
        self.lines = {"Roster": [], "Alerts": []}
        self.tasks, self.skills, self.turn = "", "", 0

    def fresh(self, word):
        return f"{word} {next(self.numbers)}."

    def change_something(self):
        lines = self.random.choice(list(self.lines.values()))
        at = self.random.randint(0, len(lines))
        added = [self.fresh("line") for _ in range(self.random.choice([0, 1, 1, 40]))]
        lines[at : at + self.random.choice([0, 1, 100])] = added
        self.tasks = self.random.choice([self.tasks, self.fresh("task")])
        self.random.shuffle(self.tools)

    def new_turn(self):
        if self.history:
            self.say("assistant", self.fresh("Answer"))
        self.open_turn()

    def open_turn(self):
        self.say("user", self.fresh("Question"))
        self.turn = self.history[-1]
        self.skills = self.random.choice(["", self.fresh("skill")])
        self.layout.attach("Skills", self.skills)

    def tool_step(self):
        self.use_tools(self.random.choice([1, 1, 2, 12]))

    def retry(self):
        pass

    def regenerate(self):
        del self.history[self.history.index(self.turn) + 1 :]

    def edit(self):
        del self.history[self.history.index(self.turn) :]
        self.open_turn()

    def trim(self):
        self.history = self.layout.trim(self.history, self.random.randint(2, 12))

    def slice_by_hand(self):
        self.history = self.history[self.history.index(self.turn) :]

    def compact(self):
        self.slice_by_hand()
        self.layout.pin_summary(self.fresh("Summary"))

    def declare(self):
        self.layout.pin("Customer", "Ada")
        self.layout.freeze("Tasks", self.tasks)
        for name, lines in self.lines.items():
            self.layout.append(name, "\n".join(lines))


@pytest.mark.parametrize("seed", sweep(range(12), 4))
@pytest.mark.parametrize("api", APIS)
def test_requests_extend_each_other_and_no_update_is_late_or_lost(api, seed):
    app = Conversation(api, seed)
    growing = [app.new_turn] * 6 + [app.tool_step] * 6 + [app.retry]
    rewinding = [app.regenerate, app.edit]
    cutting = [app.trim, app.slice_by_hand, app.compact]
    last, step = None, app.new_turn
    for _ in range(60):
        epoch, before = app.layout.epoch, list(app.history)
        step()
        for event in (app.change_something, app.declare, app.restart):
            if app.random.random() < 0.5:
                event()
        app.declare()
        request = app.send()

        assert_well_formed(api, request)
        believed = beliefs(request)
        for name, lines in app.lines.items():
            assert believed.get(name, "") == "\n".join(lines)
        assert not app.skills or read(request).count(app.skills) == 1
        if step == app.compact or app.history[0] not in before:
            assert app.layout.epoch == epoch + 1
        elif app.history[: len(before)] == before:
            assert app.layout.epoch == epoch
            assert extends(request, last)
        elif step in rewinding:
            assert head(request) == head(last)
        if step == app.compact or app.history[: len(before)] != before:
            assert believed.get("Tasks", "") == app.tasks

        last, step = request, app.random.choice(growing + rewinding + cutting)
