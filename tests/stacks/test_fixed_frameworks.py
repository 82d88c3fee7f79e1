"""Unchanged applications on three frameworks get their own findings' strings, on a real engine.

The engine's model calls no tools, so the session is scripted, and each step is a line of input.
"""

import json
import os
import random
import shutil
import subprocess
import sys
from contextlib import ExitStack, closing
from itertools import cycle
from pathlib import Path

import openai
import pytest

from cachewhy import Layout
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.jobs.review import review
from cachewhy_collector.store.database import Database
from examples.agent.instructions import INSTRUCTIONS
from examples.runs import displace_cached_prompt
from testbed.collector import collector_process, wait_until_diagnosed
from testbed.proxy import proxy_process
from testbed.traffic import Writer
from tests.stacks.test_node import MODULES
from tests.support.programs import require_program

SCHEMA = {"type": "object", "properties": {"ticket": {"type": "string"}}, "required": ["ticket"]}
WORK = {"name": "work", "description": "Work on a ticket.", "parameters": SCHEMA}


def session():
    """Four questions, each with three tool calls. A tool closes tickets, and shifts change."""
    writer, history = Writer(random.Random(3)), []
    tickets = dict.fromkeys(["refund", "invoice", "login", "export"], "open")
    for turn, ticket in enumerate(tickets):
        history.append({"role": "user", "content": f"See to the {ticket} ticket."})
        for step in range(4):
            desk = {
                "handbook": INSTRUCTIONS,
                "tickets": "\n".join(f"- {name} is {state}" for name, state in tickets.items()),
                "on_call": ["- Priya, for billing", "- Tomas, for everything"][turn // 2],
                "time": f"2026-03-16 09:{turn}{2 * step}",
            }
            yield {"desk": desk, "history": history}
            id, result = f"call_{turn}{step}", writer.prose(250)
            if step == 2:
                tickets[ticket], result = "closed", f"{ticket} is closed. {result}"
            function = {"name": "work", "arguments": json.dumps({"ticket": ticket})}
            call = {"id": id, "type": "function", "function": function}
            if step < 3:
                history.append({"role": "assistant", "content": "", "tool_calls": [call]})
                history.append({"role": "tool", "tool_call_id": id, "content": result})
        history.append({"role": "assistant", "content": f"The {ticket} ticket is closed."})


def hit_rate(counts):
    prompts, reads = zip(*counts, strict=True)
    return sum(reads) / sum(prompts)


@pytest.fixture(scope="module")
def with_layout(engine):
    """The hit rate of the same session, written by hand with Layout."""
    displace_cached_prompt(engine)
    layout, counts = Layout("openai-chat"), []
    with openai.OpenAI(base_url=f"{engine}/v1") as client:
        for step in session():
            desk = step["desk"]
            layout.freeze("Open tickets", desk["tickets"])
            layout.append("On call", desk["on_call"])
            layout.attach("Current time", desk["time"])
            messages = [{"role": "system", "content": desk["handbook"]}, *step["history"]]
            tools = [{"type": "function", "function": WORK}]
            request = layout.arrange(model="tiny", tools=tools, messages=messages)
            usage = client.chat.completions.create(**request).usage
            counts.append((usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens))
    return hit_rate(counts)


@pytest.mark.parametrize("app", ["with_langgraph.py", "with_pydantic_ai.py", "with_vercel.mjs"])
def test_the_strings_bring_it_near_to_layout(app, engine, with_layout, tmp_path):
    folder = tmp_path / "app"
    folder.mkdir()
    shutil.copy(Path(__file__).with_name("desk_app") / app, folder)
    (folder / "node_modules").symlink_to(MODULES)

    def start(stack, service, strings):
        """A process of the application. One that is not Python has a proxy of its own."""
        settings = {"CACHEWHY_SERVICE": service, "CACHEWHY_FIXES": ";".join(strings)}
        url, program = engine, sys.executable
        if app.endswith(".mjs"):
            options = [word for string in strings for word in ("--fix", string)]
            options += ["--service", service, "--code", folder]
            url = stack.enter_context(proxy_process(engine, collector, *options)).url
            program = require_program("node")
        settings |= {"CACHEWHY_ENDPOINT": collector, "OPENAI_BASE_URL": f"{url}/v1"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = subprocess.Popen([program, app], cwd=folder, env=os.environ | settings, **pipes)
        return stack.enter_context(process)

    def run(service, strings=(), processes=1):
        displace_cached_prompt(engine)
        with ExitStack() as stack:
            workers, counts = [start(stack, service, strings) for _ in range(processes)], []
            for step, worker in zip(session(), cycle(workers)):
                print(json.dumps(step), file=worker.stdin, flush=True)
                counts.append(list(map(int, worker.stdout.readline().split())))
        wait_until_diagnosed(database)
        with database.read() as connection:
            return hit_rate(counts), review(connection, service, Rules())

    path = tmp_path / "spans.db"
    with collector_process(path) as collector, closing(Database(path)) as database:
        before, found = run("before")
        strings, predicted = [offer.apply for offer in found.offers.values()], found.plan.applied
        alone, after_alone = run("alone", strings)
        spread, after_spread = run("spread", strings, processes=3)

    print(f"{app}: {before:.1%}, {alone:.1%}, {spread:.1%}, and {with_layout:.1%} with Layout")
    assert before < with_layout - 0.1
    assert min(alone, spread) > with_layout - 0.03
    assert predicted.one_process.hit_rate == pytest.approx(alone, abs=0.02)
    assert predicted.spread.hit_rate == pytest.approx(spread, abs=0.02)
    for after in (after_alone, after_spread):
        assert after.standings == {}
        assert {s: each.trouble for s, each in after.listed.items()} == dict.fromkeys(strings)
