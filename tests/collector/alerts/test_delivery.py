import logging
import re
import time
from http.server import ThreadingHTTPServer

import pytest

from cachewhy_collector.alerts.delivery import channels
from cachewhy_collector.alerts.delivery.channels import open_channels
from cachewhy_collector.alerts.tables import DELIVERY
from cachewhy_collector.alerts.wording import inert
from cachewhy_collector.jobs.retention import erase
from testbed.ports import free_port
from tests.collector.alerts.stand_ins import Redirecting, Trickling
from tests.collector.alerts.support import HEALTHY, Webhook, drift, mail_channel, mail_server

HOSTILE = "<b>x</b> *y* [z](http://a.test) @channel\n<!here>"


def test_one_message_says_that_it_fired_and_one_that_it_recovered(hooked, webhook):
    [alert] = hooked.regress()
    for calls in (drift(), drift(), HEALTHY, HEALTHY):
        hooked.play(40, calls)

    assert webhook.kinds == ["failure", "success"]
    fired, recovered = webhook.requests
    link = f"https://cachewhy.example/findings/{alert.finding}"
    assert (fired["title"], fired["message"]) == (alert.title, f"{alert.message}\n{link}")
    assert recovered["title"] == "shop (gpt-4o) has recovered from drift in “Task list”"
    assert recovered["message"].splitlines()[:2] == [
        "The alert of 2027-01-16 01:05 UTC about drift in “Task list” (avoidable losses) is over.",
        "The fault has gone, and the hit rate was then 88.8%. It lost $2.02 in all.",
    ]


def test_an_alert_from_before_a_channel_was_set_reaches_it_ahead_of_its_recovery(site, webhook):
    [alert] = site.regress()
    assert (alert.sent, alert.deliveries[0].why_not) == (None, "No channel is set.")
    site.restart(alert_channels=webhook.channel)
    assert site.wait()[0].sent.timestamp() == site.now
    site.play(60, HEALTHY)
    assert webhook.kinds == ["failure", "success"]


def test_a_channel_that_never_had_the_alert_gets_no_recovery(site, webhook):
    site.regress()
    site.store(60, HEALTHY)
    site.restart(alert_channels=webhook.channel)
    [alert] = site.wait(3600)
    assert (alert.ending, alert.sent, webhook.requests) == ("mended", None, [])
    assert "while it fired" in alert.deliveries[0].why_not


def test_removing_a_failing_channel_leaves_the_next_one_as_it_was(site, webhook, nowhere):
    site.restart(alert_channels=f"{nowhere.replace('http', 'json')},{webhook.channel}")
    refused, delivered = site.regress()[0].deliveries
    assert (refused.why_not, delivered.why_not) == (
        "The connection was refused. It will be tried again.",
        None,
    )
    site.restart(alert_channels=webhook.channel)
    site.wait(600)
    [channel] = site.channels()
    assert (channel.name, channel.last_error, channel.pending) == (delivered.channel, None, 0)
    assert webhook.kinds == ["failure"]


@pytest.mark.parametrize(
    ("setting", "names"),
    [
        ("json://a.test/s3cret,json://a.test:81/s3cret;", ["JSON a.test", "JSON a.test:81"]),
        ("json://a.test/s3cret , json://a.test/s3cret2", ["JSON a.test", "JSON a.test"]),
        ("json://a.test/s3cret\njson://a.test/s3cret", ["JSON a.test"]),
        ("mailto://me:s3cret@a.test?to=x@a.test,y@a.test", ["E-Mail a.test:25"]),
        ("ops=json://a.test/s3cret,bi=json://a.test/2", ["JSON ops", "JSON bi"]),
        ("json://relay:8080/s3cret ntfy://s3cret", ["JSON relay:8080", "ntfy"]),
        ("jsons://en4s3cret.hooks.test", ["JSON ….hooks.test"]),
        ("slack://Ts3cret/Bs3cret/s3cret pagerduty://s3cret@s3cret", ["Slack", "Pager Duty"]),
    ],
)
def test_channels_are_told_apart_without_a_secret(setting, names):
    found = [channel.name for channel in open_channels(setting)]
    assert [re.sub(r" \([0-9a-f]{6}\)$", "", name) for name in found] == names
    assert len(set(found)) == len(found)


@pytest.mark.parametrize("status", [301, 302, 303, 307])
def test_a_redirect_to_a_login_page_is_no_delivery(site, status):
    with Redirecting(status) as server:
        site.restart(alert_channels=server.url.replace("http", "json"))
        [alert] = site.regress()
    assert alert.sent is None
    assert f"redirected it (HTTP status {status})" in alert.deliveries[0].why_not


def test_a_server_that_trickles_fails_and_holds_up_no_other_for_long(site, webhook, monkeypatch):
    with Trickling() as server:
        site.restart(alert_channels=f"{server.url.replace('http', 'json')} {webhook.channel}")
        # The sound channel has no longer than this either, however busy the machine.
        monkeypatch.setattr(channels, "TIMEOUT_SECONDS", 3)
        site.regress()
    assert (site.channels()[0].last_error, webhook.kinds) == (
        "The server did not answer in time.",
        ["failure"],
    )


def test_deleting_a_service_closes_its_alert_and_leaves_nothing_of_it(hooked, webhook, monkeypatch):
    hooked.regress()
    monkeypatch.setattr(time, "time", lambda: hooked.now)
    with hooked.database.write() as connection:
        erase(connection, "shop")
    assert hooked.play(1, HEALTHY) == []
    assert webhook.kinds == ["failure", "success"]
    assert "The service was deleted." in webhook.requests[1]["message"]
    with hooked.database.read() as connection:
        assert connection.execute(DELIVERY.select()).all() == []


def test_a_webhook_that_was_down_gets_the_alert_after_a_restart(site, monkeypatch):
    port = free_port()
    site.restart(alert_channels=f"json://127.0.0.1:{port}/")
    assert site.regress()[0].sent is None
    [channel] = site.channels()
    assert (channel.failing, channel.pending) == (True, 1)
    assert channel.last_error == "The connection was refused."

    site.restart()
    monkeypatch.setattr(
        "testbed.loopback.ThreadingHTTPServer",
        lambda _, handler: ThreadingHTTPServer(("127.0.0.1", port), handler),
    )
    with Webhook() as webhook:
        assert site.wait(5)[0].sent.timestamp() == site.now
        site.restart()
        site.play(10, drift())
    assert webhook.kinds == ["failure"]
    assert [(channel.failing, channel.pending) for channel in site.channels()] == [(False, 0)]


def test_a_mail_server_that_was_down_gets_the_alert_and_holds_up_no_other_channel(site, webhook):
    port = free_port()
    site.restart(alert_channels=f"{mail_channel(port)} {webhook.channel}")
    site.regress()
    assert webhook.kinds == ["failure"]
    assert site.channels()[0].last_error == "The connection was refused."

    site.restart()
    with mail_server(port) as inbox:
        site.wait(5)
    assert [mail["subject"] for mail in inbox] == [site.alerts()[0].title]
    assert "“Task list”" in inbox[0].get_content()
    assert webhook.kinds == ["failure"]


def test_a_mail_that_the_server_refuses_is_not_marked_as_sent(site):
    site.restart(alert_channels=mail_channel(port := free_port()))
    with mail_server(port, answer="550 No"):
        assert site.regress()[0].sent is None
    assert site.channels()[0].last_error == "The mail server answered with code 550."


def test_an_alert_from_before_a_restart_recovers_after_it(hooked, webhook):
    hooked.regress()
    hooked.restart()
    hooked.play(60, HEALTHY)
    assert webhook.kinds == ["failure", "success"]


def test_retries_slow_down_and_go_on_while_the_alert_fires(hooked, webhook):
    webhook.status = 503
    hooked.regress()
    began, attempts = hooked.now, set()
    for _ in range(8):
        hooked.wait(5)
        attempts.add(hooked.channels()[0].last_failure.timestamp() - began)
    assert attempts == {5, 15, 35}

    webhook.status = 200
    hooked.wait(2 * 86_400)
    assert webhook.kinds == ["failure"]


def test_retries_end_a_day_after_the_alert_did(hooked, webhook):
    webhook.status = 503
    hooked.regress()
    hooked.play(60, HEALTHY)
    webhook.status = 200
    [alert] = hooked.wait(86_401)
    assert (webhook.requests, hooked.channels()[0].pending) == ([], 0)
    assert ["a day of trying" in each.why_not for each in alert.deliveries] == [True, True]


def test_a_recovery_never_overtakes_its_alert(hooked, webhook):
    webhook.status = 503
    hooked.regress()
    hooked.store(60, HEALTHY)
    hooked.now += 3600
    hooked.alerter.deliver()
    webhook.status = 200
    assert hooked.wait()[0].ending == "mended"
    assert webhook.requests == []
    hooked.wait(10)
    assert webhook.kinds == ["failure", "success"]


def test_no_secret_reaches_the_log_or_the_database(site, webhook, caplog):
    caplog.set_level(logging.INFO)
    webhook.status = 404
    mail = mail_channel(free_port(), "&user=me&pass=s3cret-word")
    site.restart(alert_channels=f"{webhook.channel} {mail}")
    site.regress()

    assert f"to {site.channels()[0].name}. The server answered with HTTP status 404." in caplog.text
    assert "s3cret" not in caplog.text
    assert not any(b"s3cret" in file.read_bytes() for file in site.path.parent.iterdir())


def test_markup_and_mentions_in_names_stay_text_in_every_message(site, webhook):
    port = free_port()
    site.restart(alert_channels=f"{webhook.channel} {mail_channel(port, '&format=html')}")
    site.service = site.model = site.release = HOSTILE
    with mail_server(port) as inbox:
        [alert] = site.regress(HOSTILE)
        site.play(60, HEALTHY)

    texts = [request[part] for request in webhook.requests for part in ("title", "message")]
    assert len(texts) == 4
    assert all("＠channel" in text for text in texts)
    assert not re.search(r"[<>*\[\]@]|://a\.test", "".join(texts))
    assert [("<b>" in mail.get_body("html").get_content()) for mail in inbox] == [False, False]
    assert HOSTILE in alert.message  # Pages do their own escaping.


@pytest.mark.parametrize("name", ["get_task_list", "claude-sonnet-4@20250514", "Tâches › 完了"])
def test_ordinary_names_are_left_as_they_are(name):
    assert inert(name) == name
