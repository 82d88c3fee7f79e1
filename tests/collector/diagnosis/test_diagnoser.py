"""What the diagnoser remembers and forgets, and what only the SDK's calls can show."""

import pytest
from msgspec.structs import replace

from cachewhy.model.call import Call, Prompt, Usage
from cachewhy_collector.diagnosis.diagnoser import Diagnoser
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.sequencer import Sequencer

START = 1.8e9


def turn(conversation, number, started):
    """A healthy call of one of many conversations under one system prompt."""
    kinds = "SU" + "AU" * number
    hashes = [1, *range(1000 * (conversation + 1), 1000 * (conversation + 1) + len(kinds) - 1)]
    return Call(
        id=f"{conversation}.{number}",
        started=START + started,
        prompt=Prompt(hashes, kinds, [8000] * len(kinds)),
        usage=Usage(2000 * len(kinds), 2000 * max(len(kinds) - 2, 1)),
    )


def verdict_of_last(*calls):
    diagnoser = Diagnoser({}, Rules())
    return [diagnoser.diagnose(call) for call in calls][-1]


def parent_found(*calls):
    return verdict_of_last(*calls).relation == "parent"


def missed(call):
    return replace(call, model="gpt-4.1", usage=Usage(call.usage.prompt_tokens, 0))


def test_a_parent_is_found_behind_more_calls_than_any_key_has_room_for():
    openings = [turn(conversation, 0, conversation / 20) for conversation in range(2000)]

    assert verdict_of_last(*openings, turn(700, 1, 200)).earlier_call == "700.0"


@pytest.mark.parametrize(("slow", "parents"), [(5, ["0.0", "0.1"]), (70, [None, "0.1"])])
def test_a_slow_clock_hides_no_parent_for_a_minute(slow, parents):
    calls = [turn(0, 0, 0), turn(0, 1, 1 - slow), turn(0, 2, 2 - slow)]
    sequencer = Sequencer({}, Rules())
    judged = [x for call in sorted(calls, key=lambda c: c.started) for x in sequencer.take(call)]
    verdicts = {call.id: verdict for call, verdict in (*judged, *sequencer.finish())}

    assert [verdicts[id].earlier_call for id in ("0.1", "0.2")] == parents


@pytest.mark.parametrize(("calls", "cause"), [(100, "hit"), (300, "unknown")])
def test_a_call_whose_conversation_is_too_crowded_to_search_is_no_hit(calls, cause):
    crowd = [turn(n, 0, n / 100) for n in range(calls)]
    named = [replace(call, conversation="all") for call in (*crowd, turn(999, 3, 5))]

    assert verdict_of_last(*named).cause == cause


@pytest.mark.parametrize(("hours", "found"), [(23, True), (25, False)])
def test_calls_are_compared_for_a_day(hours, found):
    assert parent_found(turn(0, 0, 0), turn(0, 1, hours * 3600)) == found


@pytest.mark.parametrize("field", ["environment", "key_id"])
def test_calls_are_compared_only_within_an_environment_and_a_hash_key(field):
    assert not parent_found(turn(0, 0, 0), replace(turn(0, 1, 1), **{field: "other"}))


@pytest.mark.parametrize(("seconds_later", "cause"), [(1, "concurrent"), (5, "provider")])
def test_an_entry_can_be_read_from_the_first_byte_of_the_answer(seconds_later, cause):
    streamed = replace(missed(turn(0, 0, 0)), first_byte_seconds=2, duration_seconds=30)

    assert verdict_of_last(streamed, missed(turn(0, 0, seconds_later))).cause == cause


def test_a_call_whose_predecessor_may_be_under_another_hash_key_is_no_hit():
    first, second, third = (turn(0, number, number) for number in range(3))

    verdict = verdict_of_last(first, replace(second, key_id="other"), third)

    assert (verdict.cause, verdict.blame.source) == ("unknown", "several hash keys")
    assert verdict_of_last(replace(turn(1, 0, 0), key_id="other"), second, third).cause == "hit"


def test_a_loss_without_its_outline_is_charged_to_no_source():
    first, second = missed(turn(0, 1, 0)), missed(turn(0, 2, 1))
    edited = replace(second.prompt, hashes=[2, *second.prompt.hashes[1:]])

    verdict = verdict_of_last(first, replace(second, prompt=edited))

    assert (verdict.cause, list(verdict.blames())) == ("drift", [])
    assert "not yet attributed" in verdict.evidence


@pytest.mark.parametrize(("model", "cause"), [("gpt-4.1", "provider"), ("gpt-4.1-mini", "cold")])
def test_an_unrelated_call_warms_the_head_only_for_its_own_model(model, cause):
    first, second = missed(turn(0, 0, 0)), missed(turn(1, 0, 10))

    assert verdict_of_last(first, replace(second, model=model)).cause == cause
