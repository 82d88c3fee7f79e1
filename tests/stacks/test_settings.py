"""Each setting in `frameworks.toml` does on the real package what its fix promises."""

import json
import mmap
import re
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import pytest
import yaml

from cachewhy.model.outline import Location
from cachewhy_collector.diagnosis.advice import frameworks
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.verdict import Blame, Fix
from tests.stacks.applications import Application, installed

ROWS = {row.id: row for row in frameworks.rows()}
TURNS = 14
# A turn is a question and its answer, of some 360 tokens together.
CUT = {
    "limit_turns": 6, "keep_turns": 3, "limit": 12, "keep": 6,
    "limit_tokens": 2000, "keep_tokens": 700, "cut_tokens": 1300,
}  # fmt: skip
# Checked by tests of their own.
OTHERS = ("claude-code-attribution", "litellm-gateway")


def rows_for(fix):
    return [id for id, row in ROWS.items() if fix in row.fixes and id not in OTHERS]


def advice(id, **values):
    """The row's code, asked for as a finding would."""
    row = ROWS[id]
    values |= {name: like[0].replace("*", "responses") for name, like in row.when.items()}
    values["host"] = "api.anthropic.com"
    source, fix = next(iter(row.sources), "cache marker"), row.fixes[0]
    blame = Blame(
        source=source, name=source, fix=fix, locations=(Location("", 1, "", row.library),)
    )
    rule = Rules().find("api.anthropic.com", "claude-sonnet-4-6")
    return frameworks.setting(row.frameworks[0], fix, blame, rule, values).code


@pytest.fixture
def run(tmp_path):
    def requests(id, setup, turns=3, **values):
        with Application(
            ROWS[id].frameworks[0], setup, tmp_path, conversations=2, turns=turns
        ) as app:
            found = app.run(advice(id, **values))
        assert len(found) == 2 * turns
        return found

    return requests


def test_no_row_is_left_out():
    fixes = Fix.PLACE_MARKER, Fix.EXTEND_TTL, Fix.BATCH_TRIM, Fix.HOLD_ROUTE
    assert {id for fix in fixes for id in rows_for(fix)} | {*OTHERS, "agno-date"} == ROWS.keys()


@pytest.mark.parametrize("id", rows_for(Fix.PLACE_MARKER))
def test_markers_store_the_head_and_what_else_was_asked_for(id, run):
    _, second, third, opening, *_ = run(id, "unmarked")
    assert opening.read > 1500
    if ROWS[id].when["unmarked"] == ("history",):
        assert (third.read, third.written) == (opening.read, 0)
    else:
        assert third.read == pytest.approx(second.prompt, abs=5)


@pytest.mark.parametrize("id", rows_for(Fix.EXTEND_TTL))
def test_every_marker_or_else_the_request_asks_for_the_lifetime(id, run):
    body = run(id, "unmarked")[-1].body
    markers = re.findall(r'"cache_control": (\{.*?\})', json.dumps(body))
    lifetimes = [json.loads(marker).get("ttl") for marker in markers] or [
        body.get("prompt_cache_retention") or body["prompt_cache_options"]["ttl"]
    ]
    assert set(lifetimes) == {ROWS[id].when["ttl"][0]}


@pytest.mark.parametrize("id", rows_for(Fix.BATCH_TRIM))
def test_history_is_cut_rarely_and_deeply(id, run):
    requests = run(id, "clearing" if "clear" in id else "window", TURNS, **CUT)[:TURNS]
    if "_tokens" not in ROWS[id].code:
        turns = [json.dumps(request.body).count("Question ") for request in requests]
        assert turns == [1, 2, 3, 4, 5, 6, 4, 5, 6, 4, 5, 6, 4, 5]
        return
    # A framework's own count of tokens is an estimate.
    history = [request.prompt - requests[0].prompt for request in requests]
    cuts = [before - after for before, after in pairwise(history) if after < before]
    assert 2 <= len(cuts) <= TURNS / 2.5
    assert max(history) <= 1.1 * CUT["limit_tokens"]


@pytest.mark.parametrize("id", [id for id in rows_for(Fix.HOLD_ROUTE) if id.endswith("key")])
def test_a_conversation_has_one_cache_key(id, run):
    keys = [request.body["prompt_cache_key"] for request in run(id, "key")]
    assert keys == 3 * ["chat-1-0"] + 3 * ["chat-1-1"]


def test_agnos_clock_holds_still(run):
    first, *_, last = (request.body["messages"][0] for request in run("agno-date", "clock"))
    assert first == last
    assert re.search(r"The current time is \d{4}-\d\d-\d\d\.", last["content"])


def stays_on_one_deployment(requests):
    later = [request for request in requests if len(request.body["messages"]) > 1]
    return all(request.read > request.prompt - 500 for request in later)


def test_litellms_router_keeps_a_conversation_on_one_deployment(run):
    assert stays_on_one_deployment(run("litellm-router", "router", TURNS))


def test_litellms_gateway_takes_the_routers_setting_and_a_header(tmp_path):
    """The gateway hands `router_settings` to a Router, and the header to its metadata."""
    settings = yaml.safe_load(advice("litellm-gateway"))["router_settings"]
    pasted = (
        f'router_settings |= {settings}\nrequest["metadata"] = {{"session_id": conversation_id}}'
    )
    with Application("litellm", "router", tmp_path, conversations=1, turns=TURNS) as app:
        assert not stays_on_one_deployment(app.run())
        assert stays_on_one_deployment(app.run(pasted, release="2"))
    reader = Path(find_spec("litellm").origin).parent / "proxy/litellm_pre_call_utils.py"
    [header] = re.findall(r"x-litellm[\w-]+", ROWS["litellm-gateway"].sentence)
    assert f'"{header}"' in reader.read_text()


def test_claude_code_has_the_attribution_line_and_the_variable_that_turns_it_off():
    """The program is read, and not started."""
    [program] = installed("node/node_modules/@anthropic-ai").glob("claude-code-*/claude")
    [source] = ROWS["claude-code-attribution"].sources
    variable = advice("claude-code-attribution").removeprefix("export ").partition("=")[0]
    with program.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as code:
        assert min(code.find(source.encode()), code.find(variable.encode())) >= 0
