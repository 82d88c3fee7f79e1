"""An application outlines new text roughly. That may cost a name, but never changes a verdict."""

from itertools import cycle

import msgspec
import pytest

from cachewhy.fingerprint.skeletons import Skeletons
from cachewhy.model.outline import Capture
from cachewhy_collector.recordings.analysis import analyze
from testbed.scenarios import CATALOGUE
from testbed.traffic import write_records

LONG_USER_TEXTS = [
    "clock_ahead_of_a_transcript",
    "clock_atop_a_document_that_one_shots_share",
    "clock_atop_the_first_user_message",
    "documents_are_drawn_from_a_library",
    "each_user_has_documents_in_a_new_order_each_time",
    "fresh_context_ahead_of_the_last_user_string",
    "input_ahead_of_a_rubric",
    "tasks_take_turns_with_instructions_between_long_inputs",
]


def verdicts(path):
    report = msgspec.to_builtins(analyze([path], Capture.TEXT))
    calls = [(call["cause"], call["lost_tokens"]) for call in report["calls"]]
    return calls, [(found["cause"], found["fix"]) for found in report["findings"]]


@pytest.mark.parametrize("processes", [1, 3])
@pytest.mark.parametrize("name", LONG_USER_TEXTS)
def test_rough_outlines_give_the_verdicts_of_fine_ones(name, processes, tmp_path, monkeypatch):
    path = write_records(tmp_path / "traffic.jsonl", CATALOGUE[name](0).records)
    exact, of, fleet, made = verdicts(path), Skeletons.of, {}, []
    turns = cycle(range(processes))

    def in_an_application(own, text, *, frugal):
        process = fleet.setdefault(next(turns), Skeletons(own._hasher, own._shown_characters))
        made.append(of(process, text, frugal=True))
        return made[-1]

    monkeypatch.setattr(Skeletons, "of", in_an_application)

    assert verdicts(path) == exact
    assert any(skeleton.rough for skeleton in made)
