"""One call beside the call that it should have reused."""

from fastapi import HTTPException
from msgspec import Struct

from cachewhy_collector import prices
from cachewhy_collector.diagnosis.causes import excuses
from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.sums import Sums, by_cause
from cachewhy_collector.diagnosis.verdict import Relation
from cachewhy_collector.store.advice import agents
from cachewhy_collector.store.records import lookups
from cachewhy_collector.store.records.calls import Diagnosed
from cachewhy_collector.store.records.outlines import StoredOutlines
from cachewhy_dashboard.views.comparison import Pair, comparison
from cachewhy_dashboard.views.conversation import ids_around
from cachewhy_dashboard.views.prompt import Reading
from cachewhy_dashboard.views.selection import SIMULATED, CacheRules, Snapshot
from cachewhy_dashboard.views.summary import CallSummary, ChangeSummary, finding_of
from cachewhy_dashboard.views.totals import Totals


class CallDetail(Struct, kw_only=True):
    call: CallSummary
    totals: Totals
    # Why the excused tokens are no loss.
    excuse: str | None
    # What the provider itself said about the miss.
    provider_diagnosis: str | None
    # The finding that a loss other than drift belongs to.
    finding: str | None
    changes: list[ChangeSummary]
    earlier: CallSummary | None
    relation: Relation | None
    idle_seconds: float | None
    # Its place among the `calls` of its conversation, from 1, and the ids of its neighbours.
    number: int | None
    calls: int
    previous_call: str | None
    next_call: str | None
    comparison: list[Pair]
    # The provider holds the history, so the request has only what is new.
    history_is_held: bool
    facts: dict[str, str]
    tags: dict[str, str]
    simulated: bool


def call(connection: Snapshot, rules: CacheRules, id: str) -> CallDetail:
    """A call beside its parent, aligned part by part"""
    if (stored := lookups.call(connection, id)) is None:
        raise HTTPException(404, "No stored call has this id.")
    this, verdict, service = _entry(stored, rules), stored.verdict, stored.call.service
    earlier_id = verdict.earlier_call if verdict else None
    earlier = lookups.call(connection, earlier_id) if earlier_id else None
    before = _entry(earlier, rules) if earlier and earlier.verdict else None
    outlines = StoredOutlines(connection, service)
    outlines.fetch({h for entry in (this, before) if entry for h in entry.hashes[: entry.head]})
    ids = ids_around(connection, stored)
    agent = agents.names(connection, [service]).get((service, verdict.agent)) if verdict else None
    return CallDetail(
        call=CallSummary.of(stored),
        totals=_totals(stored, rules),
        excuse=excuses.sentence(verdict) if verdict else None,
        provider_diagnosis=stored.call.provider_diagnosis,
        finding=finding_of(stored, verdict.blame) if verdict else None,
        changes=[ChangeSummary.of(c, finding_of(stored, c)) for c in verdict.changes]
        if verdict
        else [],
        earlier=CallSummary.of(earlier) if earlier else None,
        relation=verdict.relation if verdict else None,
        idle_seconds=verdict.idle_seconds if verdict else None,
        number=ids.index(id) + 1 if ids else None,
        calls=len(ids),
        previous_call=max((other for other in ids if other < id), default=None),
        next_call=next((other for other in ids if other > id), None),
        comparison=comparison(before, this, Reading.of(this, verdict), outlines),
        history_is_held=this.history_is_held,
        facts=_facts(this, agent),
        tags=stored.call.tags,
        simulated=stored.call.environment == SIMULATED,
    )


def _entry(stored: Diagnosed, rules: Rules) -> Entry:
    entry = Entry(stored.call, rules.of(stored.call))
    if stored.verdict:
        entry.verdict = stored.verdict
    return entry


def _totals(stored: Diagnosed, rules: Rules) -> Totals:
    call, verdict = stored.call, stored.verdict
    if verdict is None:
        return Totals.of(Sums(calls=1))
    return Totals.of(Sums.of(by_cause(call, verdict, prices.rates(call, rules.of(call))).values()))


def _facts(entry: Entry, agent: str | None) -> dict[str, str]:
    call = entry.call
    facts = {
        "Agent": agent,
        "Model": call.served_model,
        "Host": call.host,
        "Format": call.format + (", streamed" if call.streamed else ""),
        "Environment": call.environment,
        "Release": call.release,
        "Duration": call.duration_seconds and f"{call.duration_seconds:.2f} s",
        "Error": call.error,
        "Trace id": call.trace_id,
        "Response id": call.response_id,
        "Call id": call.id,
    }
    return {name: value for name, value in facts.items() if value}
