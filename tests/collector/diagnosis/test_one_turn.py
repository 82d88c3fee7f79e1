"""Text is called content for one turn only if it lasted one."""

import json

import pytest

from tests.collector.recordings.recordings import RULES, record


@pytest.mark.parametrize(("lasts", "fix"), [(1, "attach"), (3, "append")])
def test_text_that_is_replaced_whole(analyze, lasts, fix):
    notes = [f"{word} " * 60 for word in ("alpha", "bravo", "delta", "gamma", "kappa", "omega")]
    systems = [f"{RULES}\n## Notes\n{notes[turn // lasts]}" for turn in range(6)]
    reads = [1000 + 1000 * turn if turn % lasts else 0 for turn in range(6)]
    records = list(map(record, range(6), systems, reads))
    [finding] = json.loads(analyze(records, "--json").out)["findings"]
    assert finding["fix"] == fix
