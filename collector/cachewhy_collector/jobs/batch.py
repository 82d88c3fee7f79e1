"""Diagnoses some waiting calls on a snapshot, and saves all that follows in one transaction.

Each lookup is stored as a want, with the stretch of time that its answer came from. When a posting
in that stretch comes, goes or changes, the call is marked again. So a late span redoes its child,
and goes on only while verdicts change. A call's filing says what it added to keys and sums, so
that its new verdict can take the old one's place.

Several collectors diagnose at once, and save one at a time. A batch that another has overtaken
repeats its lookups before it is saved.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from time import monotonic

from sqlalchemy import Connection

from cachewhy.model.call import Call
from cachewhy_collector.diagnosis.agents import Sketch, sketch
from cachewhy_collector.diagnosis.diagnoser import Diagnoser
from cachewhy_collector.diagnosis.entry import Entry, Key
from cachewhy_collector.diagnosis.matching import keys, matcher
from cachewhy_collector.diagnosis.matching.postings import SECOND
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.verdict import Verdict
from cachewhy_collector.jobs import diagnosis_errors
from cachewhy_collector.store import days
from cachewhy_collector.store.advice import agents
from cachewhy_collector.store.days import day_of
from cachewhy_collector.store.engines.bulk import insert_new
from cachewhy_collector.store.ids import conversation_digest, minute_of, second_of
from cachewhy_collector.store.matching import filings
from cachewhy_collector.store.matching.filings import Filing
from cachewhy_collector.store.matching.index import Entries, StoredIndex, likely_outlined
from cachewhy_collector.store.matching.keys import Keys
from cachewhy_collector.store.records import calls, pending
from cachewhy_collector.store.records.calls import Diagnosed
from cachewhy_collector.store.records.outlines import StoredOutlines
from cachewhy_collector.store.records.pending import PendingCall, Urgency
from cachewhy_collector.store.sums import conversations
from cachewhy_collector.store.sums.rollups import Rollup
from cachewhy_collector.store.tables import AWAITED

# Calls that are this near each other share their queries.
_STRETCH_CALLS, _STRETCH_SECONDS = 200, 240
# A batch ends early at either of these.
_LONGEST_SECONDS, _MOST_POSTINGS = 1.0, 100_000


class Batch:
    def __init__(
        self, connection: Connection, outlines: StoredOutlines, rules: Rules, remembered: Entries
    ) -> None:
        outlines.read_from(connection)
        self._connection, self._outlines, self._rules = connection, outlines, rules
        self._service = outlines.service
        self._index = StoredIndex(connection, outlines, rules, remembered)
        self._diagnoser = Diagnoser(outlines, rules, self._index)
        self._rollup = Rollup(self._service, rules)
        self._conversations = conversations.Changes(self._service)
        self._ids: list[str] = []
        self._removed: list[str] = []
        self._were: dict[str, Filing] = {}
        self._filed: dict[str, Filing] = {}
        self._verdicts: list[tuple[Call, Verdict]] = []
        self._awaited = defaultdict[str, set[int]](set)
        self._agents: dict[str, tuple[int, Sketch]] = {}
        self.done: list[PendingCall] = []

    def diagnose(self, marks: Sequence[PendingCall]) -> None:
        """As many of them as fit, in the order they started."""
        began, by_id = monotonic(), defaultdict(list)
        for mark in sorted(marks):
            by_id[mark.call_id].append(mark)
        outdated = {mark.call_id for mark in marks if mark.reason == Urgency.OUTDATED}
        span = (day_of(second_of(end(by_id))) for end in (min, max))
        closed = days.closed(self._connection, self._service, *span)
        for ids in _stretches(list(by_id)):
            self.done += [mark for id in ids for mark in by_id[id]]
            if ids := [id for id in ids if day_of(second_of(id)) not in closed]:
                self._stretch(ids, outdated)
            if monotonic() - began > _LONGEST_SECONDS or self._index.slots.weight > _MOST_POSTINGS:
                break

    def save(self, connection: Connection, turn: int, *, overtaken: bool) -> None:
        """`overtaken` tells that another collector has saved since the snapshot."""
        service, slots = self._service, self._index.slots
        slots.keys = Keys(connection, service)
        if overtaken:
            if filings.load(connection, service, self._ids) != self._were:
                return  # It has diagnosed some of the same calls. The rest stay marked.
            slots = slots.afresh(slots.keys)
        outdated = slots.save(turn, set(self._ids))
        calls.save_verdicts(connection, self._verdicts)
        filings.save(connection, service, self._filed)
        filings.remove(connection, service, self._removed)
        self._rollup.save(connection)
        self._conversations.save(connection)
        agents.note(connection, service, self._agents)
        pending.clear(connection, service, self.done)
        pending.mark_outdated(connection, service, outdated)
        awaited = [
            {"service": service, "hash": piece, "call_id": id}
            for id, pieces in self._awaited.items()
            for piece in pieces
        ]
        insert_new(connection, AWAITED, awaited)

    def _stretch(self, ids: list[str], outdated: set[str]) -> None:
        connection, service, index = self._connection, self._service, self._index
        self._ids += ids
        self._were |= filings.load(connection, service, ids)
        stored = {each.call.id: each for each in calls.by_id(connection, service, ids)}
        judged = calls.conversations_of(connection, service, [id for id in ids if id not in stored])
        self._conversations.stale.update(judged.values())
        entries = {}
        for id, each in stored.items():
            with suppress(Exception):  # It will be set aside when its turn comes.
                entries[id] = self._entry(each.call)
        self._outlines.fetch({h for entry in entries.values() for h in likely_outlined(entry)})
        index.slots.begin(second_of(ids[0]) * SECOND, (second_of(ids[-1]) + 1) * SECOND)
        index.fetch([(entries[id], self._likely(entries[id])) for id in ids if id in entries])
        for id in ids:
            if was := self._were.get(id):
                index.withdraw(id, was)
            if id in stored:
                # One whose keys have expired, or that is from before an upgrade, only gets keys.
                again = id in outdated or bool(was and was.part)
                self._judge(stored[id], entries.get(id), again=again)
            else:
                self._removed.append(id)
                self._count(id, None, summed=id in judged)
        index.slots.end()

    def _entry(self, call: Call) -> Entry:
        return Entry(call, self._rules.of(call))

    def _likely(self, entry: Entry) -> list[Key]:
        self._outlines.missing = self._awaited[entry.call.id]
        try:
            return keys.likely(entry, self._outlines) if entry.hashes else []
        except Exception as error:
            diagnosis_errors.set_aside(entry.call, error)
            return []

    def _judge(self, stored: Diagnosed, entry: Entry | None, *, again: bool) -> None:
        call, verdict = stored.call, stored.verdict
        self._outlines.missing = self._awaited[call.id]
        try:
            entry = entry or self._entry(call)
            if verdict and not verdict.set_aside and not again:
                self._diagnoser.keep(entry, verdict)
                self._filed[call.id] = self._index.filed.get(call.id) or Filing()
                self._awaited[call.id].clear()
                return
            matcher.follow_parent(entry, self._index)
            verdict = self._diagnoser.judge(entry)
            if verdict.agent not in self._agents:
                self._agents[verdict.agent] = minute_of(call.id), sketch(entry, self._outlines)
        except Exception as error:
            verdict = diagnosis_errors.set_aside(call, error)
        if verdict != stored.verdict:
            self._verdicts.append((call, verdict))
        self._filed[call.id] = filing = self._index.filed.get(call.id) or Filing()
        filing.part = self._rollup.part(call, verdict)
        self._count(call.id, filing.part, summed=stored.verdict is not None)
        self._conversations.count(
            call.id,
            conversation_digest(verdict.conversation),
            filing.part,
            conversation_digest(stored.verdict.conversation) if stored.verdict else None,
            was.part if (was := self._were.get(call.id)) else None,
        )

    def _count(self, id: str, part: filings.Contribution | None, *, summed: bool) -> None:
        """`summed` tells that it may be in the sums already."""
        old = was.part if (was := self._were.get(id)) else None
        if summed and not old:
            self._rollup.unsure.add(minute_of(id))
        if old and old != part:
            self._rollup.add(id, old, -1)
        if part and old != part:
            self._rollup.add(id, part)


def _stretches(ids: list[str]) -> Iterator[list[str]]:
    start = 0
    for at, id in enumerate(ids):
        if at - start == _STRETCH_CALLS or second_of(id) - second_of(ids[start]) > _STRETCH_SECONDS:
            yield ids[start:at]
            start = at
    yield ids[start:]
