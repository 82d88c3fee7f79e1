"""Every version reads the databases and the spans of those before it."""

import gzip
import json
import sqlite3
from collections import Counter
from contextlib import closing

import pytest
from alembic import command
from fastapi.testclient import TestClient
from msgspec import msgpack
from msgspec.structs import replace
from sqlalchemy import MetaData, NullPool, create_engine, make_url, select

from cachewhy.model.outline import Outlines
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.store.database import is_url, migrations
from cachewhy_collector.store.engines.bulk import insert_new
from cachewhy_collector.store.ids import first_id, minute_of
from cachewhy_collector.store.records import calls
from cachewhy_dashboard.app import create_app
from testbed.collector import results
from tests.collector.spans import DAY, STARTED, drifting
from tests.collector.store.make_release import RELEASES, summary

every_release = pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda r: r.name)
# It knew nothing of agents, spend or a conversation's sums.
first_release = pytest.mark.parametrize("release", [RELEASES / "0.1.0"], ids=lambda r: r.name)


@every_release
def test_its_spans_are_understood(release, collector):
    response = collector.post((release / "spans.pb.gz").read_bytes(), content_encoding="gzip")
    assert (response.status_code, response.content) == (200, b"")
    assert summary(collector.settle()) == json.loads((release / "summary.json").read_text())


@pytest.fixture
def released(release, tmp_path):
    path = tmp_path / "released.db"
    path.write_bytes(gzip.decompress((release / "database.sqlite.gz").read_bytes()))
    return path


def as_released(path, location):
    """Puts the database at a SQLite or PostgreSQL location, without upgrading it."""
    if not is_url(str(location)):
        return path
    source = create_engine(f"sqlite:///{path}", poolclass=NullPool)
    url = make_url(location).set(drivername="postgresql+psycopg")
    with source.connect() as old, create_engine(url, poolclass=NullPool).begin() as new:
        (schema := MetaData()).reflect(old)
        version = schema.tables["alembic_version"]
        command.upgrade(migrations(new), old.scalar(select(version)))
        for table in set(schema.tables.values()) - {version}:
            insert_new(new, table, [dict(row) for row in old.execute(select(table)).mappings()])
    return location


@every_release
def test_its_database_is_upgraded_and_shown(release, released, open_collector, new_location):
    collector = open_collector(as_released(released, new_location()))
    assert summary(collector) == json.loads((release / "summary.json").read_text())

    client = TestClient(create_app(collector.database, Rules()), base_url="http://127.0.0.1")
    finding, call = collector.findings()[0].id, collector.calls()[-1].call.id
    for page in ("/", "/plan", "/sources", "/alerts", f"/findings/{finding}", f"/calls/{call}"):
        client.get(page, params={"range": "all"}).raise_for_status()
    assert client.get("/api/alerts?range=all").json()["alerts"]


@first_release
def test_its_conversations_are_summed(released, open_collector, new_location):
    collector = open_collector(as_released(released, new_location()))
    client = TestClient(create_app(collector.database, Rules()), base_url="http://127.0.0.1")
    path = "/api/conversations?range=all&service=shop"
    assert client.get(path).json()["incomplete"]

    verdicts = [stored.verdict for stored in collector.settle().calls()]
    lost = Counter()
    for verdict in verdicts:
        lost[verdict.conversation] += verdict.lost_tokens
    view = client.get(path).json()
    assert (view["incomplete"], view["count"]) == (False, len(lost))
    assert {c["id"]: c["totals"]["lost_tokens"] for c in view["conversations"]} == dict(lost)


@first_release
def test_its_finding_goes_on_with_its_link_and_its_class(released, open_collector, new_location):
    collector = open_collector(as_released(released, new_location())).settle()
    [old] = [finding for finding in collector.findings() if finding.service == "shop"]
    collector.send(drifting(started=STARTED + 3 * DAY))
    [new] = [finding for finding in collector.settle().findings() if finding.service == "shop"]

    assert (old.agent, bool(new.agent)) == ("", True)
    assert (new.calls, new.fix_class, new.declared) == (old.calls + 5, "A", True)
    client = TestClient(create_app(collector.database, Rules()), base_url="http://127.0.0.1")
    assert client.get(f"/api/findings/{old.id}").json()["finding"]["id"] == new.id


@first_release
def test_its_spend_is_unknown_and_not_zero(released, open_collector, new_location):
    collector = open_collector(as_released(released, new_location()))
    client = TestClient(create_app(collector.database, Rules()), base_url="http://127.0.0.1")
    assert client.get("/api/overview?range=all").json()["totals"]["spend"] is None


@first_release
def test_what_was_not_measured_is_neither_new_nor_excused(released, open_collector, new_location):
    collector = open_collector(as_released(released, new_location()))
    client = TestClient(create_app(collector.database, Rules()), base_url="http://127.0.0.1")
    for path in ("overview?range=all", f"calls/{collector.calls()[-1].call.id}"):
        totals = client.get(f"/api/{path}").json()["totals"]
        rest = totals["prompt_tokens"] - totals["read_tokens"] - totals["lost_tokens"]
        assert rest > 0
        assert [totals[f"{part}_tokens"] for part in ("new", "excused", "unjudged")] == [0, 0, rest]


@first_release
def test_a_call_that_was_set_aside_stays_so(released, open_collector, new_location):
    sentence = "cachewhy failed on this call and set it aside. The collector's log has the error."
    verdict = ["unreported", sentence, "talk", 0, False, None, None, None, [], None, [0, 0]]
    with closing(sqlite3.connect(released)) as old, old:
        [id] = old.execute("SELECT max(call_id) FROM verdict WHERE service = 'shop'").fetchone()
        old.execute("UPDATE verdict SET body = ? WHERE call_id = ?", (msgpack.encode(verdict), id))
        old.execute("INSERT INTO aside VALUES ('shop', ?, ?)", (minute_of(id), id))
    collector = open_collector(as_released(released, new_location()))
    assert [stored.call.id for stored in collector.calls() if stored.verdict.set_aside] == [id]


@every_release
def test_its_latest_calls_get_keys_and_keep_their_verdicts(released, open_collector, new_location):
    collector = open_collector(as_released(released, new_location()))
    before, last = results(collector.database), collector.calls()[-1].call
    assert results(collector.settle().database) | {"conversation": before["conversation"]} == before

    with collector.database.write() as connection:
        again = replace(last, id=first_id(int(last.started) + 5), started=int(last.started) + 5)
        calls.save(connection, [(again, Outlines())])
    assert collector.settle().calls()[-1].verdict.earlier_call == last.id
