"""An acknowledged span is kept and diagnosed, and any other can be sent again."""

import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import event

import cachewhy
from cachewhy_collector import prices
from cachewhy_collector.diagnosis.diagnoser import Diagnoser
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.ingest import backlog, otlp
from cachewhy_collector.jobs import review, reviewer
from cachewhy_collector.store import database
from cachewhy_collector.store.advice import reviews
from cachewhy_collector.store.database import Database
from cachewhy_dashboard.app import create_app
from testbed import kills
from testbed.collector import results
from testbed.otlp_sink import wait_until
from testbed.postgres import PASSWORD
from tests.collector.spans import STARTED, drifting, gaps_of, good_span, protobuf, stored
from tests.support.sdk import PATIENCE_SECONDS


def asks_to_retry(response, status):
    return (response.status_code, response.headers.get("retry-after")) == (status, "1")


def overview(collector):
    client = TestClient(create_app(collector.database, Rules()), base_url="http://127.0.0.1")
    return client.get("/?range=all").text


@pytest.mark.slow
def test_a_kill_under_load_loses_nothing(tmp_path):
    outcome = kills.run(tmp_path / "calls.db", kills=1)
    assert (outcome.lost, outcome.counted_twice, outcome.same_results) == (0, 0, True)


@pytest.mark.slow
def test_another_collector_finishes_the_work_of_one_killed_with_the_database(postgres):
    outcome = kills.run(postgres.new_database(), kills=1, collectors=2, postgres=postgres)
    assert (outcome.lost, outcome.counted_twice, outcome.same_results) == (0, 0, True)
    assert outcome.answers.keys() - {0} == {200, 503}


def test_a_locked_database_asks_the_sender_to_try_again(collector, monkeypatch):
    monkeypatch.setattr(database, "_BUSY_SECONDS", 0.01)
    collector.restart()
    body = protobuf(good_span())
    with closing(Database(collector.path)) as other, other.write() as connection:
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql("LOCK TABLE call")
        assert asks_to_retry(collector.post(body), 503)
    assert (collector.post(body).status_code, len(stored(collector))) == (200, 1)


def test_a_full_disk_asks_the_sender_to_try_again(sqlite_collector, caplog):
    def fill(connection):
        connection.exec_driver_sql("PRAGMA max_page_count = 1")  # It stops at the present size.

    with sqlite_collector.database.write() as connection:
        event.listen(connection.engine, "begin", fill)
    body = protobuf(*(good_span() for _ in range(200)))
    assert asks_to_retry(sqlite_collector.post(body), 503)
    assert ("disk is full" in caplog.text, stored(sqlite_collector)) == (True, [])


def test_while_the_database_is_away_the_collector_is_alive_and_not_ready(
    postgres, open_collector, caplog
):
    collector = open_collector(postgres.new_database())
    client = TestClient(create_app(collector.database, Rules()), base_url="http://127.0.0.1")
    postgres.stop()
    try:
        alive, *others = (client.get(path) for path in ("/healthz", "/readyz", "/", "/metrics"))
        others.append(collector.post(protobuf(good_span())))
    finally:
        postgres.start()
    assert [asks_to_retry(response, 503) for response in others] == [True] * 4
    assert (alive.status_code, client.get("/readyz").status_code) == (200, 200)
    assert PASSWORD not in caplog.text


@pytest.mark.parametrize("limit", ["MAX_HELD_BYTES", "MAX_WAITING"])
def test_an_overload_asks_the_sender_to_try_again(limit, sqlite_collector, monkeypatch):
    body, reading, released, read = protobuf(good_span()), Event(), Event(), otlp.read

    def read_slowly(*arguments):
        reading.set()
        released.wait(60)
        return read(*arguments)

    monkeypatch.setattr(otlp, "read", read_slowly)
    monkeypatch.setattr(backlog, limit, len(body) if "BYTES" in limit else 1)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(sqlite_collector.post, body)
        reading.wait(60)
        second = sqlite_collector.post(body)
        released.set()
    assert asks_to_retry(second, 429)
    assert first.result().status_code == sqlite_collector.post(body).status_code == 200


def fail_on(monkeypatch, owner, name, victim):
    """Makes a function raise when one of its arguments is this call."""
    function = getattr(owner, name)

    def faulty(*arguments):
        return (
            1 / 0
            if victim in [getattr(each, "call", each) for each in arguments]
            else function(*arguments)
        )

    monkeypatch.setattr(owner, name, faulty)


@pytest.mark.parametrize("step", [(Diagnoser, "judge"), (prices, "rates")])
def test_a_call_that_we_fail_on_is_set_aside_until_we_no_longer_do(
    step, collector, monkeypatch, caplog
):
    caplog.set_level(logging.CRITICAL, "cachewhy")
    collector.send(spans := drifting())
    with monkeypatch.context() as patch:
        fail_on(patch, *step, victim := stored(collector)[2])
        traffic = results(collector.settle().database)["traffic"]
    assert (gaps_of(collector).set_aside_examples, len(collector.findings())) == ([victim.id], 1)
    assert sum(row.calls for row in traffic) == len(spans)
    assert f"/calls/{victim.id}" in overview(collector)

    collector.send(spans)
    assert gaps_of(collector.settle()).set_aside_calls == 0


def test_a_plan_is_made_without_a_call_that_we_fail_on(sqlite_collector, monkeypatch, caplog):
    caplog.set_level(logging.CRITICAL, "cachewhy")
    sqlite_collector.send(drifting())
    fail_on(monkeypatch, prices, "sampled", stored(sqlite_collector)[2])
    with sqlite_collector.settle().database.read() as connection:
        assert reviews.plan_of(connection, "shop")


def test_a_plan_that_fails_is_shown_and_holds_up_no_other(collector, monkeypatch, caplog):
    caplog.set_level(logging.CRITICAL, "cachewhy")
    collector.send([*drifting(service="bad"), *drifting()])
    fail_on(monkeypatch, reviewer, "review", "bad")
    with collector.settle().database.read() as connection:
        assert reviews.plan_of(connection, "shop")
    assert "The plan for bad is out of date" in overview(collector)


def test_a_review_that_is_cut_short_is_made_again(sqlite_collector, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    sqlite_collector.send(drifting())
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(review, "plan", killed)
        sqlite_collector.settle()
    with sqlite_collector.settle().database.read() as connection:
        assert reviews.plan_of(connection, "shop")


def test_a_service_whose_rows_are_damaged_holds_up_no_other(collector, caplog):
    caplog.set_level(logging.CRITICAL, "cachewhy")
    collector.send([good_span(service="bad"), good_span()])
    with collector.database.write() as connection:
        connection.exec_driver_sql("UPDATE call SET body = 'noise' WHERE service = 'bad'")
    assert collector.settle().calls()[0].verdict


def test_each_dropped_call_counts_once_in_the_minute_that_told_of_it(collector):
    totals = [("a", 0, 3), ("a", 0, 3), ("a", 1, 3), ("a", 2, 10), ("b", 2, 1)]
    for sender, minute, total in totals:
        collector.send(
            [good_span(started=STARTED + 60 * minute, sender=sender, dropped_calls=total)]
        )
    first = STARTED // 60
    by_minute = [gaps_of(collector, first + n, first + n).dropped_calls for n in range(4)]
    assert (by_minute, gaps_of(collector).dropped_calls) == ([3, 0, 8, 0], 11)


def test_the_overview_shows_the_calls_that_the_sdk_dropped(
    sqlite_collector, ask, exported, otlp_sink
):
    otlp_sink.status = 400
    ask(), ask()
    assert not cachewhy.flush(PATIENCE_SECONDS)
    otlp_sink.status = 200
    ask()
    exported()
    sqlite_collector.post(otlp_sink.requests[-1].body)
    assert "dropped 2 of their calls" in overview(sqlite_collector.settle())


def test_of_two_collectors_on_one_database_one_has_a_duty_until_it_stops(collector, open_collector):
    first, second = collector.database, open_collector(collector.path).database
    assert [each.claim("alerts") for each in (first, second, first)] == [True, False, True]
    first.close()
    wait_until(lambda: second.claim("alerts"))
