"""How many tokens a call could have read, had nothing gone wrong."""

from collections.abc import Sequence

from msgspec import Struct

from cachewhy.call import Kind, Marker
from cachewhy_collector.diagnosis.entry import Entry, common_prefix
from cachewhy_collector.diagnosis.rules import Rule
from cachewhy_collector.diagnosis.verdict import Blame

# Less unmarked history than this is not worth a marker of its own.
_WORTH_MARKING_TOKENS = 256
# Tokens per byte differ between prompts, but not by this much unless server tools added passes.
_INFLATED = 1.6


class Expectation(Struct):
    reusable: int
    # The part of that which the earlier call left in the cache, and how many segments it covers.
    stored: int
    reach: int
    estimated: bool = False

    def cap(self, estimate: int) -> None:
        self.reusable, self.stored = min(self.reusable, estimate), min(self.stored, estimate)
        self.estimated = True


def uses_markers(earlier: Entry, rule: Rule) -> bool:
    """A server that no rule describes needs markers if it got some and reported a write."""
    if rule.style:
        return rule.style == "marker"
    return bool(earlier.call.caching.markers and earlier.call.usage.cache_write_tokens)


def markers(entry: Entry, rule: Rule) -> Sequence[Marker]:
    """The markers in effect: the request's, and one at the end if somebody else placed it."""
    caching, usage = entry.call.caching, entry.call.usage
    by_gateway = not caching.markers and bool(usage.cache_read_tokens or usage.cache_write_tokens)
    if by_gateway or (rule.implicit_marker and not caching.explicit_only):
        return (*caching.markers, Marker(len(entry.hashes)))
    return caching.markers


def of_parent(parent: Entry, entry: Entry, rule: Rule) -> Expectation:
    whole, estimated = _tokens(parent, entry)
    if not uses_markers(parent, rule):
        return Expectation(whole, whole, len(parent.hashes), estimated)
    reach = max((marker.end for marker in markers(parent, rule)), default=0)
    stored = None if estimated else _cached(parent)
    if stored is None:
        stored = whole - entry.tokens_in(parent.bytes_between(reach)) if reach else 0
        estimated |= 0 < reach < len(parent.hashes)
    kept = common_prefix(parent.hashes[parent.head :], entry.hashes[entry.head :])
    lasting = whole - entry.tokens_in(parent.bytes_between(parent.head + kept))
    marked = max((marker.end for marker in markers(entry, rule)), default=0)
    stuck = marked - entry.head <= reach - parent.head and not entry.history_is_held
    unmarked = stuck and lasting - stored >= _WORTH_MARKING_TOKENS
    return Expectation(lasting if unmarked else stored, stored, reach, estimated)


def of_sibling(sibling: Entry, entry: Entry, rule: Rule, changes: Sequence[Blame]) -> Expectation:
    """Only the opening that the two share, or would share but for `changes`, can be reused."""
    shared = entry.shared_prefix(sibling)
    size = entry.bytes_between(0, shared)
    if changes:
        in_head = sibling.head_key != entry.head_key
        shared = sibling.head if in_head else len(sibling.hashes)
        size = entry.bytes_between(0, entry.head if in_head else None)
        size -= sum(change.added_bytes for change in changes)
    reusable = entry.tokens_in(size)
    if not uses_markers(sibling, rule):
        if not changes and shared == len(sibling.hashes):
            return of_parent(sibling, entry, rule)
        # What the sibling read is exact, if it too read just this opening.
        reported = not changes and abs(sibling.read - reusable) < reusable / 4
        reusable = sibling.read if reported else reusable
        return Expectation(reusable, reusable, shared, estimated=True)
    if not sibling.shows_caching:  # Its counts say how much it stored, wherever its markers were.
        stored = min(reusable, _cached(sibling) or sibling.read)
        return Expectation(reusable, stored, shared, estimated=True)
    ends = [marker.end for marker in markers(sibling, rule)]
    reach = max((end for end in ends if end <= shared), default=0)
    exact = _cached(sibling) if reach and reach == max(ends) else None
    stored = min(reusable, entry.tokens_in(sibling.bytes_between(0, reach)))
    stored = stored if exact is None else exact
    if reusable - stored >= max(rule.minimum_tokens, reusable / 2, _WORTH_MARKING_TOKENS):
        return Expectation(reusable, stored, reach, estimated=True)
    return Expectation(stored, stored, reach, estimated=exact is None)


def _tokens(parent: Entry, entry: Entry) -> tuple[int, bool]:
    """The size of the parent's prompt in tokens, and whether that is an estimate."""
    reported, scaled = parent.call.usage.prompt_tokens, entry.tokens_in(parent.size)
    if entry.history_is_held:
        return reported or 0, False
    # Some templates leave out earlier reasoning, and then a longer request has fewer tokens.
    inflated = Kind.THINKING not in parent.kinds and (reported or 0) > _INFLATED * scaled
    shrank = entry.size >= parent.size and (reported or 0) > 1.1 * scaled * entry.size / parent.size
    if reported is None or inflated or (shrank and Kind.THINKING not in parent.kinds):
        return scaled, True
    return reported, False


def _cached(entry: Entry) -> int | None:
    written = entry.call.usage.cache_write_tokens
    return None if written is None else entry.read + written
