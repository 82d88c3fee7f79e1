"""Why tokens that were sent before, and not read, are no loss."""

from functools import lru_cache

from cachewhy_collector.diagnosis.causes.baseline import Baseline
from cachewhy_collector.diagnosis.verdict import Excuse, Verdict

_SENTENCES = {
    Excuse.COMPACTION: "Much of the history was replaced, which may cost one miss.",
    Excuse.MINIMUM: "The prefix that could be reused may be under the model's minimum.",
    Excuse.MARKER: "No marker of the earlier call covered them, and they are too few to need one.",
    Excuse.TAIL: "They stand at the tail of the earlier call, and were meant for that call alone.",
    Excuse.COLD_START: "It is the first call with this release, host or cache key.",
    Excuse.CHANCE: "An unrelated call had this text too, but it is little, or may be chance.",
    Excuse.BLOCKS: "This cache reads whole blocks of {block:,} tokens.",
    Excuse.GUESSED_BLOCKS: (
        "Going by its reads so far, this server may cache whole blocks of {block:,} tokens. "
        "If you know the size, give it as block_tokens in a rule."
    ),
    Excuse.SLACK: "A prompt's last few tokens are never reused, and sizes give only rough counts.",
}


def of(base: Baseline, verdict: Verdict) -> Excuse:
    """The excuse for most of them. `verdict` has its counts, and its block if one was applied."""
    new, reusable = base.new, base.reusable
    unread = reusable.likely - new.read - verdict.lost_tokens
    if base.compacted:
        return Excuse.COMPACTION
    if 2 * unread < (verdict.excused_tokens or 0):
        return _never_reusable(base)
    if reusable.low < new.rule.minimum_tokens:
        return Excuse.MINIMUM
    if not base.overlap.is_parent and base.old.cache != new.cache and not verdict.lost_tokens:
        return Excuse.COLD_START
    if verdict.block_tokens < 2 or unread > 2 * verdict.block_tokens + new.rule.slack_tokens:
        return Excuse.SLACK
    return Excuse.BLOCKS if new.rule.block_tokens else Excuse.GUESSED_BLOCKS


def sentence(verdict: Verdict) -> str | None:
    return _worded(verdict.excuse, verdict.block_tokens) if verdict.excuse else None


@lru_cache
def _worded(excuse: Excuse, block: int) -> str:
    """A report keeps one for each call, so they share it."""
    return _SENTENCES[excuse].format(block=block)


def _never_reusable(base: Baseline) -> Excuse:
    old, new = base.old, base.new
    follows = base.overlap.is_parent
    if not follows and (old.cache != new.cache or old.call.release != new.call.release):
        return Excuse.COLD_START
    if base.shared.low < new.rule.minimum_tokens:
        return Excuse.MINIMUM
    if base.reusable.likely == base.stored:
        return Excuse.MARKER
    return Excuse.TAIL if follows else Excuse.CHANCE
