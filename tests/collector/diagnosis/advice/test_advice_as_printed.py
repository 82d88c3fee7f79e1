"""Each application has a fault. Its advice is pasted as printed, and the traffic is sent again.

The caches are simulated. Spend must fall, by what the plan predicted.
"""

import asyncio
import json
import random
from itertools import cycle

import pytest

from cachewhy.layout.fixes.fixer import Fixer
from cachewhy.layout.fixes.strings import parse
from cachewhy_collector.diagnosis.verdict import Fix
from cachewhy_collector.recordings.analysis import analyze
from testbed.traffic import Writer, write_records
from testbed.traffic.recorder import Recorder
from testbed.traffic.targets import ANTHROPIC, OPENAI

MARKER = {"cache_control": {"type": "ephemeral"}}
APPLICATIONS = []
WITHOUT_A_STRING = (
    "sliding_window",
    "window_over_a_tool_loop",
    "only_the_head_is_marked_for_an_hour",
    "passages_in_the_marked_block",
    "results_pruned_one_by_one",
    "summary_under_its_own_head",
    "questions_about_a_new_document",
    "model_for_each_turn",
    "effort_for_each_turn",
)


class App:
    """Its `snippet` is None until the advice is pasted. Both runs write the same text."""

    def __init__(self, target, snippet, framework, processes=()):
        self.processes = cycle(processes) if processes else None
        rng = random.Random(1)
        self.target, self.snippet, self.framework = target, snippet, framework
        self.writer, self.recorder = Writer(rng), Recorder(rng, target.cache)
        self.rules = f"## Rules\n{self.writer.prose(1500)}"
        self.style = f"## Style\n{self.writer.prose(600)}"
        self.tools = [self.tool() for _ in range(3)]

    def pasted(self, **scope):
        exec(self.snippet, scope)
        return scope

    def arranged(self, history, saved, text=""):
        """The snippet that uses `Layout` gives the whole request."""
        system = f"{self.rules}\n\n{self.style}"
        system = system if self.target.marks else {"role": "system", "content": system}
        scope = self.pasted(
            SYSTEM=system, tools=self.tools, history=history, saved=saved, text=text
        )
        self.send(scope["request"])
        return scope["saved"]

    def request(self, history, section="", marker=MARKER, tail=True, **settings):
        system = "\n\n".join(filter(None, [self.rules, section, self.style]))
        if not self.target.marks:
            messages = [{"role": "system", "content": system}, *history]
            return {"tools": self.tools, "messages": messages, **settings}
        system = [{"type": "text", "text": system, **marker}]
        return {"tools": self.tools, "system": system, "messages": history, **settings} | (
            marker if tail else {}
        )

    def send(self, request, after=None):
        self.recorder.wait(after)
        request = {"model": self.target.model, **request}
        if self.processes:
            fixed = next(self.processes).attempt(self.target.url, json.dumps(request).encode())
            request = json.loads(fixed.body) if fixed.body else request
        response = self.recorder.answer(self.target.url, request, "ok")
        self.recorder.record(self.target.url, request, response)
        self.recorder.records[-1]["request_headers"]["user-agent"] = self.framework

    def tool(self):
        tool = self.writer.tool()
        own = {"name": tool["name"], "description": tool["description"]}
        if self.target.marks:
            return own | {"input_schema": tool["schema"]}
        return {"type": "function", "function": own | {"parameters": tool["schema"]}}

    def said(self, role, tokens=250):
        return {"role": role, "content": self.writer.prose(tokens)}

    def worked(self, words, result):
        """A tool call and its result."""
        id = f"call_{self.writer.rng.getrandbits(48):x}"
        if self.target.marks:
            use = {"type": "tool_use", "id": id, "name": "work", "input": {"on": words}}
            answer = {"type": "tool_result", "tool_use_id": id, "content": result}
            return [{"role": "assistant", "content": [use]}, {"role": "user", "content": [answer]}]
        function = {"name": "work", "arguments": json.dumps({"on": words})}
        calls = [{"id": id, "type": "function", "function": function}]
        return [
            {"role": "assistant", "content": None, "tool_calls": calls},
            {"role": "tool", "tool_call_id": id, "content": result},
        ]

    def chats(self, users=3, turns=8):
        """Yields a turn's number, the history with its question, and the conversation's state."""
        for _ in range(users):
            history, state = [], {}
            for turn in range(turns):
                history.append(self.said("user"))
                yield turn, history, state
                history.append(self.said("assistant"))


def fault(fix, *targets, framework=""):
    def register(play):
        for target in targets or (ANTHROPIC, OPENAI):
            name = "-".join(filter(None, [play.__name__, target.name, framework and "framework"]))
            APPLICATIONS.append(pytest.param(play, fix, target, framework, id=name))
        return play

    return register


def with_state(app, history, state, name, text):
    if not app.snippet:
        app.send(app.request(history, f"## {name}\n{text}"))
    elif not app.framework:
        state["saved"] = app.arranged(history, state.get("saved"), text)
    elif "frozen" in app.snippet:
        last = {"type": "text", "text": f"## {name}\n{app.pasted(frozen=state, text=text)['text']}"}
        request = app.request(history)
        if app.target.marks:
            request["system"].append(last)
        else:
            request["messages"].insert(1, {"role": "system", "content": [last]})
        app.send(request)
    else:
        scope = app.pasted(text=text, sent=state, message=history[-1]["content"])
        history[-1]["content"] = scope["message"]
        app.send(app.request(history))


@fault("freeze")
@fault("freeze", framework="pydantic-ai/2")
def tasks_that_tools_add(app):
    for _ in range(3):
        history, state, tasks = [app.said("user")], {}, app.writer.bullets(3)
        for _ in range(8):
            with_state(app, history, state, "Tasks", "\n".join(tasks))
            tasks.append(f"- {(words := app.writer.phrase())}")
            history += app.worked(words, app.writer.data(300))


@fault("append")
@fault("append", framework="pydantic-ai/2")
def roster_that_changes(app):
    for turn, history, state in app.chats():
        state["roster"] = state.get("roster", []) + app.writer.bullets(turn % 2 if turn else 6)
        with_state(app, history, state, "Roster", "\n".join(state["roster"]))


@fault("attach")
@fault("attach", framework="pydantic-ai/2")
def passages_for_each_turn(app):
    for _, history, state in app.chats():
        with_state(app, history, state, "Passages", "\n".join(app.writer.lines(150)))


@fault("coarsen")
def clock(app):
    for _, history, _ in app.chats():
        now = app.pasted()["now"] if app.snippet else app.writer.clock(app.recorder.now)
        app.send(app.request(history, f"## Now\nIt is {now}"))


@fault("pin")
def profile_ahead_of_the_newest_question(app):
    for _, history, state in app.chats():
        profile = state.setdefault("profile", f"## Profile\n{app.writer.prose(400)}")
        if app.snippet:
            state["saved"] = app.arranged(history, state.get("saved"), profile)
        else:
            app.send(
                app.request([*history[:-1], {"role": "user", "content": profile}, history[-1]])
            )


@fault("pin")
def instructions_ride_on_the_newest_question(app):
    text = app.writer.prose(900)
    for _, history, state in app.chats(turns=12):
        if app.snippet:
            state["saved"] = app.arranged(history, state.get("saved"), text)
        else:
            newest = {"role": "user", "content": f"{text}\n\n{history[-1]['content']}"}
            app.send(app.request([*history[:-1], newest]))


@fault("sort")
def members_in_any_order(app):
    members = app.writer.bullets(9)
    for _, history, _ in app.chats():
        lines = app.writer.rng.sample(members, 9)
        text = app.pasted(lines=lines)["text"] if app.snippet else "\n".join(lines)
        app.send(app.request(history, f"## Members\n{text}"))


@fault("sort")
def tools_in_any_order(app):
    every = app.tools
    for _, history, _ in app.chats():
        tools = app.writer.rng.sample(every, len(every))
        app.tools = app.pasted(tools=tools)["tools"] if app.snippet else tools
        app.send(app.request(history))


@fault("reorder")
def essay_ahead_of_its_rubric(app):
    rubric = "\n".join(app.writer.lines(2500))
    for _ in range(24):
        essay = "\n".join(app.writer.lines(400))
        scope = app.pasted(STEADY_TEXT=rubric, text=essay) if app.snippet else {}
        content = scope.get("blocks") or scope.get("prompt") or f"{essay}\n\n{rubric}"
        app.send(app.request([{"role": "user", "content": content}], tail=False))


@fault("hold_tools")
def tools_that_come_and_go(app):
    every = [*app.tools, app.tool(), app.tool()]
    for turn, history, _ in app.chats():
        app.tools = app.pasted(ALL_TOOLS=every)["tools"] if app.snippet else every[turn // 2 % 3 :]
        app.send(app.request(history))


@fault("batch_trim")
@fault("batch_trim", framework="litellm/1")
def sliding_window(app):
    for _, history, _ in app.chats(users=2, turns=24):
        scope = {"history": history, "is_question": lambda message: message["role"] == "user"}
        app.send(app.request(app.pasted(**scope)["messages"] if app.snippet else history[-13:]))


@fault("batch_trim")
def results_pruned_one_by_one(app):
    def shorten(message):
        if message["role"] == "tool":
            return message | {"content": "[removed]"}
        if message["role"] == "user" and isinstance(blocks := message["content"], list):
            return message | {"content": [blocks[0] | {"content": "[removed]"}]}
        return message

    for _ in range(2):
        history = [app.said("user")]
        for _ in range(30):
            pruned = [*map(shorten, history[:-16]), *history[-16:]]
            scope = app.pasted(history=history, shorten=shorten) if app.snippet else {}
            app.send(app.request(scope.get("messages", pruned)))
            history += app.worked(app.writer.phrase(), app.writer.data(500))


@fault("inherit")
def summary_under_its_own_head(app):
    instruction = "Summarise this conversation."
    for turn, history, _ in app.chats(users=4, turns=6):
        app.send(request := app.request(history))
        if turn == 5:
            reply, ask = app.said("assistant"), {"role": "user", "content": instruction}
            if app.snippet:
                scope = app.pasted(request=request, reply=reply, INSTRUCTION=instruction)
                app.send(scope["side_request"])
            elif app.target.marks:
                app.send({"system": "You write summaries.", "messages": [*history, reply, ask]})
            else:
                own = {"role": "system", "content": "You write summaries."}
                app.send({"messages": [own, *history, reply, ask]})


@fault("place_marker", ANTHROPIC)
def no_marker(app):
    for _, history, state in app.chats():
        if app.snippet:
            state["saved"] = app.arranged(history, state.get("saved"))
        else:
            app.send(app.request(history, marker={}))


@fault("place_marker", ANTHROPIC)
def reminder_dropped_behind_a_marker_that_stays(app):
    """A marker at the very end would write every turn, and never read one."""
    for _, history, state in app.chats(turns=12):
        reminded = {"role": "user", "content": f"{history[-1]['content']}\nRemember the format."}
        if app.snippet:
            state["saved"] = app.arranged([*history[:-1], reminded], state.get("saved"))
        else:
            app.send(app.request([*history[:-1], reminded], tail=False))


@fault("place_marker", ANTHROPIC)
def one_shots_write_their_own_text(app):
    for _ in range(20):
        history = [app.said("user", 3000)]
        app.arranged(history, None) if app.snippet else app.send(app.request(history))


@fault("place_marker", ANTHROPIC)
def only_the_head_is_marked_for_an_hour(app):
    hour = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    for _, history, state in app.chats(turns=12):
        app.recorder.wait(600)
        if app.snippet:
            state["saved"] = app.arranged(history, state.get("saved"))
        else:
            app.send(app.request(history, marker=hour, tail=False))


@fault("place_marker", ANTHROPIC)
def passages_in_the_marked_block(app):
    for _ in range(24):
        passages = f"## Passages\n{app.writer.prose(1200)}"
        system = [{"type": "text", "text": f"{app.rules}\n\n{passages}", **MARKER}]
        if app.snippet:
            system = app.pasted(STEADY_TEXT=app.rules, text=passages)["blocks"]
        app.send({"system": system, "messages": [app.said("user", 50)]})


@fault("batch_trim")
def window_over_a_tool_loop(app):
    history = [app.said("user")]
    for _ in range(40):
        window = app.pasted(history=history)["messages"] if app.snippet else None
        app.send(app.request(window or [history[0], *history[1:][-10:]]))
        history += app.worked(app.writer.phrase(), app.writer.data(500))


@fault("extend_ttl", ANTHROPIC)
def users_who_think_for_ten_minutes(app):
    marker = app.pasted()["marker"] if app.snippet else MARKER
    for turn, history, _ in app.chats():
        app.send(app.request(history, marker=marker), after=600 if turn % 2 else 20)


@fault("warm_first")
def questions_about_a_new_document(app):
    async def ask(job):
        """Only a job that is waited for alone has answered before the next one starts."""
        running.append(job)
        app.send(app.request([job], document, tail=False), after=0.01 if running[1:] else 10)
        await asyncio.sleep(0)
        running.clear()

    async def at_once(jobs):
        await asyncio.gather(*map(ask, jobs))

    running = []
    for _ in range(4):
        document = f"## Document\n{app.writer.prose(6000)}"
        ask_all = app.pasted(ask=ask)["ask_all"] if app.snippet else at_once
        asyncio.run(ask_all([app.said("user", 40) for _ in range(6)]))


@fault("hold_parameter", ANTHROPIC)
def model_for_each_turn(app):
    for turn, history, state in app.chats():
        model = [app.target.model, app.target.other_model][turn // 2 % 2]
        model = app.pasted(chosen=state, value=model)["value"] if app.snippet else model
        app.send(app.request(history, model=model))


@fault("hold_parameter", OPENAI)
def effort_for_each_turn(app):
    for turn, history, state in app.chats():
        effort = ["low", "medium", "high"][turn // 3]
        effort = app.pasted(chosen=state, value=effort)["value"] if app.snippet else effort
        app.send(app.request(history, reasoning_effort=effort))


@fault("hold_route", OPENAI)
def cache_key_for_each_request(app):
    for _, history, state in app.chats():
        request = app.request(history, prompt_cache_key=(key := app.writer.identifier()))
        if app.snippet:
            app.pasted(request=request, conversation_id=state.setdefault("id", key))
        app.send(request)


@pytest.mark.parametrize(("play", "fix", "target", "framework"), APPLICATIONS)
def test_spend_falls_by_what_was_predicted(play, fix, target, framework, tmp_path):
    def report(snippet, processes=()):
        play(app := App(target, snippet, framework, processes))
        return analyze([write_records(tmp_path / "t.jsonl", app.recorder.records)])

    before = report(None)
    [plan] = before.plans
    finding = next(finding for finding in before.findings if finding.id == plan.steps[0].finding)
    after = report(finding.advice.snippet)
    saved = before.spend - after.spend

    assert (finding.fix, saved > 0) == (fix, True)
    assert plan.steps[0].alone.saving == pytest.approx(saved, rel=0.1)
    assert fix not in [finding.fix for finding in after.findings]

    # What rides on the newest question can only be kept behind a marker.
    unmarked = play is instructions_ride_on_the_newest_question and not target.marks
    assert (finding.apply is None) == (unmarked or play.__name__ in WITHOUT_A_STRING)
    if (applied := plan.steps[0].applied) and not framework:
        for count, predicted in {1: applied.one_process, 3: applied.spread}.items():
            after = report(None, [Fixer(parse([finding.apply])) for _ in range(count)])
            saved = before.spend - after.spend
            assert predicted.saving == pytest.approx(saved, rel=0.15, abs=before.spend / 50)
            assert saved > 0 or count > 1


def test_fixes_that_pay_only_together_are_one_step(tmp_path):
    def report(clock=None, lifetime=None):
        app, scope = App(ANTHROPIC, None, ""), {"marker": MARKER}
        exec(f"{clock or ''}\n{lifetime or ''}", scope)
        for _, history, _ in app.chats():
            now = scope.get("now") or app.writer.clock(app.recorder.now)
            app.send(app.request(history, f"## Now\nIt is {now}", scope["marker"]), after=600)
        return analyze([write_records(tmp_path / "t.jsonl", app.recorder.records)])

    before = report()
    snippets = {finding.fix: finding.advice.snippet for finding in before.findings}
    [step] = before.plans[0].steps

    assert {each.fix for each in [step, *step.along_with]} == {"coarsen", "extend_ttl"}
    assert report(lifetime=snippets["extend_ttl"]).spend > before.spend
    saved = before.spend - report(snippets["coarsen"], snippets["extend_ttl"]).spend
    assert step.alone.saving == pytest.approx(saved, rel=0.1)


def test_every_fix_has_an_application():
    assert {each.values[1] for each in APPLICATIONS} == set(Fix) - {Fix.NONE}
