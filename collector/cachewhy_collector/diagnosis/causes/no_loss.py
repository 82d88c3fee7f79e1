"""The verdicts of calls that lost nothing that they sent again, or of which that is not known."""

from collections.abc import Iterable

from cachewhy.model.call import Call
from cachewhy_collector.diagnosis.causes import impossible, markers, wording
from cachewhy_collector.diagnosis.causes.baseline import Baseline
from cachewhy_collector.diagnosis.causes.obstacles import blamed
from cachewhy_collector.diagnosis.causes.rounding import REPORTED_BLOCK
from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.tokens import TAIL_TOKENS
from cachewhy_collector.diagnosis.verdict import Blame, Cause, Relation

SEVERAL_KEYS, UNREAD_WRITES = "several hash keys", "writes that are never read"
# So many calls in a row that nothing followed are one-shot calls, and not users who are slow.
_ONE_SHOT_CALLS = 4


def has_failed(call: Call) -> bool:
    return bool(call.error) and not call.usage.prompt_tokens


def without_counts(entry: Entry) -> Blame | None:
    call, counted = entry.call, entry.call.usage.prompt_tokens
    if counted and call.usage.cache_read_tokens is not None:
        return blamed(Cause.UNREPORTED, why) if (why := impossible.reason(entry)) else None
    if has_failed(call):
        return blamed(Cause.FAILED, f"The request failed ({call.error}).")
    if call.abandoned and not counted:
        return blamed(Cause.UNREPORTED, "The application closed the stream before its usage came.")
    return blamed(Cause.UNREPORTED, *reversed(wording.unreported(call)))


def excuse(entry: Entry, base: Baseline | None) -> Blame:
    rule, parent = entry.rule, base and base.overlap.is_parent
    if unknown := wording.without_prompt(entry.call):
        return blamed(Cause.UNKNOWN, unknown)
    if base and base.compacted:
        return blamed(Cause.COMPACTION, "Much of the history was replaced, which costs one miss.")
    if entry.read > (0 if parent else rule.slack_tokens):
        return blamed(Cause.HIT, "It read what could be expected." if base else wording.WARM)
    end = markers.reach(entry) if entry.total >= rule.minimum_tokens else 0
    part, tokens = (
        ("marked prefix", entry.tokens_before(end).low) if end else ("prompt", entry.total)
    )
    if tokens < rule.minimum_tokens and not entry.call.usage.cache_write_tokens:
        evidence = f"The {part} is under the model's minimum of {rule.minimum_tokens:,} tokens."
        marked = rule.style == "marker" and entry.call.caching.markers
        return blamed(Cause.TOO_SHORT, evidence, "short prompt" if marked else "")
    if base and base.changes and base.reusable.low < rule.minimum_tokens <= base.reusable.likely:
        return blamed(Cause.UNKNOWN, wording.NEAR_THE_MINIMUM)
    if not (base and parent):
        return blamed(Cause.COLD, "No earlier call left anything to reuse.")
    again = base.old.verdict.relation is Relation.PARENT and not base.old.read
    unknown_block = again and not rule.block_tokens and base.reusable.low > REPORTED_BLOCK
    return blamed(Cause.UNKNOWN if unknown_block else Cause.COLD, wording.UNDER_A_BLOCK)


def unread_writes(entry: Entry, past: Iterable[Entry]) -> Blame | None:
    """A write costs more than plain input, and one-shot calls never read their own text again."""
    written = min(entry.call.usage.cache_write_tokens or 0, entry.total - entry.read)
    if written < TAIL_TOKENS or entry.rule.write_factor <= 1:
        return None
    peers = [e for e in past if e.head_key == entry.head_key and not entry.overlaps(e)]
    reused = [
        e.verdict.relation is Relation.PARENT or e.read > entry.read + TAIL_TOKENS for e in peers
    ]
    writers = [(e.call.usage.cache_write_tokens or 0) >= TAIL_TOKENS for e in peers]
    blame = blamed(Cause.MARKER, wording.NEVER_READ, UNREAD_WRITES)
    blame.lost_tokens = written
    return blame if sum(writers) >= _ONE_SHOT_CALLS and not any(reused) else None
