"""A call says why its excused tokens are no loss, and what may lie behind an unexplained miss."""

import json

import httpx2
import pytest

from cachewhy_collector.recordings.analysis import analyze
from testbed.scenarios import CATALOGUE
from testbed.traffic import write_records


@pytest.mark.parametrize(
    ("scenario", "words"),
    [
        ("compaction_keeps_the_latest_turns", "history was replaced"),
        ("marked_but_under_the_minimum", "under the model's minimum"),
        ("one_shots_over_chunks_that_overlap", "No marker of the earlier call covered them"),
        ("cache_key_per_conversation", "first call with this release, host or cache key"),
        ("examples_are_drawn_from_a_pool", "may be chance"),
        ("forks", "This cache reads whole blocks of 128 tokens."),
        ("rounding_under_a_telling_name", "this server may cache whole blocks of 528 tokens"),
        ("server_tools_inflate_the_counts_a_little", "only rough counts"),
    ],
)
def test_the_largest_excuse_is_named(scenario, words, tmp_path):
    calls = analyze([write_records(tmp_path / "t.jsonl", CATALOGUE[scenario](0).records)]).calls
    assert words in max(calls, key=lambda call: call.excused_tokens or 0).excuse
    assert all(bool(call.excuse) == bool(call.excused_tokens) for call in calls)


def test_an_entry_that_drift_pushed_out_of_the_only_slot_points_at_the_drift(engine, analyze):
    rules, records = "Follow the house rules.\n" * 40, []
    for customer in ("Where is my parcel?", "Do you sell pumps?"):
        history = [{"role": "user", "content": customer}]
        for done in range(3):
            system = {"role": "system", "content": f"{rules}## Progress\nDone: {done}\n{3 * rules}"}
            request = {"model": "tiny", "messages": [system, *history]}
            response = httpx2.post(url := f"{engine}/v1/chat/completions", json=request, timeout=60)
            bodies = {"request_body": json.dumps(request), "response_body": response.text}
            records.append({"url": url, "status": 200, **bodies})
            history += [
                {"role": "assistant", "content": "ok"},
                {
                    "role": "user",
                    "content": f"{customer} Please look again, for the {done}th time.",
                },
            ]
    calls = json.loads(analyze(records, "--json").out)["calls"]
    assert [call["cause"] for call in calls[1:]] == ["drift", "drift", "provider", "drift", "drift"]
    assert calls[3]["evidence"].endswith("Fix the drift first.")


@pytest.mark.parametrize(("read", "excused"), [(162, 0), (160, 2001 % 32)])
def test_one_read_suggests_a_block_only_of_a_size_that_servers_use(analyze, read, excused):
    records = []
    for turn, (prompt, cached) in enumerate([(2001, 0), (2101, read)]):
        system = f"{'Be kind. ' * 18}\n\nTime: 12:00:0{turn}\n\n{'Answer briefly. ' * 110}"
        turns = [("system", system), ("user", "Hello"), ("assistant", "Hi"), ("user", "Well?")]
        messages = [{"role": role, "content": text} for role, text in turns[: 2 + 2 * turn]]
        usage = {"prompt_tokens": prompt, "prompt_tokens_details": {"cached_tokens": cached}}
        bodies = {"request": {"model": "tiny", "messages": messages}, "response": {"usage": usage}}
        records.append({"url": "http://llm.internal/v1/chat/completions", **bodies})
    call = json.loads(analyze(records, "--json").out)["calls"][1]
    assert (call["cause"], call["excused_tokens"]) == ("drift", excused)
