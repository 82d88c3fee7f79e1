"""What is deleted, when, and what stays."""

import stat

import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from cachewhy.formats import openai_result
from cachewhy.model.call import Prompt
from cachewhy.model.outline import Outlines
from cachewhy_cli.commands import app
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.jobs import retention
from cachewhy_collector.jobs.retention import Retention
from cachewhy_collector.store.records.outlines import StoredOutlines
from cachewhy_dashboard.app import create_app
from testbed.collector import results
from tests.collector.spans import (
    DAY,
    STARTED,
    drifting,
    good_span,
    rejections,
    section,
    stored,
    tables_with,
)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(retention, "_BATCH_ROWS", 4)


def send(collector, day, spans):
    collector.now = STARTED + day * DAY + 1800
    collector.send(spans)
    return collector.settle()


def sweep(collector, day):
    Retention(collector.database, 30, 400).sweep(STARTED + day * DAY)
    return tables_with(collector, "shop")


def rollups(collector):
    found = results(collector.database)
    return found["traffic"], found["loss"]


def test_calls_go_first_and_then_everything(collector):
    before = rollups(send(collector, 0, drifting()))
    assert sweep(collector, 30)["call"] == 6
    assert sweep(collector, 32).keys() == {"service", "day", "traffic", "loss", "review", "agent"}
    assert (sweep(collector, 400)["day"], rollups(collector)) == (1, before)
    assert sweep(collector, 401) == {}


def test_a_conversation_keeps_the_sums_of_the_calls_that_are_left(collector):
    for day in (0, 10):
        send(collector, day, [good_span(started=STARTED + day * DAY, conversation="talk")])
    client = TestClient(create_app(collector.database, Rules()), base_url="http://127.0.0.1")
    counts = []
    for day in (30, 32, 42):
        sweep(collector, day)
        collector.settle()
        listed = client.get("/api/conversations?range=all").json()["conversations"]
        counts.append([each["totals"]["calls"] for each in listed])
    assert counts == [[2], [1], []]


def test_keys_go_after_three_days_and_a_call_that_needed_them_is_unknown(collector):
    *early, late = drifting()
    before = rollups(send(collector, 0, early))
    assert {"lookup_key", "filing"} <= sweep(collector, 2).keys()
    assert not {"lookup_key", "filing"} & sweep(collector, 3).keys()
    assert rollups(send(collector, 3, early[-1:])) == before
    sweep(collector, 6)
    assert send(collector, 6, [late]).calls()[-1].verdict.cause == "unknown"


def test_the_outlines_of_messages_go_with_the_keys_and_those_of_instructions_stay(collector):
    def span(kinds, hashes):
        outlines = Outlines()
        for hash in hashes:
            outlines.add(hash, (section(-hash),))
        return good_span(outlines, prompt=Prompt(hashes, kinds, [100] * len(kinds)))

    def outlined():
        with collector.database.read() as connection:
            return set(filter(StoredOutlines(connection, "shop").get, range(1, 5)))

    for kinds, hashes in (("SUAU", [1, 2, 3, 4]), ("SU", [2, 1])):
        send(collector, 0, [span(kinds, hashes)])
    before = collector.calls()
    sweep(collector, 3)
    assert outlined() == {1, 2, 3, 4}
    sweep(collector, 4)
    assert (outlined(), collector.calls()) == ({1, 2}, before)


def test_a_result_whose_call_never_comes_goes_with_the_keys(collector):
    send(collector, 0, [good_span(format=openai_result.NAME, response_id="resp_1")])
    assert (sweep(collector, 2), sweep(collector, 3)) == ({"result": 1}, {})


def test_old_calls_are_kept_as_long_as_new_ones(collector):
    send(collector, 0, drifting(started=STARTED - 500 * DAY))
    assert (sweep(collector, 30)["call"], "call" in sweep(collector, 31)) == (6, False)


def test_calls_that_still_await_their_diagnosis_stay(collector):
    collector.now = STARTED + 1800
    collector.send(drifting())
    assert sweep(collector, 500)["call"] == 6


def test_a_piece_that_is_still_in_use_stays(collector):
    send(collector, 0, drifting(20))
    kept = send(collector, 20, drifting(20, STARTED + 20 * DAY)).calls()[20:]
    pieces = sweep(collector, 25)["piece"]
    assert (sweep(collector, 40)["piece"], collector.calls()) == (pieces, kept)


def test_a_day_that_a_late_call_prolongs_keeps_its_pieces(collector):
    send(collector, 0, drifting(20))
    kept = send(collector, 25, [good_span()]).calls()
    sweep(collector, 40)
    assert collector.calls() == kept


def test_a_call_of_an_expired_day_is_rejected_and_changes_no_rollup(collector):
    before = rollups(send(collector, 0, spans := drifting()))
    sweep(collector, 31)
    assert "have expired" in rejections(collector, spans[0]).error_message
    assert rollups(collector.settle()) == before


def test_a_call_ahead_of_a_half_deleted_day_spares_its_rollups(collector, monkeypatch):
    traffic, _ = rollups(send(collector, 0, drifting()))
    purge = Retention._purge

    def killed(self, table, service, *conditions):
        if table.name == "call":
            purge(self, table, service, table.c.id == stored(collector)[0].id)
            raise KeyboardInterrupt

    monkeypatch.setattr(Retention, "_purge", killed)
    with pytest.raises(KeyboardInterrupt):
        sweep(collector, 31)
    send(collector, 31, [good_span(started=STARTED - 0.9 * DAY)])
    assert rollups(collector)[0][1:] == traffic


def test_pages_outlive_their_calls(sqlite_collector):
    sweep(send(sqlite_collector, 0, drifting()), 40)
    client = TestClient(create_app(sqlite_collector.database, Rules()), base_url="http://127.0.0.1")
    paths = ["/", "/findings", "/plan", "/sources", "/conversations"]
    paths.append(finding := f"/findings/{sqlite_collector.findings()[0].id}")
    pages = [client.get(path, params={"range": "all"}).raise_for_status().text for path in paths]
    assert finding in pages[0]


def command(collector, *arguments, **options):
    return CliRunner().invoke(app, [*arguments, "--database", str(collector.path)], **options)


def test_deleting_a_service_leaves_nothing_of_it_and_all_of_the_others(collector):
    send(collector, 0, [*drifting(), *drifting(service="other")])
    others = tables_with(collector, "other")
    assert command(collector, "delete-service", "shop", input="n\n").exit_code == 1
    assert command(collector, "delete-service", "shop", input="y\n").exit_code == 0
    assert (tables_with(collector, "shop"), tables_with(collector, "other")) == ({}, others)
    assert "no service named 'shop'" in command(collector, "delete-service", "shop").stderr


def test_a_deleted_service_that_comes_back_has_no_past(collector):
    send(collector, 0, drifting())
    command(collector, "delete-service", "shop", "--yes")
    [call] = send(collector, 0, drifting(started=STARTED + 600)[-1:]).calls()
    assert call.verdict.earlier_call is None


def test_a_backup_holds_what_was_committed_while_the_collector_writes(
    sqlite_collector, open_collector, tmp_path
):
    before = results(send(sqlite_collector, 0, drifting()).database)
    with sqlite_collector.database.write() as connection:
        retention.erase(connection, "shop")
        assert command(sqlite_collector, "backup", str(copy := tmp_path / "copy.db")).exit_code == 0
    assert stat.S_IMODE(copy.stat().st_mode) == 0o600
    assert results(open_collector(copy).database) == before


def test_a_backup_overwrites_nothing(sqlite_collector):
    assert "exists" in command(sqlite_collector, "backup", str(sqlite_collector.path)).stderr
