"""Gives each call its verdict. Usage decides whether tokens were lost, and hashes explain why."""

from msgspec.structs import replace

from cachewhy.call import Call
from cachewhy_collector.diagnosis import expectation, rounding, wording
from cachewhy_collector.diagnosis.alignment import Alignment
from cachewhy_collector.diagnosis.entry import Entry, OutlineSource
from cachewhy_collector.diagnosis.history import OLDEST_TURNS
from cachewhy_collector.diagnosis.index import Index
from cachewhy_collector.diagnosis.lineage import Lineage, Parent
from cachewhy_collector.diagnosis.miss import Inquiry
from cachewhy_collector.diagnosis.rounding import Rounding
from cachewhy_collector.diagnosis.rules import Rule, Rules
from cachewhy_collector.diagnosis.siblings import Sibling, Siblings
from cachewhy_collector.diagnosis.verdict import (
    Blame,
    Cause,
    Fix,
    How,
    Relation,
    Trail,
    Verdict,
)

_ROUNDING_SAMPLES = 32
# A closing line or two, such as "Assistant:".
_FOOTER_BYTES = 96
# A cut that follows another within this many calls is a sliding window.
_CALLS_BETWEEN_COMPACTIONS = 3
# This many new heads in a row are a habit, even if each is then reused by its own conversation.
_HABITUAL_NOVEL_HEADS = 5


class Diagnoser:
    """Takes one service's calls in the order they started.

    A verdict depends only on the calls before it, so `rewind` and a replay give the same verdicts
    in whatever order the calls arrived.
    """

    def __init__(self, outlines: OutlineSource, rules: Rules) -> None:
        self._outlines = outlines
        self._rules = rules
        self._index = Index(outlines)
        self._lineage = Lineage(self._index, outlines)
        self._siblings = Siblings(self._index, outlines)

    def diagnose(self, call: Call) -> Verdict:
        entry = Entry(call)
        verdict = self._judge(entry, self._rules.of(call))
        self._keep(entry, verdict)
        return verdict

    def restore(self, call: Call, verdict: Verdict) -> None:
        """Take in a call that was diagnosed before."""
        self._keep(Entry(call), verdict)

    def rewind(self, started: float) -> None:
        self._index.rewind(started)

    def _keep(self, entry: Entry, verdict: Verdict) -> None:
        entry.verdict = verdict
        if verdict.cause is not Cause.FAILED and entry.hashes:
            self._index.add(entry)

    def _judge(self, entry: Entry, rule: Rule) -> Verdict:
        call = entry.call
        verdict = Verdict(cause=Cause.HIT, evidence="", conversation=call.conversation or call.id)
        inquiry = None
        if entry.hashes and (parent := self._lineage.parent(entry)):
            inquiry = self._follow(entry, parent, rule, verdict)
        elif entry.hashes and (sibling := self._siblings.sibling(entry, rule)):
            inquiry = self._resemble(entry, sibling, rule, verdict)
        if not (inquiry and inquiry.certain) and self._lineage.same_stem(entry):
            verdict.trail = replace(verdict.trail, rewritten=True)
        if _unknowable(call, verdict) or verdict.cause is Cause.COMPACTION:
            return verdict
        if inquiry and (miss := inquiry.miss()):
            verdict.cause, verdict.evidence, verdict.blame = miss.cause, miss.evidence, miss.blame
            verdict.lost_tokens, verdict.estimated = miss.lost_tokens, inquiry.expected.estimated
            if miss.cause is Cause.DRIFT:
                _settle_drift(verdict, inquiry)
            else:
                for change in verdict.changes:
                    change.lost_tokens = 0
        else:
            _no_loss(entry, rule, verdict)
        return verdict

    def _follow(self, entry: Entry, parent: Parent, rule: Rule, verdict: Verdict) -> Inquiry:
        earlier, past = parent.entry, parent.entry.verdict.trail
        alignment = Alignment(earlier, entry, self._outlines)
        changes = alignment.of_parent()
        expected = expectation.of_parent(earlier, entry, rule)
        if not expectation.uses_markers(earlier, rule):
            changes = _without_tail(changes, earlier, expected)
        if alignment.dropped_bytes:  # What is gone could not have been read.
            kept = entry.tokens_in(entry.bytes_between(0, entry.last_reply or None))
            expected.reusable, expected.stored = (
                min(n, kept) for n in (expected.reusable, expected.stored)
            )
            expected.estimated = True
        clean = not changes and parent.certain and not expected.estimated
        grown = () if entry.opens_user_turn else past.grown
        verdict.conversation = entry.call.conversation or earlier.verdict.conversation
        verdict.trail = Trail(
            depth=past.depth + 1,
            user_turn=past.user_turn + entry.opens_user_turn,
            cut_at=past.depth + 1 if alignment.dropped_bytes else past.cut_at,
            grown=tuple(sorted({*grown, *(c.source for c in changes if c.how is How.ADDED)})),
            rounded_off=expected.stored - entry.read if clean and entry.read else None,
        )
        if _is_compaction(entry, earlier, alignment.dropped_bytes):
            verdict.cause = Cause.COMPACTION
            verdict.evidence = "Most of the history was replaced at once, which costs one miss."
        inquiry = self._inquiry(entry, earlier, rule, expected, alignment, changes, verdict)
        verdict.relation, inquiry.certain = Relation.PARENT, parent.certain
        return inquiry

    def _resemble(self, entry: Entry, sibling: Sibling, rule: Rule, verdict: Verdict) -> Inquiry:
        earlier = sibling.entry
        alignment = Alignment(earlier, entry, self._outlines)
        changes = alignment.of_sibling() if sibling.differs else []
        # Each call's own question differs, and is no fault if nothing that they share follows it.
        while changes and changes[-1].segment >= earlier.head and _ends(changes[-1], earlier):
            changes.pop()
        novel = earlier.verdict.trail.novel_heads + 1 if changes else 0
        verdict.trail = Trail(novel_heads=novel)
        # Two agents may well share most of a prompt. A changing value or a habit is a fault.
        mechanical = any(change.values or change.how is How.REORDERED for change in changes)
        mechanical &= all(change.values or change.how is How.REORDERED for change in changes[:1])
        habitual = novel >= (2 if sibling.unreused else _HABITUAL_NOVEL_HEADS)
        if not (mechanical or habitual) or entry.has_reply != earlier.has_reply:
            changes = []
        for change in changes:  # Between unrelated calls, what differs belongs to one of them.
            if change.fix in (Fix.FREEZE, Fix.APPEND):
                change.fix = Fix.ATTACH
        expected = expectation.of_sibling(earlier, entry, rule, changes)
        verdict.relation = Relation.SIBLING
        return self._inquiry(entry, earlier, rule, expected, alignment, changes, verdict)

    def _inquiry(
        self,
        entry: Entry,
        earlier: Entry,
        rule: Rule,
        expected: expectation.Expectation,
        alignment: Alignment,
        changes: list[Blame],
        verdict: Verdict,
    ) -> Inquiry:
        verdict.earlier_call, verdict.idle_seconds = earlier.call.id, entry.idle_since(earlier)
        if alignment.incomplete:
            segment = entry.shared_prefix(earlier)
            offset = entry.bytes_between(0, segment)
            changes = [Blame(source="", name="", fix=Fix.NONE, segment=segment, offset=offset)]
        else:
            verdict.changes = changes
        return Inquiry(
            entry=entry,
            earlier=earlier,
            rule=rule,
            rounding=self._rounding(entry, earlier, rule, expected.reusable),
            expected=expected,
            changes=changes,
            certain=False,
        )

    def _rounding(self, entry: Entry, earlier: Entry, rule: Rule, reusable: int) -> Rounding:
        if rule.block_tokens:
            return Rounding(rule.block_tokens, rule.block_tokens)
        if expectation.uses_markers(earlier, rule) or reusable - entry.read <= rule.slack_tokens:
            return Rounding(1, 1)
        call = entry.call
        server = ("server", call.host, call.port, call.served_model)
        samples = self._index.recent(entry, *server, count=_ROUNDING_SAMPLES)
        rounded_off = [n for e in samples if (n := e.verdict.trail.rounded_off) is not None]
        return rounding.infer([e.read for e in (entry, *samples)], rounded_off, rule.slack_tokens)


def _ends(change: Blame, earlier: Entry) -> bool:
    """Nothing worth reusing follows the change in the earlier prompt."""
    return earlier.size - change.offset - change.removed_bytes <= _FOOTER_BYTES


def _without_tail(
    changes: list[Blame], parent: Entry, expected: expectation.Expectation
) -> list[Blame]:
    """A prefix cache loses nothing by a tail that is thrown away or continued."""
    last = changes[-1] if changes else None
    in_last_turn = last and last.segment >= parent.last_turn and last.fix is Fix.PIN
    if not (last and in_last_turn and last.how in (How.ADDED, How.REMOVED) and _ends(last, parent)):
        return changes
    expected.reusable = expected.stored = expected.stored - parent.tokens_in(
        parent.size - last.offset
    )
    expected.estimated = True
    return changes[:-1]


def _is_compaction(entry: Entry, parent: Entry, dropped_bytes: int) -> bool:
    before, past = parent.bytes_between(parent.head), parent.verdict.trail
    rare = past.cut_at is None or past.depth + 1 - past.cut_at >= _CALLS_BETWEEN_COMPACTIONS
    return rare and 3 * dropped_bytes >= before and entry.bytes_between(entry.head) < 0.8 * before


def _unknowable(call: Call, verdict: Verdict) -> bool:
    """Gives the verdict on a call whose usage cannot say whether it hit."""
    prompt, read = call.usage.prompt_tokens, call.usage.cache_read_tokens
    if prompt is not None and read is not None and read <= prompt:
        return False
    verdict.cause = Cause.UNREPORTED
    if call.error and prompt is None:
        verdict.cause, verdict.evidence = Cause.FAILED, f"The request failed ({call.error})."
    elif call.abandoned and prompt is None:
        verdict.evidence = "The application closed the stream before its usage arrived."
    elif prompt is not None and read is not None:
        verdict.evidence = "The server reported more cached tokens than the prompt has."
    else:
        source, verdict.evidence = wording.unreported(call)
        verdict.blame = Blame(source=source, name=source, fix=Fix.NONE)
    return True


def _settle_drift(verdict: Verdict, inquiry: Inquiry) -> None:
    was, now = inquiry.earlier.call.release, inquiry.entry.call.release
    if not verdict.changes:
        verdict.evidence = "The prompt changed, but the loss is not yet attributed to a source."
    elif was and now and was != now and verdict.changes[0].source != OLDEST_TURNS:
        # A deploy changes every conversation once. That is no fault of the section it edited.
        verdict.evidence = f"Release {now} changed the prompt. {verdict.evidence}"
        verdict.blame = Blame(
            source="new release", name="new release", fix=Fix.NONE, lost_tokens=verdict.lost_tokens
        )


def _no_loss(entry: Entry, rule: Rule, verdict: Verdict) -> None:
    call, read = entry.call, entry.read
    ends = [marker.end for marker in call.caching.markers if rule.style == "marker"]
    marked = ends and not rule.implicit_marker
    cacheable = entry.tokens_in(entry.bytes_between(0, max(ends))) / 1.25 if marked else None
    short = min(call.usage.prompt_tokens or 0, cacheable or rule.minimum_tokens)
    if read > rule.slack_tokens or (read and verdict.relation is Relation.PARENT):
        verdict.evidence = (
            "It read what could be expected."
            if verdict.earlier_call
            else "It read from a cache that was warm before we looked."
        )
    elif short < rule.minimum_tokens and not call.usage.cache_write_tokens:
        verdict.cause = Cause.TOO_SHORT
        part = "marked prefix" if marked else "prompt"
        verdict.evidence = (
            f"The {part} is under the model's minimum of {rule.minimum_tokens:,} tokens."
        )
        if ends:
            verdict.blame = Blame(source="short prompt", name="short prompt", fix=Fix.NONE)
    else:
        verdict.cause, verdict.evidence = Cause.COLD, "No earlier call left anything to reuse."
