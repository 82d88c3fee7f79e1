"""The diagnosis behind the real SDK, OTLP and a collector process, at the default capture level."""

import inspect
from functools import partial

import httpx2
import pytest

import cachewhy
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.jobs.review import review
from cachewhy_collector.recordings.analysis import analyze
from cachewhy_collector.store.sums.queries import Scope, findings_in
from examples import runs
from examples.agent import before as agent
from testbed import lost_tokens
from testbed.collector import stored_calls, wait_until_diagnosed
from testbed.scenarios import CATALOGUE
from testbed.scenarios.typical import SCENARIO_OF_CAUSE
from testbed.traffic import write_records
from tests.support.playback import play
from tests.support.sdk import PATIENCE_SECONDS


def test_scenarios_have_the_causes_that_analyze_gives(served, tmp_path):
    """They are one service's traffic, since each `instrument()` reads the code again."""
    names = sorted({*sorted(CATALOGUE)[1::8], *SCENARIO_OF_CAUSE.values()})
    records = [record for name in names for record in CATALOGUE[name](0).records]
    records.sort(key=lambda record: (record["release"], record["time"]))
    play(records, "scenarios", served.url)
    records.sort(key=lambda record: record["time"])
    report = analyze([write_records(tmp_path / "traffic.jsonl", records)])
    wait_until_diagnosed(served.database)

    found = [stored.verdict.cause for stored in stored_calls(served.database, "scenarios")]
    assert found == [call.cause for call in report.calls]
    assert set(found) == set(SCENARIO_OF_CAUSE)


@pytest.fixture(scope="module")
def broken(engine, served):
    """Each broken example's findings and plan, after a run with nothing but `instrument()`."""
    for service in ("agent", "chat"):
        cachewhy.instrument(service=service, endpoint=served.url)
        runs.run(f"{service}-before", engine)
        assert cachewhy.flush(PATIENCE_SECONDS)
    cachewhy.uninstrument()
    wait_until_diagnosed(served.database)
    with served.database.read() as connection:
        return {
            service: (
                {f.source: f for f in findings_in(connection, Scope(service=service), Rules())},
                review(connection, service, Rules()).plan,
            )
            for service in ("agent", "chat")
        }


def test_the_broken_agent_gets_five_findings_with_their_fixes_and_code(broken):
    findings, _ = broken["agent"]
    written_by = {
        "Recalled memories": ("coarsen", agent.memories),
        "Memory index": ("freeze", agent.index),
        "Task list": ("freeze", agent.tasks),
        "Subagent roster": ("append", agent.roster),
        "Skill mentions": ("attach", agent.skills),
    }

    assert findings.keys() == written_by.keys()
    for source, (fix, function) in written_by.items():
        lines, first = inspect.getsourcelines(function)
        places = [f"before.py:{n} in {function.__name__}" for n in range(first, first + len(lines))]
        [location] = findings[source].locations
        assert (findings[source].fix, location.rpartition("/")[2] in places) == (fix, True)


def test_the_broken_chat_server_is_told_to_pin_its_context_and_its_summary(broken):
    findings, _ = broken["chat"]

    assert {source: finding.fix for source, finding in findings.items()} == {
        "Account details": "pin",
        "Conversation summary": "pin",
    }


@pytest.mark.parametrize("service", ["agent", "chat"])
def test_the_plan_predicts_the_hit_rate_that_layout_then_gets(service, broken, engine):
    _, plan = broken[service]
    measured = runs.run(f"{service}-after", engine).hit_rate()

    assert plan.together.hit_rate == pytest.approx(measured, abs=0.02)
    assert plan.hit_rate < measured - 0.1


@pytest.mark.slow
def test_lost_tokens_match_what_the_engine_would_have_read(engine):
    with httpx2.Client(base_url=engine, timeout=60) as client:
        errors = list(lost_tokens.conversation_errors(partial(lost_tokens.engine, client), 20))

    assert sum(error <= 0.02 for error in errors) >= 19
