import ast
from functools import lru_cache

import msgspec
import pytest

from cachewhy.model.outline import Capture
from cachewhy_collector.recordings.analysis import analyze
from testbed.scenarios import CATALOGUE, faults
from testbed.traffic import write_records
from tests.support.sweeps import sweep


@lru_cache(maxsize=1)
def play(name, seed):
    return CATALOGUE[name](seed)


@pytest.mark.parametrize("capture", [Capture.TEXT, Capture.HASHES])
@pytest.mark.parametrize("seed", sweep(range(3), 1))
@pytest.mark.parametrize("name", CATALOGUE)
def test_scenario_is_diagnosed_as_labelled(name, seed, capture, tmp_path):
    scene = play(name, seed)
    path = write_records(tmp_path / "traffic.jsonl", scene.records)

    report = msgspec.to_builtins(analyze([path], capture))

    assert faults(scene.labels, report, named=capture is Capture.TEXT) == [], scene.about
    for finding in report["findings"]:
        ast.parse(finding["advice"]["snippet"] or "")
