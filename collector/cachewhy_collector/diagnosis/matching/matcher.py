"""Finds the earlier call that shares the most content."""

from collections.abc import Iterable, Iterator

from cachewhy_collector.diagnosis.entry import Entry, Key, OutlineSource
from cachewhy_collector.diagnosis.matching import keys
from cachewhy_collector.diagnosis.matching.index import Index
from cachewhy_collector.diagnosis.matching.overlap import Overlap
from cachewhy_collector.diagnosis.matching.relation import DISTINCTIVE_BYTES, continues

# Nobody expects an unrelated call to have kept the cache warm for longer.
WARM_SECONDS = 3600
# These bound the work for one call.
CALLS_FOR_A_KEY, _MOST_CALLS = 3, 12
# A first message under this size can lose too little to be worth a search of its own.
_SHORT_BYTES = 512


def compared(
    entry: Entry, index: Index, outlines: OutlineSource, *, complete: bool
) -> list[Overlap]:
    """The candidates. In a `complete` record, some call must have given the newest reply."""
    call = entry.call
    if not entry.hashes:
        return []
    if held := index.latest(entry, ("held", call.previous_response_id or call.caching.thread)):
        return [Overlap(held, entry, outlines, is_parent=True)]
    found: dict[Entry, Overlap] = {}
    # An early call of a conversation leads to its latest ones, however much was rewritten.
    related, leads = {call.conversation}, list[Key]()
    wanted = _wanted(entry, outlines, found.values()) if not call.previous_response_id else iter(())
    while len(found) < _MOST_CALLS and (key := leads.pop() if leads else next(wanted, None)):
        if not (latest := [old for old in _candidates(entry, index, key) if old not in found]):
            continue
        for old in latest:
            overlap = found[old] = Overlap(old, entry, outlines)
            talk = old.verdict.conversation
            surely = complete and entry.has_reply and old.call.conversation == call.conversation
            overlap.is_parent = continues(overlap, outlines, related=surely or talk in related)
            if overlap.is_parent and talk not in related and old.history_size >= DISTINCTIVE_BYTES:
                related.add(talk)
                leads.append(("conversation", talk))
        if any(_is_enough(found[old]) for old in latest):
            break
    return list(found.values())


def ranked(candidates: list[Overlap]) -> list[Overlap]:
    """Those that the call could have read, the best first."""
    usable = [overlap for overlap in candidates if overlap.is_parent or _is_warm(overlap)]
    for parent in [o for o in usable if o.is_parent and _was_just_answered(o)]:
        usable = [o for o in usable if not _supersedes(parent, o)]
    # Two users may have asked one thing, but only the true parent has all that came before.
    if usable[1:] and any(o.is_parent and _has_all_answered(o) for o in usable):
        usable = [o for o in usable if not o.is_parent or _has_all_answered(o)]
    goes_on = any(overlap.is_parent for overlap in usable)
    return sorted(usable, key=lambda o: _score(o, goes_on), reverse=True) if usable[1:] else usable


def follow_parent(entry: Entry, index: Index) -> bool:
    """Moves a call behind its parent if a slow clock put it ahead, and tells whether it did."""
    for key in keys.of_parent(entry) if entry.time else ():
        if index.latest(entry, key):
            return False
        # Only a shorter prompt can be sure not to be waiting for this one.
        if (later := index.following(entry, key)) and later.total < entry.total:
            entry.move(later.at + 1)
            return True
    return False


def _wanted(entry: Entry, outlines: OutlineSource, found: Iterable[Overlap]) -> Iterator[Key]:
    """Calls with a head that is only alike are of no use beside several with the very same."""
    yield from keys.wanted(entry, outlines)
    if sum(_has_same_head(overlap) and _is_warm(overlap) for overlap in found) < CALLS_FOR_A_KEY:
        yield from keys.of_head(entry, outlines)


def _candidates(entry: Entry, index: Index, key: Key) -> list[Entry]:
    """The latest few, and the latest that has answered if none of those has."""
    latest = list(index.recent(entry, key, CALLS_FOR_A_KEY))
    if latest and all(map(entry.overlaps, latest)):
        latest += [old for old in index.recent(entry, key) if not entry.overlaps(old)][:1]
    return latest


def _is_enough(overlap: Overlap) -> bool:
    """No call can have more that matters: it has all that was answered, or the whole head."""
    old, new = overlap.old, overlap.new
    if not overlap.is_parent:
        short = not new.has_reply and new.history_size < _SHORT_BYTES
        return short and _has_same_head(overlap)
    if new.has_reply and (_goes_further(overlap) or _was_not_read(overlap)):
        return False  # It may be from an earlier run of the same script.
    asked = new.last_reply if new.has_reply else new.end
    last = old.hashes[old.end - 1]
    # A note that closes every call may close another user's too.
    ends = last == new.hashes[asked - 1] or (last == new.hashes[-1] and _has_all_answered(overlap))
    return ends and overlap.between(old.head) >= new.bytes_between(new.head, asked)


def _was_just_answered(overlap: Overlap) -> bool:
    """The new call's newest reply follows the old one's last turn, and all before is the same."""
    old, new = overlap.old, overlap.new
    return new.has_reply and overlap.prefix >= old.last_turn == new.answered_turn


def _supersedes(parent: Overlap, other: Overlap) -> bool:
    """Where a script is played again, a call continues the latest run and not an earlier one."""
    is_later = (parent.old.at, parent.old.call.id) > (other.old.at, other.old.call.id)
    return is_later and (parent.opening > other.opening or _goes_further(other))


def _goes_further(overlap: Overlap) -> bool:
    """The old call had the same history, and already a turn behind the newest reply."""
    old, new = overlap.old, overlap.new
    return old.last_turn - old.head >= new.last_turn - new.head and _has_all_answered(overlap)


def _was_not_read(overlap: Overlap) -> bool:
    """The read went past the change in its head, so some other call had stored this one."""
    old, new = overlap.old, overlap.new
    return overlap.prefix < old.head and new.read > new.tokens_before(new.head).likely


def _has_all_answered(overlap: Overlap) -> bool:
    old, new = overlap.old, overlap.new
    answered = new.hashes[new.head : new.last_reply]
    return old.hashes[old.head : old.head + len(answered)] == answered


def _has_same_head(overlap: Overlap) -> bool:
    return overlap.old.head_key == overlap.new.head_key and overlap.old.cache == overlap.new.cache


def _is_warm(overlap: Overlap) -> bool:
    old, new = overlap.old, overlap.new
    lately = (new.idle_since(old) or 0) <= WARM_SECONDS
    return overlap.shared > 0 and lately and old.call.model == new.call.model


def _score(overlap: Overlap, goes_on: bool) -> tuple[float, ...]:
    """The bytes shared. All else only rules out another cache, or breaks a tie."""
    old, new, shared = overlap.old, overlap.new, overlap.shared
    if overlap.is_parent:  # It counts as if nothing in it had changed, and with its reply.
        asked = new.bytes_between(new.head, new.last_reply)
        kept = max(overlap.between(old.head), min(old.history_size, asked))
        shared = min(new.bytes_between(0, new.last_turn) - asked + kept, new.size)
    elif goes_on:  # Another user's history may be alike, but only its opening could be read.
        shared = overlap.opening
    same_cache, named = old.cache == new.cache, old.call.conversation == new.call.conversation
    ties = overlap.shared, named, same_cache, overlap.opening, not new.overlaps(old), old.at
    return overlap.is_parent or same_cache, shared, overlap.is_parent, *ties
