"""A batch's view of the stored postings, with its own changes and the calls that these outdate."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from operator import itemgetter

import msgspec
from msgspec import Struct

from cachewhy_collector.diagnosis.matching import postings
from cachewhy_collector.diagnosis.matching.postings import (
    HORIZON,
    LAG,
    SLOT,
    Found,
    Posting,
    is_full,
)
from cachewhy_collector.store.matching.keys import Keys, Role

_HORIZON_SLOTS = HORIZON // SLOT
# A lookup reads back in these steps, until it has enough.
_REACHES = 128, _HORIZON_SLOTS
# Changes within this many slots share a query.
_NEAR_SLOTS = 8

# A key and the number of a slot.
_Place = tuple[int, int]
# A call's id, and the times between which a change outdates it.
_Want = tuple[str, int, int]
# True adds the posting, and False withdraws it.
_Edit = tuple[Posting, bool]


class Lookup(Struct, gc=False):
    key: int
    place: Posting
    # 0 asks for the posting that follows.
    count: int


class _Stretch(Struct, gc=False):
    """What was done for calls that started in a few neighbouring slots."""

    first: int
    last: int
    # For each key, the slot from which it is known up to `last`.
    known: dict[int, int] = {}
    edits: list[tuple[Collection[int], _Edit]] = []
    # For each key, the edits that have not taken effect.
    waiting: dict[int, list[_Edit]] = {}
    lookups: list[tuple[Lookup, Found]] = []


_SINCE = itemgetter(1)
_encode = msgspec.msgpack.encode
_decode_postings = msgspec.msgpack.Decoder(list[Posting]).decode
_decode_wants = msgspec.msgpack.Decoder(list[_Want]).decode


class Slots:
    """Takes stretches in order. Set `keys` before each use."""

    def __init__(self, keys: Keys) -> None:
        self.keys = keys
        # How many postings it has read.
        self.weight = 0
        self._postings = defaultdict[int, list[Posting]](list)
        self._stored: dict[_Place, list[Posting]] = {}
        self._edited: set[_Place] = set()
        self._left_out = defaultdict[_Place, list[Posting]](list)
        self._withdrawn = defaultdict[_Place, list[Posting]](list)
        self._stretches: list[_Stretch] = []

    def begin(self, first: int, last: int) -> None:
        """For calls that started between these times."""
        self._begin(first // SLOT - LAG, last // SLOT + LAG)

    def edit(self, keys: Collection[int], posting: Posting, *, add: bool) -> None:
        """Takes effect when the key is next read."""
        waiting, edit = self._now.waiting, (posting, add)
        self._now.edits.append((keys, edit))
        for key in keys:
            waiting.setdefault(key, []).append(edit)

    def knows(self, key: int) -> bool:
        return key in self._now.known

    def fetch(self, lookups: Sequence[Lookup]) -> None:
        """Reads what these will need in a few queries. They come in order."""
        now = self._now
        self._fetch_near({lookup.key for lookup in lookups})
        # What suffices for a key's earliest lookup will do for most others.
        lookups = list({(x.key, x.count): x for x in reversed(lookups)}.values())
        for reach in _REACHES:
            first = now.first - reach
            lookups = [x for x in lookups if not self._suffices(x, self.peek(x))]
            if not (short := {x.key for x in lookups if now.known[x.key] > first}):
                continue
            count = max(lookup.count for lookup in lookups)
            last = max(now.known[key] for key in short) - 1
            rows = self.keys.read(Role.POSTINGS, short, first, last, newest=count)
            self._take(rows)
            slots = defaultdict[int, list[int]](list)
            for key, slot, _ in rows:
                slots[key].append(slot)
            cut = {key: min(now.known[key], *own) for key, own in slots.items() if own[count - 1 :]}
            now.known |= dict.fromkeys(short, first) | cut

    def peek(self, lookup: Lookup) -> Found:
        """From what has been read so far."""
        if not lookup.count:
            return postings.following(self._postings[lookup.key], lookup.place)
        return postings.latest(self._postings[lookup.key], lookup.key, lookup.place, lookup.count)

    def ask(self, lookup: Lookup) -> list[Posting]:
        """Notes that the call depends on the answer."""
        self._now.lookups.append((lookup, answer := self._answer(lookup)))
        return answer.postings

    def end(self) -> None:
        self._fetch_near(self._now.waiting)
        for key in list(self._now.waiting):
            self._apply(key)

    def afresh(self, keys: Keys) -> "Slots":
        """The same changes and lookups, on what the store holds now."""
        fresh = Slots(keys)
        for old in self._stretches:
            fresh._begin(old.first, old.last)
            fresh._now.lookups = old.lookups
            for own, (posting, add) in old.edits:
                fresh.edit(own, posting, add=add)
            fresh.end()
            fresh.fetch([lookup for lookup, _ in old.lookups])
            for lookup, _ in old.lookups:
                fresh._answer(lookup)
        return fresh

    def save(self, turn: int, diagnosed: Collection[str]) -> set[str]:
        """Returns the calls that need another diagnosis. Only one batch at a time may save."""
        changed = {
            place: now
            for place in self._edited
            if (now := postings.slot(self._postings[place[0]], place[1])) != self._stored[place]
        }
        self.keys.write(Role.POSTINGS, 0, [(*at, 0, _encode(now)) for at, now in changed.items()])
        left_out = [(*place, 0, _encode(own)) for place, own in self._left_out.items()]
        self.keys.write(Role.LEFT_OUT, turn, left_out)
        outdated = {*self._wanting(changed), *self._sampling(changed)}.difference(diagnosed)
        return outdated | set(self._given_room()) | self._save_wants(turn)

    def _answer(self, lookup: Lookup) -> Found:
        now, key = self._now, lookup.key
        if key not in now.known:
            self.fetch([lookup])
        if key in now.waiting:
            self._apply(key)
        while not self._suffices(lookup, answer := self.peek(lookup)):
            self.fetch([lookup])
        return answer

    def _begin(self, first: int, last: int) -> None:
        self._now = _Stretch(first, last)
        self._stretches.append(self._now)

    def _fetch_near(self, keys: Iterable[int]) -> None:
        now = self._now
        new = [key for key in keys if key not in now.known]
        self._take(self.keys.read(Role.POSTINGS, new, now.first, now.last))
        now.known.update(dict.fromkeys(new, now.first))

    def _take(self, rows: Iterable[tuple[int, int, bytes]]) -> None:
        for key, slot, body in rows:
            if (key, slot) not in self._stored:
                self._stored[key, slot] = found = _decode_postings(body)
                start = bisect_left(known := self._postings[key], Posting(slot * SLOT, ""))
                known[start:start] = found
                self.weight += len(found)

    def _suffices(self, lookup: Lookup, answer: Found) -> bool:
        return answer.since // SLOT >= self._now.known[lookup.key]

    def _apply(self, key: int) -> None:
        known = self._postings[key]
        for posting, add in self._now.waiting.pop(key):
            place = key, posting.at // SLOT
            self._edited.add(place)
            self._stored.setdefault(place, [])
            if add:
                if left_out := postings.add(known, key, posting):
                    self._left_out[place] += left_out
            elif (at := bisect_left(known, posting)) < len(known) and known[at].id == posting.id:
                if is_full(postings.slot(known, place[1]), key):
                    self._withdrawn[place].append(known[at])
                del known[at]

    def _wanting(self, changed: dict[_Place, list[Posting]]) -> Iterator[str]:
        """The calls that looked where something has changed."""
        slots, near = defaultdict[int, list[int]](list), defaultdict[int, set[int]](set)
        for key, slot in changed:
            slots[key].append(slot)
            near[slot - slot % _NEAR_SLOTS].add(key)

        @cache
        def changes(key: int) -> tuple[list[int], set[int]]:
            """Their times, and the slots that have become full or ceased to be."""
            pairs = [(slot, self._stored[key, slot], changed[key, slot]) for slot in slots[key]]
            times = sorted([p.at for _, was, now in pairs for p in set(was) ^ set(now)])
            return times, {n for n, was, now in pairs if is_full(was, key) != is_full(now, key)}

        for first, some in near.items():
            stop = first + _NEAR_SLOTS
            rows = self.keys.read(Role.WANTS, some, first, stop + _HORIZON_SLOTS, since=stop * SLOT)
            for key, slot, body in rows:
                own, flipped = changes(key)
                if (every := slot - LAG in flipped) or own[0] < (slot + 1) * SLOT:
                    for id, since, until in _decode_wants(body):
                        if every or bisect_left(own, since) < bisect_left(own, until + 1):
                            yield id

    def _sampling(self, changed: dict[_Place, list[Posting]]) -> Iterator[str]:
        """The calls that read a sample which has changed."""
        sampled = defaultdict(list)
        for (key, slot), now in changed.items():
            if (was := self._stored[key, slot]) and is_full(was, key):
                latest = max([posting.at for posting in set(was) ^ set(now)])
                sampled[slot, latest if is_full(now, key) else (slot + 1) * SLOT].append(key)
        for (slot, latest), keys in sampled.items():
            for _, _, body in self.keys.read(Role.SAMPLERS, keys, slot, slot, since=latest):
                yield from (id for id, since, _ in _decode_wants(body) if since <= latest)

    def _given_room(self) -> Iterator[str]:
        """The calls that were left out of a slot, and would not be now."""
        for (key, slot), withdrawn in self._withdrawn.items():
            now = postings.slot(self._postings[key], slot)
            seated = {(posting.id, posting.at, posting.ended) for posting in now}
            if any((p.id, p.at, p.ended) not in seated for p in withdrawn):
                for _, _, body in self.keys.read(Role.LEFT_OUT, [key], slot, slot):
                    for p in _decode_postings(body):
                        is_out = (p.id, p.at, p.ended) not in seated
                        if is_out and p not in postings.add(list(now), key, p):
                            yield p.id

    def _save_wants(self, turn: int) -> set[str]:
        """Returns the calls whose answers have changed since they asked."""
        outdated = set()
        wants, samplers = (defaultdict[_Place, set[_Want]](set) for _ in range(2))
        for lookup, seen in [each for stretch in self._stretches for each in stretch.lookups]:
            id, now = lookup.place.id, self.peek(lookup)
            if now.postings != seen.postings:
                outdated.add(id)
            places = samplers if now.sampled else wants
            places[lookup.key, now.until // SLOT].add((id, now.since, now.until))
        # These also depend on the lagged slot's not being full.
        rows = [
            (key, slot, min((slot - LAG) * SLOT, *map(_SINCE, own)), _encode(own))
            for (key, slot), own in wants.items()
        ]
        self.keys.write(Role.WANTS, turn, rows)
        rows = [(*place, min(map(_SINCE, own)), _encode(own)) for place, own in samplers.items()]
        self.keys.write(Role.SAMPLERS, turn, rows)
        return outdated
