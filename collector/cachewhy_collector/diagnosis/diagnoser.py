"""Gives each call its verdict. Usage decides whether tokens were lost, and hashes explain why."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from cachewhy.model.call import Call
from cachewhy_collector.diagnosis import agents
from cachewhy_collector.diagnosis.budget import UNCOUNTED
from cachewhy_collector.diagnosis.causes import excuses, logged, loss, no_loss, rounding, wording
from cachewhy_collector.diagnosis.causes.baseline import Baseline
from cachewhy_collector.diagnosis.causes.obstacles import blamed
from cachewhy_collector.diagnosis.entry import Entry, Key, OutlineSource
from cachewhy_collector.diagnosis.fixes import RECIPES
from cachewhy_collector.diagnosis.matching import keys, matcher
from cachewhy_collector.diagnosis.matching.index import Index, MemoryIndex
from cachewhy_collector.diagnosis.matching.postings import HORIZON, SECOND
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.verdict import Blame, Cause, Fix, Relation, Sign, Verdict

# How many of a server's latest calls show its habits.
_SAMPLES = 32
_VARYING = (Sign.AHEAD_OF_STEADY, Sign.ONE_TURN)


class Diagnoser:
    """A verdict depends only on the calls before it, and on those only through the index."""

    def __init__(
        self,
        outlines: OutlineSource,
        rules: Rules,
        index: Index | None = None,
        *,
        complete: bool = False,
    ) -> None:
        """`complete` promises that no call is missing."""
        self._outlines, self._rules, self._complete = outlines, rules, complete
        self._index = index or MemoryIndex()

    def diagnose(self, call: Call) -> Verdict:
        """Takes one service's calls in the order they were made."""
        return self.judge(Entry(call, self._rules.of(call)))

    def judge(self, entry: Entry) -> Verdict:
        near = matcher.compared(entry, self._index, self._outlines, complete=self._complete)
        found = matcher.ranked(near)
        base = Baseline(found, self._outlines) if found else None
        verdict = self._compared(entry, base)
        agent, told = agents.identify(entry, base, near, self._index, self._outlines)
        verdict.trail = replace(verdict.trail, agent=agent)
        blames = self._blames(entry, base, verdict)
        for blame in blames:
            if blame.source and blame.cause is not Cause.DRIFT:  # The changes have their fixes.
                _choose_fix(blame, entry)
        _charge(verdict, blames, base)
        if entry.hashes and verdict.cause not in UNCOUNTED:
            shared = base.shared.likely if base else 0
            verdict.excused_tokens = max(shared - entry.read - verdict.lost_tokens, 0)
            if base and verdict.excused_tokens:
                verdict.excuse = excuses.of(base, verdict)
        elif entry.call.caching.logged:
            logged.account(entry, verdict)
        self.keep(entry, verdict, told)
        return verdict

    def keep(self, entry: Entry, verdict: Verdict, told: Sequence[Key] = ()) -> None:
        """Offers a diagnosed call to later ones."""
        entry.verdict = verdict
        if verdict.cause is not Cause.FAILED and entry.hashes:
            changes = verdict.changes if verdict.relation is Relation.PARENT else ()
            own = [*_shared(entry.call), *told, *[("changed", change.source) for change in changes]]
            own += keys.offered(entry, self._outlines)
            entry.settle(verdict)
            self._index.add(entry, own)

    def _compared(self, entry: Entry, base: Baseline | None) -> Verdict:
        """A verdict with all but its cause."""
        call = entry.call
        verdict = Verdict(cause=Cause.COLD, evidence="", conversation=call.conversation or call.id)
        if base:
            old, follows = base.old, base.overlap.is_parent
            verdict.earlier_call, verdict.idle_seconds = old.call.id, entry.idle_since(old)
            verdict.relation = Relation.PARENT if follows else Relation.SIBLING
            verdict.changes, verdict.trail = tuple(base.changes) * base.attributed, base.trail
            verdict.crosses_releases = old.call.release != call.release
            if follows and not call.conversation:
                verdict.conversation = old.verdict.conversation
        for change in verdict.changes:
            # What varies between unrelated calls may be known as a conversation's state.
            varies = change.sign in _VARYING and verdict.relation is Relation.SIBLING
            _choose_fix(change, entry)
            if varies and (seen := self._index.latest(entry, ("changed", change.source))):
                change.fix = next(c.fix for c in seen.verdict.changes if c.source == change.source)
        return verdict

    def _blames(self, entry: Entry, base: Baseline | None, verdict: Verdict) -> list[Blame]:
        if unknowable := no_loss.without_counts(entry):
            return [unknowable]
        if log := entry.call.caching.logged:
            return logged.blames(entry, log)
        server, _ = _shared(entry.call)
        past = partial(self._index.recent, entry, server, _SAMPLES)
        if base and not base.compacted and loss.is_short(base):
            talk = "conversation", base.old.verdict.conversation
            least, most = block = rounding.block(entry, past())
            found = loss.blames(base, block, partial(self._index.recent, entry, talk), past)
            verdict.block_tokens = most if not found and loss.is_short(base, least) else least
            if found:
                return found
        excuse = no_loss.excuse(entry, base)
        parent = base.old if base and base.overlap.is_parent else None
        direct = not entry.hashes or (parent and len(parent.kinds) >= entry.last_reply)
        follows = not direct and (entry.has_reply or excuse.cause is Cause.HIT)
        if follows and self._has_other_hash_key(entry):
            return [blamed(Cause.UNKNOWN, wording.SEVERAL_KEYS, no_loss.SEVERAL_KEYS)]
        if not direct and (bound := self._bound(entry)):
            return [blamed(Cause.UNKNOWN, bound)]
        return [
            no_loss.unread_writes(entry, past() if entry.hashes and not parent else ()) or excuse
        ]

    def _has_other_hash_key(self, entry: Entry) -> bool:
        return any(
            other.scope != entry.scope and (entry.idle_since(other) or 0) <= matcher.WARM_SECONDS
            for other in self._index.recent(entry, _shared(entry.call)[1])
        )

    def _bound(self, entry: Entry) -> str | None:
        """Why the call before this one may be out of the index's reach."""
        reach = HORIZON / SECOND if entry.has_reply else matcher.WARM_SECONDS
        if self._index.has_forgotten(entry, reach):
            return wording.FORGOTTEN
        talk = "conversation", entry.call.conversation
        return wording.CROWDED if entry.has_reply and self._index.is_crowded(entry, talk) else None


def _choose_fix(blame: Blame, entry: Entry) -> None:
    blame.fix, blame.sign = next(fix for fix in Fix if RECIPES[fix].fits(blame, entry)), None


def _shared(call: Call) -> tuple[Key, Key]:
    """The keys of all calls to its server, and of all calls under any hash key."""
    server = "server", call.host, call.port, call.served_model
    return server, ("any", call.environment, call.emitter)


def _charge(verdict: Verdict, found: list[Blame], base: Baseline | None) -> None:
    verdict.cause, verdict.lost_tokens = found[0].cause, sum(b.lost_tokens for b in found)
    changes = [blame for blame in found if blame.cause is Cause.DRIFT]
    others = [blame for blame in found if blame.cause is not Cause.DRIFT or not base]
    if base and changes:  # One blame speaks for them all.
        others.insert(0 if verdict.cause is Cause.DRIFT else len(others), _drift(changes, base))
    verdict.evidence = " Also: ".join([blame.evidence for blame in others])
    if base and verdict.lost_tokens:
        verdict.estimated = base.reusable.spread > base.new.rule.slack_tokens
    if not others[1:]:
        others[0].evidence = ""
    verdict.blame = others[0] if others[0].source else None
    verdict.further = tuple([blame for blame in others[1:] if blame.source])


def _drift(changes: list[Blame], base: Baseline) -> Blame:
    """A deploy changes every conversation once, which is no fault of the section that it edited."""
    if not base.attributed:
        return blamed(Cause.DRIFT, "The prompt changed, but the loss is not yet attributed.")
    was, now, evidence = base.old.call.release, base.new.call.release, wording.drift(changes)
    restless = {change.source for change in base.old.verdict.changes}
    edited = any(not RECIPES[c.fix].is_for_run_time and c.source not in restless for c in changes)
    if not (was and now and was != now and edited):
        return blamed(Cause.DRIFT, evidence)
    deploy = blamed(Cause.DRIFT, f"Release {now} changed the prompt. {evidence}", "new release")
    return replace(deploy, lost_tokens=sum(change.lost_tokens for change in changes))
