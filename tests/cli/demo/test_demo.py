"""`cachewhy demo`, as a user runs it. One run serves the tests that only look."""

import re
import socket
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path

import httpx2
import msgspec
import pytest
from sqlalchemy import select

import cachewhy_cli.demo
from cachewhy_collector.alerts.alert import Alert
from cachewhy_collector.alerts.tables import ALERT
from cachewhy_collector.store.database import Database
from testbed.collector import stored_calls
from testbed.otlp_sink import OtlpSink, wait_until
from tests.support.demo import COMMAND, demo_process, findings_of, press_ctrl_c, running_demo

SERVICES = ("back-office", "coding-agent", "help-desk", "shop-assistant")
DAY = 86_400


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Run by a user whose own settings would send spans and alerts elsewhere, and without names."""
    folder = tmp_path_factory.mktemp("demo")
    with OtlpSink() as own_collector:
        settings = {
            "CACHEWHY_ENDPOINT": own_collector.url,
            "CACHEWHY_ALERT_CHANNELS": own_collector.url.replace("http", "json"),
            "CACHEWHY_CAPTURE": "hashes",
            "CACHEWHY_DATABASE": str(folder / "own.db"),
            "XDG_STATE_HOME": str(folder / "state"),
            "PYTHONSAFEPATH": "1",
        }
        with running_demo(folder, **settings) as demo:
            demo.folder, demo.own_collector = folder, own_collector
            demo.findings = findings_of(demo)
            database = Database(demo.database)
            with database.read() as connection:
                bodies = connection.scalars(select(ALERT.c.body))
                demo.alerts = [msgspec.json.decode(body, type=Alert) for body in bodies]
            demo.stored = {service: stored_calls(database, service) for service in SERVICES}
            database.close()
            yield demo


def drifts(demo, service):
    return {f.source: f for f in demo.findings if (f.service, f.cause) == (service, "drift")}


def test_every_call_is_diagnosed_before_the_address_is_printed(demo):
    assert all(calls and all(c.verdict for c in calls) for calls in demo.stored.values())


def test_it_says_that_it_is_simulated(demo):
    assert "simulated" in demo.printed
    environments = {c.call.environment for calls in demo.stored.values() for c in calls}
    assert environments == {"simulated"}


def test_the_traffic_covers_a_week_and_ends_now(demo):
    ages = [time.time() - c.call.started for c in demo.stored["shop-assistant"]]
    assert {age // DAY for age in ages} >= set(range(7))
    assert min(ages) < 600


def test_the_healthy_service_has_no_finding(demo):
    assert [f for f in demo.findings if f.service == "help-desk"] == []


def test_each_of_the_five_sources_gets_its_fix(demo):
    assert {source: f.fix for source, f in drifts(demo, "coding-agent").items()} == {
        "Branch": "coarsen",
        "Memory index": "freeze",
        "Task list": "freeze",
        "Teammates online": "append",
        "Active skill": "attach",
    }


def test_the_agent_compacts_and_idles(demo):
    assert {"compaction", "expired"} <= {c.verdict.cause for c in demo.stored["coding-agent"]}


def test_a_finding_points_at_the_line_that_wrote_it(demo):
    place = drifts(demo, "coding-agent")["Task list"].locations[0]
    file, _, rest = place.partition(":")
    line, _, function = rest.partition(" in ")
    code = Path(cachewhy_cli.demo.__file__).parent / file
    assert function == "render_tasks"
    assert "{status}" in code.read_text().splitlines()[int(line) - 1]


def test_the_clock_costs_money_from_one_release_on(demo):
    clock = drifts(demo, "shop-assistant")["Current time"]
    drifted = [c.call for c in demo.stored["shop-assistant"] if c.verdict.cause == "drift"]
    assert (clock.fix, clock.unpriced_tokens) == ("coarsen", 0)
    assert clock.cost > 100
    assert {call.release for call in drifted if call.started >= clock.first_seen} == {"2.4.0"}


def test_one_alert_fires_and_names_the_clock_and_its_release(demo):
    [alert] = demo.alerts
    assert (alert.service, alert.ending) == ("shop-assistant", None)
    assert (alert.culprit.source, alert.culprit.release) == ("Current time", "2.4.0")


def view(demo, path, **query):
    return httpx2.get(f"{demo.url}/api{path}", params=query, timeout=60).json()


def test_the_headline_has_a_bill_worth_fixing_and_a_cause_that_nothing_is_near(demo):
    overview = view(demo, "/overview")
    first, second = [f for f in overview["findings"] if f["state"] == "open"][:2]
    assert (overview["top"]["source"], overview["top_is_dearest"]) == ("Current time", True)
    assert overview["totals"]["cost"] > 500
    assert first["cost"] > 2 * second["cost"]
    later = datetime.fromtimestamp(time.time() + 3 * 3600, UTC)
    assert view(demo, "/overview", to=later.isoformat())["totals"] == overview["totals"]


def test_the_alerts_cost_a_day_is_what_the_overview_shows_for_the_last_day(demo):
    [alert] = view(demo, "/alerts")["alerts"]
    [said] = re.findall(r"\$([\d.]+) of it in the last 24 hours", alert["state"])
    # A minute may pass between the two, and take a few calls out of the day.
    assert float(said) == pytest.approx(
        view(demo, "/overview", range="24h")["top"]["cost"], rel=0.05
    )


def test_one_of_a_services_agents_was_fixed_and_saves_what_was_predicted(demo):
    assert view(demo, "/overview", service="back-office")["agents"]["count"] == 3
    [fixed] = view(demo, "/findings", service="back-office", state="resolved")["findings"]
    result = view(demo, f"/findings/{fixed['id']}")["result"]
    assert (fixed["agent_name"], result["release"]) == (
        "acme/back_office.py:review_contract",
        "5.2.0",
    )
    assert result["spend_after"] == pytest.approx(result["spend_predicted"], rel=0.2)
    assert result["spend_after"] < result["spend_before"] / 2


def test_it_leaves_the_users_collector_and_state_alone(demo):
    assert demo.own_collector.requests == []
    assert list(demo.folder.iterdir()) == [demo.database.parent]


def test_a_taken_port_gets_one_sentence():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = subprocess.run([*COMMAND, "demo", f"--port={port}"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith(f"Port {port} is taken")
    assert done.stderr.count("\n") == 1


@pytest.mark.slow
def test_ctrl_c_while_it_serves_ends_it_quietly_and_deletes_the_data(tmp_path):
    with running_demo(tmp_path) as demo:
        assert httpx2.get(f"{demo.url}/openapi.json").status_code == 200
        press_ctrl_c(demo.process)
        [alert] = demo.process.communicate()[1].splitlines()
    assert f" {demo.url}/findings/" in alert
    assert (demo.process.returncode, list(tmp_path.iterdir())) == (0, [])


@pytest.mark.parametrize("end", [press_ctrl_c, subprocess.Popen.terminate])
def test_it_can_be_ended_while_the_week_plays(tmp_path, end):
    with demo_process(tmp_path) as process:
        wait_until(lambda: any(log.stat().st_size > 400_000 for log in tmp_path.glob("*/*-wal")))
        end(process)
        # The agents share these pipes, so this also waits for their end.
        printed, logged = process.communicate()
    assert ("http://" in printed, logged) == (False, "")
    assert (process.returncode, list(tmp_path.iterdir())) == (0, [])
