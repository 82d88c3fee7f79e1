"""For a call that continues no other: the earlier call whose opening it should have reused."""

from msgspec import Struct

from cachewhy_collector.diagnosis import similarity
from cachewhy_collector.diagnosis.entry import Entry, OutlineSource
from cachewhy_collector.diagnosis.index import Index, landmarks, longest
from cachewhy_collector.diagnosis.rules import Rule
from cachewhy_collector.diagnosis.verdict import FIX_OF_CLASS, Blame, Fix

# Nobody expects an unrelated call to have kept the cache warm for longer.
_WARM_SECONDS = 3600
_ALIKE = 0.7
# Below this, text that two user messages share is not worth caching.
_TEMPLATE_BYTES = 2048


class Sibling(Struct):
    entry: Entry
    # The two open alike but not identically: in the head, or in a long user message.
    differs: bool = False
    # No other call has opened as the sibling did.
    unreused: bool = False


class Siblings:
    def __init__(self, index: Index, outlines: OutlineSource) -> None:
        self._index = index
        self._outlines = outlines

    def sibling(self, entry: Entry, rule: Rule) -> Sibling | None:
        if entry.call.previous_response_id:
            return None
        twins = self._warm(entry, "opening", entry.hashes[: entry.head + 1])
        if not twins and (template := self._same_template(entry)):
            return Sibling(template, differs=True, unreused=True)
        twins += self._warm(entry, "head", entry.head_key) if entry.head else []
        if twins:
            best = max(twins, key=lambda other: _rank(entry, other, rule))
            return Sibling(best) if _same_cache(entry, best) or _never_repeats(twins) else None
        if alike := self._similar_head(entry):
            reuses = self._index.recent(entry, "head", alike.head_key, count=2)
            return Sibling(alike, differs=True, unreused=len(reuses) == 1)
        return None

    def fix_for(self, entry: Entry, change: Blame) -> Fix:
        """What differs between unrelated calls belongs to one call, unless it is known as state."""
        if change.fix not in FIX_OF_CLASS.values():
            return change.fix
        seen = self._index.recent(entry, "changed", change.source, count=1)
        fixes = (
            c.fix for other in seen for c in other.verdict.changes if c.source == change.source
        )
        return next(fixes, Fix.ATTACH)

    def _warm(self, entry: Entry, *key: object) -> list[Entry]:
        return [
            other
            for other in self._index.recent(entry, *key)
            if other.call.model == entry.call.model
            and (entry.idle_since(other) or 0) <= _WARM_SECONDS
        ]

    def _similar_head(self, entry: Entry) -> Entry | None:
        if entry.has_reply and len(entry.replies()) > 1 and entry.read:
            return None
        lines = similarity.system_lines(entry, self._outlines)
        others = {e for line in longest(lines) for e in self._warm(entry, "like", line.shape)[:2]}
        scored = [
            (round(similarity.head_likeness(other, entry, self._outlines), 1), other.order, other)
            for other in others
            if _same_cache(entry, other)
        ]
        best = max(scored, key=lambda score: score[:2], default=None)
        return best[2] if best and best[0] >= _ALIKE else None

    def _same_template(self, entry: Entry) -> Entry | None:
        """A call under the same head whose long user message is nearly this one's."""
        if entry.has_reply or entry.bytes_between(entry.head) < _TEMPLATE_BYTES:
            return None
        lines = similarity.turn_lines(entry, self._outlines)
        others = {e for line in landmarks(lines) for e in self._warm(entry, "line", line.shape)[:2]}
        for other in sorted(others, key=lambda other: other.order, reverse=True):
            if other.head_key == entry.head_key and _same_cache(entry, other):
                sent = similarity.turn_lines(other, self._outlines)
                if similarity.likeness(sent, lines) >= _ALIKE:
                    return other
        return None


def _rank(entry: Entry, other: Entry, rule: Rule) -> tuple[object, ...]:
    """The call most likely to have left a usable entry ranks highest."""
    alive = rule.ttl_seconds is None or (entry.idle_since(other) or 0) <= rule.ttl_seconds
    ready = not entry.overlaps(other)
    return _same_cache(entry, other), alive, ready, entry.shared_prefix(other), other.order


def _cache(entry: Entry) -> tuple[object, ...]:
    caching = entry.call.caching
    return entry.call.host, entry.call.port, *caching.route.items(), *caching.settings.items()


def _same_cache(a: Entry, b: Entry) -> bool:
    return _cache(a) == _cache(b)


def _never_repeats(entries: list[Entry]) -> bool:
    """A cache key for each tenant is a choice. One for each request is a fault."""
    calls = set(entries)
    return len(calls) > 1 and len({_cache(entry) for entry in calls}) == len(calls)
