"""Apprise's own plugins, with their addresses turned to the stand-ins."""

import pytest
from apprise.plugins import jira, opsgenie, pagerduty, slack

from tests.collector.alerts.stand_ins import KEY, Opsgenie, PagerDuty, Slack
from tests.collector.alerts.support import HEALTHY, drift

SERVICES = {
    "pagerduty": (PagerDuty, pagerduty.PAGERDUTY_API_LOOKUP, "/v2/enqueue", f"{KEY}@dummy"),
    "opsgenie": (Opsgenie, opsgenie.OPSGENIE_API_LOOKUP, "/v2/alerts", KEY),
    "jira": (Opsgenie, jira.JIRA_API_LOOKUP, "/v2/alerts", KEY),
}


@pytest.fixture(params=["pagerduty", "opsgenie"])
def incidents(request, site, monkeypatch):
    stand_in, regions, path, secret = SERVICES[request.param]
    with stand_in() as server:
        for region in regions:
            monkeypatch.setitem(regions, region, server.url + path)
        site.restart(alert_channels=f"{request.param}://{secret}")
        yield server


@pytest.mark.parametrize("incidents", SERVICES, indirect=True)
def test_a_recovery_closes_its_own_incident_also_after_a_restart(site, incidents):
    site.play(60, HEALTHY)
    site.play(10, drift() + drift("Clock"))
    assert len(incidents.open) == 2
    site.restart()
    site.play(60, HEALTHY + drift("Clock"))
    assert ["“Clock”" in incidents.texts[key] for key in incidents.open] == [True]


def test_a_muted_alerts_incident_is_closed_and_no_new_one_is_opened(site, incidents):
    site.mute(site.regress()[0], "24h")
    site.play(60, HEALTHY)
    assert len(site.play(10, drift())) == 2
    assert (len(incidents.texts), incidents.open) == (1, set())


def test_a_test_opens_an_incident_and_closes_it(site, incidents):
    assert [*site.alerter.send_test().values()] == [None]
    assert (len(incidents.texts), incidents.open) == (1, set())


def test_long_names_fit(site, incidents):
    site.service = site.model = site.release = "n" * 200
    site.restart(public_url="https://cachewhy.example/" + "p" * 500)
    assert site.regress("s" * 200)[0].sent


def test_slack_gets_the_alert_and_its_recovery_and_a_wrong_token_is_an_error(site, monkeypatch):
    with Slack() as server:
        monkeypatch.setattr(slack.NotifySlack, "webhook_url", f"{server.url}/services")
        site.restart(alert_channels="slack://TDUMMY/BDUMMY/dummy,slack://TDUMMY/BDUMMY/wrong")
        site.regress()
        [alert] = site.play(60, HEALTHY)
    fired, recovered = (message["attachments"][0] for message in server.requests)
    assert (fired["title"], alert.blame in fired["text"]) == (alert.title, True)
    assert "has recovered" in recovered["title"]
    errors = [channel.last_error for channel in site.channels()]
    assert errors == [None, "The server answered with HTTP status 404."]
