"""Several collectors on one PostgreSQL behave as one does on SQLite."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pytest
from fastapi.testclient import TestClient
from sqlalchemy import func, select

from cachewhy.model.outline import Outlines
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.jobs import lease
from cachewhy_collector.jobs.lease import Lease
from cachewhy_collector.store import services
from cachewhy_collector.store.database import Unavailable
from cachewhy_collector.store.records.pending import SHARDS
from cachewhy_collector.store.tables import CALL
from cachewhy_dashboard.app import create_app
from testbed.collector import results
from testbed.otlp_sink import wait_until
from tests.collector.alerts.support import Site, Webhook
from tests.collector.spans import drifting, fleet_spans, good_span, section, stored
from tests.support.databases import pooled


@pytest.fixture
def pair(postgres, open_collector):
    url = postgres.new_database()
    with ThreadPoolExecutor() as pool:  # At once, so that their migrations meet.
        return list(pool.map(open_collector, [url, url]))


def reconnect(collector):
    with suppress(Unavailable):
        collector.database.claim("anything")


def undisturbed(collector, spans):
    collector.send(spans)
    return results(collector.settle().database)


def test_collectors_share_a_service_until_one_is_gone(pair, monkeypatch):
    monkeypatch.setattr(lease, "_BEAT_SECONDS", 0)
    first, second = (Lease(collector.database) for collector in pair)
    *_, ours, theirs = [each.shards() for each in (first, second) * 3]
    assert (len(ours), sorted([*ours, *theirs])) == (SHARDS / 2, [*range(SHARDS)])
    monkeypatch.setattr(lease, "_SILENT_SECONDS", 0.1)
    wait_until(lambda: len(first.shards()) == SHARDS)


def test_pages_that_are_made_at_once_see_each_other(pair, sqlite_collector, monkeypatch):
    (first, second), take_turn = pair, services.take_turn
    spans = fleet_spans(rate=6, seconds=80)
    halves = [range(0, SHARDS, 2), range(1, SHARDS, 2)]

    def overtaken(connection, service):
        monkeypatch.undo()
        second.worker._batch(service, halves[1])
        return take_turn(connection, service)

    for start in range(0, len(spans), 80):
        first.send(spans[start : start + 80])
        monkeypatch.setattr(services, "take_turn", overtaken)
        first.worker._batch("fleet", halves[0])
        monkeypatch.undo()
    assert results(first.settle().database) == undisturbed(sqlite_collector, spans)


def test_a_collector_forgets_what_it_knew_once_another_has_diagnosed(
    pair, postgres, sqlite_collector
):
    (first, second), spans = pair, drifting(12)
    # The second collector gets calls from the past of the first.
    for collector, part in ((first, spans[:2] + spans[8:11]), (second, spans[2:8])):
        collector.send(part)
        collector.settle()
        postgres.disconnect_all()
    reconnect(first)
    late = drifting(13)[12]
    late.start_time_unix_nano += 120 * 10**9
    first.send([late])
    assert results(first.settle().database) == undisturbed(sqlite_collector, [*spans[:11], late])


def test_a_page_is_discarded_if_another_collector_wrote_while_it_was_made(
    pair, postgres, sqlite_collector, monkeypatch
):
    (first, second), spans = pair, drifting()

    def overtaken(connection, service):
        monkeypatch.undo()
        second.send(spans[:3])
        second.settle()
        return services.take_turn(connection, service)

    first.send(spans[3:])
    monkeypatch.setattr(services, "take_turn", overtaken)
    first.worker.step()
    assert results(first.database) == undisturbed(sqlite_collector, spans)


def test_a_read_sees_one_snapshot(collector):
    count = select(func.count()).select_from(CALL)
    with collector.database.read() as connection:
        before = connection.scalar(count)
        collector.send([good_span()])
        assert (before, connection.scalar(count), len(stored(collector))) == (0, 0, 1)


def test_exports_that_share_pieces_in_any_order_do_not_deadlock(pair):
    def export(seed):
        hashes = random.Random(seed).sample(range(100, 1000), 600)
        outlines = Outlines({}, {hash: section(hash) for hash in hashes})
        pair[seed % 2].send([good_span(outlines)])

    pair[0].send([good_span()])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(export, range(12)))
    assert len(stored(pair[0])) == 13


def test_an_alert_is_sent_by_one_collector(postgres):
    url = postgres.new_database()
    with Webhook() as webhook:
        first, second = (Site(url, alert_channels=webhook.channel) for _ in range(2))
        first.alerter.deliver = lambda: None
        assert first.regress()
        second.now = first.now
        second.wait()
        waited = len(webhook.requests)
        del first.alerter.deliver
        first.wait()
        for site in (first, second):
            site.database.close()
    assert (waited, len(webhook.requests)) == (0, 1)


def answers(collector, spans):
    """The JSON behind every kind of page. Sums of money may differ in their last digit."""
    collector.send(spans)
    app = create_app(collector.settle().database, Rules())
    app.state.alerter.evaluate()
    client, last = TestClient(app, base_url="http://127.0.0.1"), collector.calls()[-1]
    lists = ["overview", "findings", "plan", "sources", "conversations", "alerts"]
    paths = [*lists, f"findings/{collector.findings()[0].id}", f"calls/{last.call.id}"]
    asked = [(path, {}) for path in paths] + [("overview", {"model": "a\0"})]
    asked += [("conversation", {"service": "shop", "id": last.verdict.conversation})]
    asked += [("search", {"q": text}) for text in (last.call.trace_id, "a\0")]
    asked += [("findings", {"from": "0001-01-01", "to": "9999-12-31"})]
    period = {"from": "2026-09-21T00:00Z", "to": "2026-09-23T00:00Z"}
    texts = [client.get(f"/api/{p}", params=period | q).raise_for_status().text for p, q in asked]
    return [json.loads(text, parse_float=lambda n: round(float(n), 9)) for text in texts]


def test_every_page_says_the_same_on_both_databases(postgres, open_collector, sqlite_collector):
    spans = [*drifting(20), *drifting(service="Shop 10"), *drifting(service="shop 9")]
    expected = answers(sqlite_collector, spans)
    assert expected[0]["totals"]["calls"] == len(spans)
    assert answers(open_collector(postgres.new_database()), spans) == expected


def test_collectors_work_through_a_pooler_in_transaction_mode(
    postgres, open_collector, sqlite_collector
):
    spans = drifting(20)
    with pooled(postgres.new_database()) as url, ThreadPoolExecutor(4) as pool:
        first, second = pair = list(pool.map(open_collector, [url, url]))
        list(pool.map(lambda n: pair[n % 2].send([spans[n]]), range(len(spans))))
        assert answers(first, spans) == answers(sqlite_collector, spans)
        assert [each.database.claim("alerts") for each in pair * 8] == [True, False] * 8
        first.database.close()
        wait_until(lambda: second.database.claim("alerts"))
        # The pool's other users find the sessions as they were.
        with psycopg.connect(url, autocommit=True, prepare_threshold=None) as other:
            assert {other.execute("SHOW lock_timeout").fetchone() for _ in range(8)} == {("0",)}


def test_a_claim_holds_up_no_vacuum_and_outlasts_a_limit_on_idling(postgres, open_collector):
    url = postgres.new_database()
    open_collector(url)  # On a busy machine, the migrations might idle for longer than the limit.
    hasty = open_collector(f"{url}?options=-cidle_in_transaction_session_timeout%3D2000").database
    assert hasty.claim("alerts")
    with psycopg.connect(url, autocommit=True) as other:
        other.execute("SELECT pg_sleep(2.1)")
        holders = "pg_stat_activity JOIN pg_locks USING (pid) WHERE locktype = 'advisory'"
        held = other.execute(f"SELECT backend_xmin, backend_xid FROM {holders}").fetchall()
    assert held == [(None, None)]
