import pytest
from typer.testing import CliRunner

from cachewhy_cli.commands import app
from cachewhy_collector.recordings import sender
from cachewhy_collector.store.advice import reviews
from cachewhy_collector.store.sums import series
from cachewhy_collector.store.sums.queries import Scope
from testbed.collector import Collector
from testbed.loopback import LoopbackServer
from tests.collector.ingest.emitters import emitted
from tests.collector.recordings.kinds import archive, lines, otlp_json
from tests.collector.recordings.recordings import RULES, drifting, healthy, parallel, record
from tests.collector.recordings.sessions import SECRET, Claude


class Relay(LoopbackServer):
    """Puts a collector on a port, and first answers with `statuses`."""

    def __init__(self, collector):
        super().__init__()
        self.collector, self.statuses = collector, []

    def serve(self, request):
        self.requests.append(request.headers)
        if self.statuses:
            return request.reply(self.statuses.pop(0))
        response = self.collector.post(request.body)
        return request.reply(response.status_code, response.content, response.headers)


@pytest.fixture
def collector(tmp_path):
    opened = Collector(tmp_path / "calls.db")
    yield opened
    opened.database.close()


@pytest.fixture
def relay(collector):
    with Relay(collector) as server:
        yield server


@pytest.fixture
def run(relay):
    def run(records, *options):
        arguments = ["import", "-", "--endpoint", relay.url, *options]
        return CliRunner().invoke(app, arguments, lines(records), catch_exceptions=False)

    return run


def sources(collector):
    return [(f.service, f.source, f.lost_tokens) for f in collector.settle().findings()]


def causes(collector):
    return [stored.verdict.cause for stored in collector.settle().calls("imported")]


def untimed(records):
    return [record | {"time": None} for record in records]


def test_a_recording_is_diagnosed_and_none_of_its_text_is_sent(run, relay, collector):
    result = run([archive(drifting())], "--service", "shop")
    assert (result.exit_code, result.stdout) == (0, f"Sent 3 calls to {relay.url}.\n")
    assert sources(collector) == [("shop", "system prompt, section 2", 5000)]
    assert not any(word in collector.on_disk() for word in (b"Roster", b"auditor", b"credential"))


def test_names_are_sent_if_asked_for_but_never_lines(run, collector):
    run(drifting(), "--names")
    assert sources(collector) == [("imported", "Roster", 5000)]
    assert b"auditor" not in collector.on_disk()


def test_by_default_not_even_the_names_of_tools_are_sent(run, collector):
    run([otlp_json(emitted.drifting(emitted.conventions))])
    assert sources(collector) == [("shop", "system prompt, section 2", 5120)]
    assert not any(word in collector.on_disk() for word in (b"look_up", b"Roster"))


@pytest.mark.parametrize("records", [healthy(), untimed(healthy())], ids=["timed", "untimed"])
def test_a_file_that_grew_and_is_imported_again_counts_each_record_once(run, collector, records):
    for count in (2, 3, 3):
        run(records[:count])
    assert causes(collector) == ["cold", "hit", "hit"]


def test_equal_records_in_one_file_are_separate_calls(run, collector):
    run(untimed(healthy()[:1]) * 2)
    assert len(causes(collector)) == 2


def test_spans_that_also_came_live_count_once(run, collector):
    spans = emitted.drifting(emitted.usage_only)
    emitted.send(collector, spans)
    run([otlp_json(spans)])
    assert len(collector.calls()) == 3


@pytest.mark.parametrize("time", [None, "2026-03-04T09:00:00Z"], ids=["no time", "equal times"])
def test_records_keep_their_order(run, collector, time):
    run([record(turn, RULES, 0) | {"time": time} for turn in range(6)])
    counts = [stored.call.usage.prompt_tokens for stored in collector.calls("imported")]
    assert counts == list(range(2000, 8000, 1000))


def test_records_without_a_time_get_no_verdict_that_needs_one(run, collector):
    run(untimed(parallel()))
    assert causes(collector) == ["cold", "provider"]


def test_what_a_span_left_out_survives_the_import(run, collector):
    run([otlp_json(emitted.drifting(emitted.usage_only))])
    assert "no prompt" in collector.settle().calls()[0].verdict.evidence


def test_a_skipped_record_is_reported(run):
    result = run([*healthy(), {}])
    assert (result.exit_code, "-, line 4:" in result.stderr) == (0, True)
    assert "skipped 1 record" in result.stdout


def test_a_rejected_call_exits_1_with_the_reason(run):
    result = run([*healthy(), healthy()[0] | {"time": "2001-01-01T00:00:00Z"}])
    assert (result.exit_code, "before 2020" in result.stderr) == (1, True)
    assert "Sent 3 calls" in result.stdout


def test_a_busy_collector_is_asked_again(run, relay, collector, monkeypatch):
    monkeypatch.setattr(sender, "PAUSES_SECONDS", (0, 0))
    relay.statuses = [503, 429]
    assert (run(healthy()).exit_code, len(causes(collector))) == (0, 3)


def test_a_refused_token_is_named(run, relay):
    relay.statuses = [401]
    result = run(healthy(), "--token", "dummy")
    assert relay.requests[0]["authorization"] == "Bearer dummy"
    assert (result.exit_code, "Check --token" in result.stderr) == (2, True)


def test_an_absent_collector_is_named(run, nowhere):
    result = run(healthy(), "--endpoint", nowhere)
    assert (result.exit_code, f"Cannot reach {nowhere}" in result.stderr) == (2, True)


def test_a_session_log_that_grew_counts_each_call_once_and_keeps_its_text(run, collector):
    log = Claude().call(0, 20_000).call(20_000, 1000)
    run(log.lines)
    run(log.call(5000, 17_000, wait=400).lines)
    assert sources(collector) == [("claude-code", "breaks in a session", 16_000)]
    assert len(collector.calls("claude-code")) == 3
    assert SECRET.encode() not in collector.on_disk()


def test_the_calls_of_a_session_log_continue_its_conversation(run, collector):
    run(Claude().call(0, 20_000).call(20_000, 1000).call(21_000, 1000).lines)
    with collector.settle().database.read() as connection:
        slices = series.slices(connection, Scope())
    assert sum(each.sums.calls for each in slices if each.continues) == 2


def test_a_finding_from_a_session_log_resolves_once_its_calls_are_clean(run, collector):
    log = Claude().call(0, 20_000).call(0, 21_000, model="claude-opus-5")
    for number in range(40):
        log.call(21_000 + 100 * number, 100, model="claude-opus-5")
    run(log.lines)
    found = collector.settle().findings()
    with collector.database.read() as connection:
        assert [s.state for s in reviews.standings_of(connection, found).values()] == ["resolved"]
