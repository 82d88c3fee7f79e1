import json
import subprocess

import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import delete

from cachewhy_collector.diagnosis.verdict import Cause, Fix
from cachewhy_collector.jobs.retention import erase
from cachewhy_collector.monitoring import metrics
from cachewhy_collector.store.tables import TRAFFIC
from tests.collector.alerts.support import COLD, HEALTHY, HIT, START, UNKNOWN, Made, drift
from tests.support.checkout import ROOT
from tests.support.programs import require_program

RULES = ROOT / "examples" / "prometheus-rules.yml"


@pytest.fixture
def exposed(site):
    collector = metrics.Metrics(site.database, lambda: site.now)
    return lambda: generate_latest(collector).decode()


@pytest.fixture
def scrape(exposed):
    def values(name, by="cause"):
        samples = [s for f in text_string_to_metric_families(exposed()) for s in f.samples]
        return {s.labels[by]: s.value for s in samples if s.name == name and s.value}

    return values


@pytest.fixture
def promtool():
    program = require_program("promtool", hint="Debian's prometheus package has it.")

    def run(*arguments, input=None):
        done = subprocess.run([program, *arguments], input=input, text=True, capture_output=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


def test_tokens_are_summed_by_cause(site, scrape):
    site.play(3, drift())
    assert scrape("cachewhy_prompt_tokens_total") == {"hit": 240_000, "drift": 60_000}
    assert scrape("cachewhy_read_tokens_total") == {"hit": 216_000}
    assert scrape("cachewhy_lost_tokens_total") == {"drift": 54_000}
    assert scrape("cachewhy_lost_dollars_total") == {"drift": pytest.approx(0.0675)}


def test_money_is_that_of_the_overview_and_unpriced_is_not_zero(site, scrape, exposed):
    site.play(3, drift())
    site.model = "house-model"
    site.play(3, drift())
    # 84,000 tokens at $2.50 a million, and 216,000 read at half of that.
    assert scrape("cachewhy_input_dollars_total", "model") == {"gpt-4o": pytest.approx(0.48)}
    assert scrape("cachewhy_saved_dollars_total", "model") == {"gpt-4o": pytest.approx(0.27)}
    assert scrape("cachewhy_priced_tokens_total", "model") == {"gpt-4o": 300_000}
    lost = site.get("/api/overview").json()["totals"]["cost"]
    assert scrape("cachewhy_lost_dollars_total") == {"drift": pytest.approx(lost)}
    assert 'cachewhy_write_dollars_total{model="gpt-4o",service="shop"} 0.0' in exposed()
    assert not [line for line in exposed().splitlines() if "dollars" in line and "house" in line]


def test_the_month_is_that_of_the_overview_and_needs_a_price(site, scrape, exposed):
    site.play(120, drift())
    site.service, site.model, site.minute = "house", "house-model", START
    site.play(120, drift())
    overview = site.get("/api/overview", last=site.now // 60 - START, service="shop").json()
    for name, key in (("input", "spend"), ("lost", "lost")):
        month = scrape(f"cachewhy_monthly_{name}_dollars", "service")
        assert month == {"shop": pytest.approx(overview["month"][key])}
    assert 'dollars{service="house"' not in exposed()


def test_a_mute_shows_and_its_held_messages_are_not_pending(hooked, webhook, scrape):
    webhook.status = 503
    [alert] = hooked.regress()
    assert scrape("cachewhy_alerts_firing", "muted") == {"false": 1}
    assert [*scrape("cachewhy_alert_messages_pending", "channel").values()] == [1]
    hooked.mute(alert, "1h")
    assert scrape("cachewhy_alerts_firing", "muted") == {"true": 1}
    assert scrape("cachewhy_alert_messages_pending", "channel") == {}


def test_a_deleted_service_leaves_the_metrics_and_comes_back_from_zero(site, scrape, exposed):
    def delete_it():
        with site.database.write() as connection:
            erase(connection, "shop")

    site.regress()
    assert "shop" in exposed()
    delete_it()
    site.play(1, HEALTHY)
    assert scrape("cachewhy_calls_total") == {"hit": 10}
    delete_it()
    assert "shop" not in exposed()


def test_a_call_counts_once_and_its_loss_under_each_of_its_causes(site, scrape):
    site.play(1, [Made(Cause.ROUTE, "host", Fix.HOLD_ROUTE, "Task list"), UNKNOWN])
    assert scrape("cachewhy_calls_total") == {"route": 1, "unknown": 1}
    assert scrape("cachewhy_lost_tokens_total") == {"route": 6000, "drift": 3000}
    assert scrape("cachewhy_new_tokens_total") == {"route": 1000}
    assert scrape("cachewhy_unjudged_tokens_total") == {"unknown": 10_000}


def test_a_counter_holds_when_a_verdict_is_replaced_and_then_counts_true_again(site, scrape):
    site.play(1, [COLD] * 3)
    assert scrape("cachewhy_calls_total") == {"cold": 3}
    site.minute -= 1
    site.play(1, [COLD, HIT, HIT])
    assert scrape("cachewhy_calls_total") == {"cold": 3, "hit": 2}
    site.play(1, [COLD] * 4)
    assert scrape("cachewhy_calls_total") == {"cold": 5, "hit": 2}


def test_counters_go_on_rising_when_old_rollups_are_deleted(site, scrape):
    site.play(2, HEALTHY)
    site.minute += 600
    site.wait(600 * 60)
    assert scrape("cachewhy_calls_total") == {"hit": 20}
    with site.database.write() as connection:
        connection.execute(delete(TRAFFIC))
    site.play(1, HEALTHY)
    assert scrape("cachewhy_calls_total") == {"hit": 30}


def test_an_import_of_old_calls_makes_no_spike(site, scrape):
    site.minute -= 60
    site.play(61, HEALTHY)
    assert scrape("cachewhy_calls_total") == {"hit": 10}


def test_services_beyond_the_limit_share_one_label(site, scrape, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_SERIES", 2)
    for site.service in ('a "quoted"\nname', "b", "c", "d"):
        site.play(1, HEALTHY)
    counts = {'a "quoted"\nname': 10, "b": 10, "(other)": 20}
    assert scrape("cachewhy_calls_total", by="service") == counts


def test_prometheus_accepts_the_metrics_and_the_example_rules(site, exposed, promtool):
    site.regress()
    promtool("check", "metrics", input=exposed())
    promtool("check", "rules", RULES)


def test_the_example_rule_fires_on_drift_and_not_on_a_providers_misses(promtool, tmp_path):
    def series(service, cause):
        labels = f'{{service="{service}",model="m",cause="{cause}"}}'
        return [
            {"series": f"cachewhy_{name}_total{labels}", "values": f"0+{step}x30"}
            for name, step in (("calls", 20), ("prompt_tokens", 1000), ("lost_tokens", 300))
        ]

    firing = 'count by (service) (ALERTS{alertstate="firing"})'
    expected = [{"labels": '{service="broken"}', "value": 1}]
    case = {
        "interval": "1m",
        "input_series": series("broken", "drift") + series("unlucky", "provider"),
        "promql_expr_test": [{"expr": firing, "eval_time": "25m", "exp_samples": expected}],
    }
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [case]}))
    promtool("test", "rules", tmp_path / "test.yml")
