import json
from copy import deepcopy

import pytest

from tests.collector.recordings.kinds import lines
from tests.collector.recordings.sessions import SECRET, Claude, Codex


@pytest.fixture
def report(analyze):
    return lambda *given: json.loads(analyze(*given, "--json").out)


def losses(report):
    return [(call["cause"], call["lost_tokens"]) for call in report["calls"]]


def warm(**options):
    return Claude().call(0, 20_000, **options).call(20_000, 1000, **options)


def test_a_reply_counts_once_with_its_final_counts(report):
    found = report(warm().lines)
    counts = ("prompt_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
    assert [[call[name] for name in counts] for call in found["calls"]] == [
        [20_003, 0, 20_000, 40],
        [21_003, 20_000, 1000, 40],
    ]
    assert (losses(found), found["findings"], found["skipped"]) == (
        [("cold", 0), ("hit", 0)],
        [],
        [],
    )


@pytest.mark.parametrize(
    ("log", "cause", "source"),
    [
        (warm().call(5000, 17_000, wait=310), "expired", "breaks in a session"),
        (warm().call(5000, 17_000, wait=90_000), "expired", "breaks in a session"),
        (warm(ttl="1h").call(5000, 17_000, wait=3000), "provider", "unexplained in the log"),
        (warm().call(5000, 17_000, model="claude-opus-4-6"), "parameter", "session's model"),
        (warm().call(5000, 17_000, reason="tools_changed"), "drift", "session's tools"),
        (warm().call(5000, 17_000, reason="unavailable"), "provider", "unexplained in the log"),
        (
            Claude(agentId="a1").call(0, 21_000).call(5000, 17_000, wait=310),
            "expired",
            "waits of subagents",
        ),
    ],
)
def test_a_drop_in_reads_has_its_cause_and_its_price(report, log, cause, source):
    found = report(log.lines)
    [finding] = found["findings"]
    assert losses(found)[-1] == (cause, 16_000)
    assert (finding["source"], finding["fix"]) == (source, "none")
    assert finding["cost"] == pytest.approx(16_000 * (5.75e-6 if "model" in source else 3.45e-6))
    assert "Nothing" not in finding["advice"]["title"]


def test_a_pause_or_a_reason_that_cost_nothing_is_no_loss(report):
    log = warm().call(21_000, 500, wait=9000, reason="previous_message_not_found")
    assert losses(report(log.lines))[-1] == ("hit", 0)


def test_a_compaction_is_no_loss_and_excuses_only_the_next_call(report):
    log = warm().compact().call(5000, 4000).call(5000, 5000)
    assert losses(report(log.lines))[2:] == [("compaction", 0), ("provider", 4000)]


def test_a_rewind_is_held_against_the_call_that_it_continues(report):
    log = Claude().call(0, 20_000)
    fork = log.parent
    log.call(20_000, 9000).parent = fork
    assert losses(report(log.call(20_000, 300).lines))[-1] == ("hit", 0)


def test_subagents_within_one_file_are_conversations_of_their_own(report):
    main, first, second = warm(), *(Claude(isSidechain=True) for _ in range(2))
    first.call(0, 9000).call(9000, 100)
    second.call(0, 3000).call(3000, 100)
    mixed = [line for pair in zip(first.lines, second.lines, strict=True) for line in pair]
    found = report([*main.lines, *mixed, *main.call(21_000, 10).lines[-3:]])
    assert (len(found["calls"]), found["findings"]) == (7, [])


def test_a_projects_folder_gives_each_call_once_and_no_complaint(report, tmp_path):
    log = warm()
    resumed = deepcopy(log.lines)
    for line in resumed:
        line.get("message", {}).get("usage", {}).update(output_tokens=0)
    error = {"id": "x", "model": "<synthetic>", "usage": {"input_tokens": 0}}
    files = {
        "a/0-resumed.jsonl": resumed,
        "a/session.jsonl": [*log.line("assistant", message=error).lines, {"type": "new-kind"}],
        "a/empty.jsonl": [{"type": "summary", "summary": SECRET, "leafUuid": "u"}],
        "a/sessions-index.json": [{"version": 1}],
        "a/session/tool-results/big.json": [{"rows": []}],
        "a/session/subagents/agent-1.meta.json": [{"agentType": "Explore"}],
        "a/session/subagents/agent-1.jsonl": Claude(agentId="1").call(0, 5000).lines,
    }
    for name, content in files.items():
        (path := tmp_path / "projects" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(lines(content))
    found = report("projects")
    assert [call["output_tokens"] for call in found["calls"]] == [40] * 3
    assert found["skipped"] == []
    assert SECRET not in json.dumps(found)


def test_text_that_was_cut_within_a_character_loses_no_call(report):
    log = warm().lines
    for line in log[1:3]:
        line["message"]["content"][0]["text"] = "whole \U0001f600, cut \ud83d"
    found = report(log)
    assert (len(found["calls"]), found["skipped"]) == (2, [])


def test_a_broken_line_is_listed_and_the_rest_is_read(report, tmp_path):
    log = warm().lines
    log[3]["timestamp"] = "yesterday"
    (tmp_path / "log.jsonl").write_text(lines(log) + '{"type": "assis')
    found = report("log.jsonl")
    assert (len(found["calls"]), [s["line"] for s in found["skipped"]]) == (2, [4, 7])


@pytest.mark.parametrize("records", [True, False], ids=["records", "running counts"])
def test_codex_gives_each_call_once_with_its_cause(report, records):
    log = Codex(records=records).call(0, 12_800).call(12_672, 25_600).call(0, 38_400, wait=2000)
    log.call(0, 39_680, effort="low").call(0, 40_960, model="gpt-5-mini", effort="low")
    log.line("compacted").call(0, 6400, model="gpt-5-mini", effort="low")
    log.call(0, 7000, model="gpt-5-mini", effort="low")
    assert losses(report(log.lines)) == [
        ("cold", 0),
        ("hit", 0),
        ("expired", 25_600),
        ("parameter", 38_400),
        ("parameter", 39_680),
        ("compaction", 0),
        ("provider", 6400),
    ]


@pytest.mark.parametrize("records", [True, False], ids=["records", "running counts"])
def test_a_fork_of_a_codex_thread_adds_only_its_own_calls(report, tmp_path, records):
    parent = Codex("parent", records).call(0, 12_800)
    fork = Codex("fork", records, forked_from_id="parent")
    fork.lines += parent.lines
    fork.total, fork.time = parent.total, parent.time
    other = Codex("other", records).call(0, 12_800)
    for log in (parent, fork.call(12_800, 14_000), other):
        (tmp_path / f"rollout-{log.id}.jsonl").write_text(lines(log.lines))
    assert sorted(losses(report("."))) == [("cold", 0), ("cold", 0), ("hit", 0)]


def test_subagents_and_compactions_have_a_price(report):
    found = report(
        [*warm().compact().call(0, 4000).lines, *Claude(agentId="a").call(0, 8000).lines]
    )
    spend = {share["name"]: share["totals"]["spend"] for share in found["tags"]}
    assert spend["start=compaction"] == pytest.approx(4000 * 3.75e-6, rel=0.01)
    assert spend["start=subagent"] == spend["thread=subagent"] == pytest.approx(0.03, rel=0.01)


def test_the_report_says_what_a_log_cannot_show_and_rules_out_no_drift(analyze):
    assert analyze(warm().lines, "--fail-on", "drift").status == 0
    result = analyze(warm().call(0, 22_000).lines, "--fail-on", "drift")
    assert "They cannot show which text changed" in result.flowed
    assert (result.status, "“drift” cannot be ruled out" in result.err) == (1, True)
