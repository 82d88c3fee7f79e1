"""The simulated fleet is what it claims to be."""

from cachewhy.model.outline import Outlines
from cachewhy_collector.diagnosis.diagnoser import Diagnoser
from cachewhy_collector.diagnosis.matching import index
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.verdict import Cause, Relation
from testbed import fleet
from testbed.collector import Collector


def diagnosed(arrivals):
    outlines = Outlines()
    for arrival in arrivals:
        outlines.segments |= arrival.outlines.segments
        outlines.sections |= arrival.outlines.sections
    diagnoser = Diagnoser(outlines, Rules())
    for arrival in sorted(arrivals, key=lambda arrival: arrival.call.id):
        yield arrival, diagnoser.diagnose(arrival.call)


def test_the_diagnosis_finds_the_true_causes_and_parents():
    arrivals = list(fleet.traffic(rate=3, seconds=600, hosts=1))
    for arrival, verdict in diagnosed(arrivals):
        parent = verdict.earlier_call if verdict.relation is Relation.PARENT else None
        assert (verdict.cause, parent) == (arrival.cause, arrival.parent)
    assert {a.cause for a in arrivals} == {Cause.HIT, Cause.DRIFT, Cause.EXPIRED}


def test_a_call_whose_parent_there_was_no_room_for_is_unknown(monkeypatch):
    monkeypatch.setattr(index, "MOST_HELD", 40)
    judged = diagnosed(list(fleet.traffic(rate=3, seconds=100, hosts=1)))
    found = {(v.earlier_call == a.parent, v.cause) for a, v in judged if a.parent}
    assert {cause for has_parent, cause in found if not has_parent} == {Cause.UNKNOWN}
    assert (True, Cause.HIT) in found


def test_its_exports_hold_its_calls(tmp_path):
    arrivals = list(fleet.traffic(rate=20, seconds=10))
    assert [a.time for a in arrivals] == sorted(a.time for a in arrivals)
    collector = Collector(tmp_path / "calls.db")
    for export in fleet.exports(arrivals, seconds=60):
        assert collector.post(export.body).content == b""
    stored = {s.call.id: (s.call.prompt.kinds, s.call.usage) for s in collector.calls("fleet")}
    assert stored == {a.call.id: (a.call.prompt.kinds, a.call.usage) for a in arrivals}
