"""Where no obstacle explains a shortfall: what else was seen, and what was ruled out."""

from collections.abc import Sequence
from itertools import pairwise

from cachewhy.model.call import SYSTEM_KINDS, Kind
from cachewhy_collector.diagnosis.causes import markers, obstacles, wording
from cachewhy_collector.diagnosis.causes.baseline import Baseline
from cachewhy_collector.diagnosis.causes.obstacles import blamed, differing_fields
from cachewhy_collector.diagnosis.causes.wording import Clue
from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.rules import Rule
from cachewhy_collector.diagnosis.verdict import Blame, Cause

UPSTREAM = "gateway's upstream"


def of(base: Baseline, talk: Sequence[Entry], past: Sequence[Entry], rounded: int) -> Blame:
    """`past` is the server's latest calls, and a read may be `rounded` down by so many tokens."""
    old, new, rule = base.old, base.new, base.new.rule
    if markers.markers(old) and new.shows_caching and not new.history_is_held:
        stored = markers.reach(old, base.end)
        gap = min((m.end - stored for m in markers.markers(new) if m.end >= stored), default=None)
        if gap is None or gap >= (rule.lookback_segments or gap + 1):
            return obstacles.misplaced_marker(wording.out_of_reach(gap, rule.lookback_segments))
    hits = [(e, before) for e, before in pairwise(talk) if e.verdict.cause is Cause.HIT]
    harmless = {name for e, before in hits for name in differing_fields(e.call, before.call)}
    for name in differing_fields(new.call, old.call):
        if rule.spoils(name) is None and name not in harmless:
            return obstacles.changed_field(name, new.call, old.call, wording.suspect(name))
    if new.call.caching.upstream != old.call.caching.upstream:
        return blamed(Cause.PROVIDER, wording.OTHER_UPSTREAM, UPSTREAM)
    keyless = "prompt_cache_key" not in new.call.caching.route
    older = [e.total - new.read for e in talk if e is not old and new.read > rounded]
    days = {e.time and e.time // 86_400 for e in (old, new)}
    clues = {
        Clue.NO_KEY: keyless and new.call.format in rule.needs_cache_key,
        Clue.MERGED: new.positions(SYSTEM_KINDS, len(old.kinds)),
        Clue.REASONING: Kind.THINKING in old.kinds and new.opens_user_turn,
        Clue.TRIMMED: "context_management" in new.call.caching.settings,
        Clue.REPLICAS: new.read != old.read and any(0 <= short < rounded for short in older),
        Clue.NEVER_READS: old.verdict.relation and not any(e.read for e in (new, *past)),
        Clue.DATE: len(days) > 1 and new.read and not rule.style,
        Clue.DISPLACED: not rule.style and any(_drifted_at(e, new.read, rounded) for e in past[:1]),
    }
    clue = next((clue for clue, seen in clues.items() if seen), None)
    evidence = wording.unexplained(old, new, bool(base.changes), clue)
    # Replicas show in only some of the misses that they cause, so most clues share one finding.
    source = clue if clue is Clue.NO_KEY else "unexplained"
    return blamed(Cause.PROVIDER, evidence, source, clue or "")


def _drifted_at(entry: Entry, read: int, rounded: int) -> bool:
    return entry.verdict.cause is Cause.DRIFT and read > 0 and abs(entry.read - read) < rounded


def is_suspicion(blame: Blame, rule: Rule) -> bool:
    """Nothing else explains the miss, but this is not known to cause one."""
    is_setting = blame.cause in (Cause.PARAMETER, Cause.ROUTE)
    return blame.cause is Cause.PROVIDER or (is_setting and rule.spoils(blame.source) is None)
