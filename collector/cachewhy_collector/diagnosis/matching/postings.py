"""Which calls a key brings up. Memory and the store share these rules, and so their verdicts.

A key that all calls have, such as a system prompt, keeps only a sample of each half-minute. The
sample is of short calls, which arrive first, so that later arrivals seldom change it.
"""

from bisect import bisect_left, bisect_right
from operator import attrgetter

from msgspec import Struct

# Times here are in microseconds.
SECOND = 1_000_000
HORIZON = 24 * 3600 * SECOND
SLOT = 30 * SECOND
# A full slot is read this many slots later, when its sample has arrived.
LAG = 2
# How far a host's clock may be behind another's.
SKEW = LAG * SLOT
# A key's lowest bit chooses its room: a conversation needs its very latest calls.
ROOM = 16, 256

_AT, _ENDED = attrgetter("at"), attrgetter("ended")


class Posting(Struct, frozen=True, order=True, array_like=True, gc=False):
    """A call under a key. A key's postings are a sorted list."""

    at: int
    id: str
    ended: int = 0
    # Changes with anything that a later call may read of this one.
    version: int = 0


class Found(Struct, gc=False):
    postings: list[Posting]
    # Only a change between these times can alter it, or one in whether the lagged slot is full.
    since: int
    until: int
    # It came from the lagged slot alone.
    sampled: bool = False


def latest(postings: list[Posting], key: int, place: Posting, count: int) -> Found:
    """Those that a call at `place` is compared with, newest first."""
    if len(postings) >= ROOM[key & 1]:
        lagged = place.at // SLOT - LAG
        start, end = _bounds(postings, lagged)
        if end - start >= ROOM[key & 1]:
            since = postings[end - count].at if end - start >= count else lagged * SLOT
            found = postings[max(start, end - count) : end][::-1]
            return Found(found, since, (lagged + 1) * SLOT - 1, sampled=True)
    oldest, end = place.at - HORIZON, bisect_left(postings, place)
    found = postings[end - count if end > count else 0 : end][::-1]
    while found and found[-1].at < oldest:
        found.pop()
    return Found(found, found[-1].at if len(found) == count else oldest, place.at)


def following(postings: list[Posting], place: Posting) -> Found:
    """The next one, if a slow clock could have put `place` ahead of it."""
    start, until = bisect_left(postings, place), place.at + SKEW
    return Found([p for p in postings[start : start + 1] if p.at <= until], place.at, until)


def add(postings: list[Posting], key: int, new: Posting) -> list[Posting]:
    """Returns those that are left out, as too many of their slot began and ended before them."""
    room = ROOM[key & 1]
    if len(postings) < room:
        postings.insert(bisect_left(postings, new), new)
        return []
    start, end = _bounds(postings, new.at // SLOT)
    place = bisect_left(postings, new, start, end)
    ends = sorted(map(_ENDED, postings[start:place]))
    if bisect_right(ends, new.ended) >= room:
        return [new]
    kept, left_out = list[Posting](), list[Posting]()
    for posting in (new, *postings[place:end]):
        ends.insert(rank := bisect_right(ends, posting.ended), posting.ended)
        (kept if rank < room else left_out).append(posting)
    postings[place:end] = kept
    return left_out


def slot(postings: list[Posting], number: int) -> list[Posting]:
    if postings and postings[0].at // SLOT == number == postings[-1].at // SLOT:
        return postings[:]
    return postings[slice(*_bounds(postings, number))]


def is_full(sample: list[Posting], key: int) -> bool:
    return len(sample) >= ROOM[key & 1]


def _bounds(postings: list[Posting], number: int) -> tuple[int, int]:
    start = bisect_left(postings, number * SLOT, key=_AT)
    return start, bisect_left(postings, (number + 1) * SLOT, start, key=_AT)
