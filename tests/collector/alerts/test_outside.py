"""A running server, as a browser and Prometheus see it."""

import json
import subprocess
import time

import httpx
import pytest
from playwright.sync_api import expect

from testbed.collector import collector_process
from testbed.otlp_sink import wait_until
from testbed.ports import free_port
from tests.collector.alerts.support import HEALTHY, Site, Webhook, drift
from tests.collector.alerts.test_metrics import RULES
from tests.support.browser import chromium, tab
from tests.support.programs import require_program


class Hesitant(Webhook):
    def serve(self, request):
        if b"a test" in request.body:
            self.released.wait()
        super().serve(request)


@pytest.fixture(scope="module")
def server(tmp_path_factory, nowhere):
    site = Site(tmp_path_factory.mktemp("outside") / "cachewhy.db")
    site.minute = int(time.time() // 60) - 72
    site.store(60, HEALTHY)
    site.store(10, drift())
    with Hesitant() as webhook, pytest.MonkeyPatch.context() as patch:
        refusing = nowhere.replace("http", "json")
        patch.setenv("CACHEWHY_ALERT_CHANNELS", f"up={webhook.channel},down={refusing}")
        with collector_process(site.path, "--no-grpc") as url:
            wait_until(lambda: webhook.requests)
            yield url, site, webhook
    site.database.close()


def test_a_test_shows_that_it_is_busy_and_then_its_result_and_a_mute_shows(server):
    url, _, webhook = server
    with chromium() as browser, tab(browser, url) as page:
        page.goto("/alerts")
        pressed = "button => { button.click(); return [button.textContent, button.disabled] }"
        assert page.get_by_text("Send a test").evaluate(pressed) == ["Sending…", True]
        webhook.released.set()
        results = page.locator("aside [role=status]")
        expect(results).to_contain_text(["was delivered.", "failed. The connection was refused."])

        page.locator("summary", has_text="Mute").click()
        page.get_by_text("For 4 hours").click()
        expect(page.locator("h1")).to_have_text("1 alert is firing, 1 muted")
        page.get_by_text("Unmute").click()
        expect(page.locator("h1")).to_have_text("1 alert is firing")


@pytest.mark.slow
def test_prometheus_scrapes_the_metrics_and_runs_the_example_rules(server, tmp_path):
    url, site, _ = server
    program = require_program("prometheus", hint="Debian's prometheus package has it.")
    site.minute = int(time.time() // 60)
    site.store(1, drift())
    job = {"job_name": "cachewhy", "static_configs": [{"targets": [url.removeprefix("http://")]}]}
    often = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config = {"global": often, "rule_files": [str(RULES)], "scrape_configs": [job]}
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"

    def ask(query):
        try:
            answer = httpx.get(f"http://{address}/api/v1/query", params={"query": query})
            return [float(each["value"][1]) for each in answer.json()["data"]["result"]]
        except (httpx.TransportError, json.JSONDecodeError):
            return []

    command = [program, "--config.file=prometheus.yml", f"--web.listen-address={address}"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        try:
            assert wait_until(lambda: ask('ALERTS{alertname="CachewhyCannotDeliver"}'), 0.5) == [1]
            assert ask('ALERTS{alertname="PromptCacheFault",service="shop"}') == [1]
            assert ask('cachewhy_alerts_firing{rule="avoidable_loss",muted="false"}') == [1]
            assert ask("sum(cachewhy_lost_tokens_total)") == [18_000]
            assert ask("cachewhy_input_dollars_total") == [pytest.approx(0.16)]
        finally:
            process.terminate()
