"""The real instrumentations, exporting to a real collector."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from cachewhy_cli.demo.simulator import MarkerCache, PrefixCache, SimulatedProvider
from cachewhy_collector.store.database import Database
from testbed.collector import collector_process, stored_calls, wait_until_diagnosed
from testbed.loopback import LoopbackServer
from testbed.traffic.recorder import counts
from tests.stacks.test_node import MODULES
from tests.support.programs import require_program

INSTRUMENTED = (sys.executable, "-m", "tests.stacks.instrumented_app")
EMITTING = (sys.executable, "-m", "tests.stacks.emitting_app")
CONVERSATION = [("cold", []), ("hit", []), ("drift", ["Roster"]), ("drift", ["Roster"])]


class Provider(LoopbackServer):
    """Keeps a prompt cache for each API, and the counts that it reported."""

    def __init__(self):
        super().__init__()
        self.simulated, self.reported = {}, []

    def serve(self, request):
        cache = (
            MarkerCache() if request.path.endswith(("/messages", "/converse")) else PrefixCache()
        )
        simulated = self.simulated.setdefault(request.path, SimulatedProvider(cache, 0))
        reply = simulated.respond(self.url + request.path, json.loads(request.body), time.time())
        self.reported.append(counts(reply))
        request.reply(200, json.dumps(reply).encode(), {"content-type": "application/json"})


@pytest.fixture
def run(tmp_path, monkeypatch, nowhere):
    monkeypatch.setenv("CACHEWHY_STORE_HEADINGS", "true")

    def run(*arguments, command=INSTRUMENTED, **variables):
        path = tmp_path / "calls.db"
        with Provider() as provider, collector_process(path) as url:
            variables |= {
                "ANTHROPIC_BASE_URL": provider.url,
                "ANTHROPIC_OPEN_TELEMETRY": "true",
                "AWS_ACCESS_KEY_ID": "dummy",
                "AWS_ENDPOINT_URL": provider.url,
                "AWS_SECRET_ACCESS_KEY": "dummy",
                "CACHEWHY_ENDPOINT": url,
                "LANGFUSE_BASE_URL": nowhere,
                "LANGFUSE_PUBLIC_KEY": "dummy",
                "LANGFUSE_SECRET_KEY": "dummy",
                "OPENAI_BASE_URL": provider.url,
                "OTEL_EXPORTER_OTLP_ENDPOINT": url,
                "OTEL_SERVICE_NAME": "shop",
                "TRACELOOP_TELEMETRY": "false",
            }
            subprocess.run(
                [*command, *arguments], env=os.environ | variables, check=True, timeout=120
            )
            with closing(Database(path)) as database:
                wait_until_diagnosed(database)
                stored = stored_calls(database, "shop")
        usages = [one.call.usage for one in stored]
        assert [(u.prompt_tokens, u.cache_read_tokens) for u in usages] == provider.reported
        return stored

    return run


def outcomes(stored):
    return [(one.verdict.cause, [blame.name for blame in one.verdict.blames()]) for one in stored]


@pytest.mark.parametrize("emitter", ["openinference", "openllmetry"])
def test_the_drifting_section_is_named(run, emitter):
    assert outcomes(run(emitter)) == CONVERSATION * 3


@pytest.mark.parametrize(
    ("emitter", "conversations"), [("pydantic_ai", 2), ("openllmetry_bedrock", 1), ("langfuse", 3)]
)
def test_an_emitter_with_its_own_way_to_count_is_read_right(run, emitter, conversations):
    assert outcomes(run(emitter, command=EMITTING)) == CONVERSATION * conversations


def test_botocores_spans_give_the_counts_and_no_prompt(run):
    stored = run("botocore", command=EMITTING)
    assert [one.call.prompt.kinds for one in stored] == [""] * 4


def test_vercels_ai_sdk_is_read_right(run, tmp_path):
    script = shutil.copy(Path(__file__).with_name("node_app") / "vercel.mjs", tmp_path)
    (tmp_path / "node_modules").symlink_to(MODULES)
    stored = run(script, command=[require_program("node")])
    assert outcomes(stored) == CONVERSATION * 3
    assert stored[1].call.prompt.kinds == "TSUCRU"


@pytest.mark.parametrize("emitter", ["openinference", "openllmetry"])
def test_a_length_limit_is_not_drift(run, emitter):
    stored = run(emitter, OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT="3333")
    assert all("cut short" in one.verdict.evidence for one in stored)


def test_ours_wins_over_every_other_emitter(run):
    stored = run("openinference", "openllmetry", "cachewhy")
    assert {one.call.emitter for one in stored} == {""}
