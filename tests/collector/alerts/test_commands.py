import re
import subprocess
import sys
import time

import httpx
import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from cachewhy_cli.commands import app
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_dashboard.app import create_app
from testbed.collector import served
from testbed.otlp_sink import wait_until
from tests.collector.alerts.stand_ins import Trickling
from tests.collector.alerts.support import HEALTHY, drift


def run(*arguments, **variables):
    return CliRunner().invoke(
        app, arguments, env={f"CACHEWHY_{k}": v for k, v in variables.items()}
    )


def regress_just_now(site):
    site.minute = int(time.time() // 60) - 72
    site.store(60, HEALTHY)
    site.store(10, drift())


def test_serve_tells_its_rules_and_sends_an_alert_that_links_to_itself(site, webhook, monkeypatch):
    regress_just_now(site)
    monkeypatch.setenv("CACHEWHY_ALERT_CHANNELS", webhook.channel)
    monkeypatch.setenv("CACHEWHY_ALERT_MIN_HIT_RATE", "0.6 shpo=0.8")
    monkeypatch.setenv("CACHEWHY_ALERT_MAX_LOSS_PER_HOUR", "shop=1000")
    with served(site.path) as (process, url):
        [request] = wait_until(lambda: webhook.requests)
        page = httpx.get(f"{url}/alerts", timeout=60).text
        process.terminate()
        output = process.stdout.read()
    for text in (
        "when avoidable losses rise 4 points",
        "when misses of any cause rise 10 points",
        "Every other service, when the hit rate of an hour is under 60%.",
        "“shpo”, when the hit rate of an hour is under 80%.",
        "No call of this service has been seen. Is it “shop”?",
        "“shop”, when all its models lose more than $1,000.00 in an hour.",
        site.channels()[0].name,
    ):
        assert (text in output, text in page) == (True, True), text
    assert request["message"].endswith(f"{url}/findings/{site.alerts()[0].finding}")


def test_an_app_without_settings_records_alerts_and_uses_no_channel(site, webhook, monkeypatch):
    regress_just_now(site)
    monkeypatch.setenv("CACHEWHY_ALERT_CHANNELS", webhook.channel)
    with TestClient(create_app(site.database, Rules())):
        wait_until(site.alerts)
    assert site.channels() == []


def test_test_alert_reports_on_each_channel(webhook, nowhere):
    result = run(
        "test-alert", ALERT_CHANNELS=f"{webhook.channel} {nowhere.replace('http', 'json')}"
    )
    assert re.sub(r":\d+ \(\w+\)", "", result.output).splitlines() == [
        "1. JSON 127.0.0.1: sent.",
        "2. JSON 127.0.0.1: not sent. The connection was refused.",
    ]
    assert (result.exit_code, len(webhook.requests)) == (1, 1)


def test_test_alert_exits_though_a_server_still_trickles(monkeypatch):
    hasty = (
        "from cachewhy_collector.alerts.delivery import channels; channels.TIMEOUT_SECONDS = 1\n"
        "from cachewhy_cli.commands import app; app(['test-alert'])"
    )
    with Trickling() as server:
        monkeypatch.setenv("CACHEWHY_ALERT_CHANNELS", server.url.replace("http", "json"))
        done = subprocess.run([sys.executable, "-c", hasty], capture_output=True, timeout=60)
    assert (done.returncode, b"did not answer in time" in done.stdout) == (1, True)


def test_test_alert_says_how_to_add_a_channel():
    result = run("test-alert")
    assert (result.exit_code, "set CACHEWHY_ALERT_CHANNELS" in result.output) == (2, True)


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("ALERT_CHANNELS", "json://127.0.0.1:9 nonsense://s3cret"),
        ("ALERT_CHANNELS", "slack://s3cret"),
        ("ALERT_MIN_HIT_RATE", "80"),
        ("ALERT_MAX_LOSS_PER_HOUR", "shop=nan"),
        ("ALERT_MAX_LOSS_PER_HOUR", "2,50"),
        ("PUBLIC_URL", "cachewhy.example"),
        ("PUBLIC_URL", "https://me:s3cret@cachewhy.example"),
    ],
)
def test_a_bad_setting_gives_one_sentence_without_a_secret(variable, value, tmp_path):
    result = run("serve", "--port", "0", "--database", str(tmp_path / "db"), **{variable: value})
    [sentence] = result.output.splitlines()
    assert sentence.startswith(f"Cannot use CACHEWHY_{variable}: ")
    assert (result.exit_code, "s3cret" in sentence) == (2, False)
