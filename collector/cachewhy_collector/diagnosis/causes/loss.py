"""Decides whether a shortfall is a loss, and shares it among all that stands in the way."""

from collections.abc import Callable, Iterable, Sequence

from cachewhy_collector.diagnosis.causes import obstacles, rounding, suspects
from cachewhy_collector.diagnosis.causes.baseline import Baseline
from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.matching.overlap import ALIKE
from cachewhy_collector.diagnosis.verdict import Blame, Cause

# Calls that are looked up only if they are needed.
Lookup = Callable[[], Iterable[Entry]]


def is_short(base: Baseline, block: int = 1) -> bool:
    """Even the lowest estimate lies further above the read than rounding to `block` explains."""
    (low, likely, _), read, rule = base.reusable, base.new.read, base.new.rule
    least = block + rule.slack_tokens
    # A read that stopped nearer to a change than to the end bears the estimate out.
    borne_out = base.changes and 2 * read < base.old.tokens(base.changes[0].offset).likely + likely
    return low >= rule.minimum_tokens and (likely if borne_out else low) - read >= least


def blames(base: Baseline, block: tuple[int, int], talk: Lookup, past: Lookup) -> list[Blame]:
    """Each with its share of the loss, and the one that struck first at the front."""
    new, rule, reusable = base.new, base.new.rule, base.reusable.likely
    least, most = block
    read, rounded, head = new.read, least + rule.slack_tokens, new.tokens_before(new.head).high
    if not is_short(base, least) or _opens_its_own_cache(base, talk):
        return []
    # An obstacle counts if it spoils something by itself, or if the read stopped right at it.
    seen = sorted(obstacles.of(base, talk()), key=lambda obstacle: obstacle[1].likely)
    seen = [(b, at) for b, at in seen if at.likely < max(reusable - rounded + 1, read + rounded)]
    # A read that went past one shows it to be none, though other calls may have warmed the head.
    found = [(b, at) for b, at in seen if b.cause is Cause.DRIFT or read <= max(at.high, head)]
    found = found or seen
    # A read that stopped well ahead of them all may have stopped at a large block's end, and
    # caches with small blocks have been seen to serve one fewer for no reason.
    ahead = found[0][1].low - read if found else reusable
    widest = most * (2 if most <= rounding.USUAL_BLOCK else 1)
    if (not found or (read and ahead > rounded)) and not is_short(base, widest):
        return []
    if not found and _is_doubtful(base):
        return []
    causes, weights = [b for b, _ in found], [max(reusable - at.likely, 1) for _, at in found]
    # A prefix cache serves all that is ahead of an obstacle, but it may render the tools last.
    ahead -= new.tokens_before(new.tools).high
    if not found or (rule.style == "prefix" and ahead > max(widest, rule.minimum_tokens)):
        causes.insert(0, suspects.of(base, list(talk()), list(past()), rounded))
        weights.insert(0, reusable - read)
    lost = (reusable - read) // least * least
    for blame, share in zip(causes, shares(lost, weights), strict=True):
        blame.lost_tokens = share
    return causes


def _opens_its_own_cache(base: Baseline, talk: Lookup) -> bool:
    """An unrelated call's cache was read again, so caches go by conversation and not by call."""
    old = base.old
    if base.overlap.is_parent or old.cache == base.new.cache:
        return False
    return any(entry.read and entry.cache == old.cache for entry in (old, *talk()))


def _is_doubtful(base: Baseline) -> bool:
    """With nothing to point at, only a gap too wide for an estimate's error is a miss."""
    old, new = base.old, base.new
    if not base.overlap.is_parent:
        # A checkpoint cache stores a shared opening only after it has missed on it.
        unstored = new.rule.style == "checkpoint" and not old.read
        return unstored or new.read > ALIKE * base.reusable.likely
    # A tool that the server ran may have swollen the earlier count, so this call's must agree.
    own = new.tokens(old.size)
    ran = old.tools and not new.history_is_held and new.call.format != "openai-chat"
    return bool(ran) and own.is_near(min(new.read + new.rule.slack_tokens, own.likely))


def shares(total: int, weights: Sequence[int]) -> list[int]:
    """Splits `total` by weight into whole numbers that add up to it, none zero if it can be."""
    floor = 1 if total >= len(weights) else 0
    spare = total - floor * len(weights)
    parts = [floor + spare * weight // sum(weights) for weight in weights]
    parts[0] += total - sum(parts)
    return parts
