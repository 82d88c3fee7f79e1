"""One service's calls, by the keys that later calls look for them under."""

from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from math import inf
from operator import attrgetter

from msgspec.msgpack import encode
from xxhash import xxh3_64_intdigest

from cachewhy_collector.diagnosis.entry import Entry, Key
from cachewhy_collector.diagnosis.matching import postings
from cachewhy_collector.diagnosis.matching.postings import HORIZON, SECOND, SKEW, Posting

_CANDIDATES = 16
_OWN_BITS = 41
# One pass holds so many calls of a service, at a few KB each.
MOST_HELD = 1_000_000


class Index(ABC):
    def recent(self, entry: Entry, key: Key, count: int = _CANDIDATES) -> Iterator[Entry]:
        """The latest calls under `key` that `entry` may be compared with, newest first.

        Nothing is looked up until the first is asked for, and so nothing depends on it.
        """
        if key[-1] is not None:
            yield from self._recent(entry, digest(entry, key), count)

    def latest(self, entry: Entry, key: Key) -> Entry | None:
        return next(self.recent(entry, key, 1), None)

    def is_crowded(self, entry: Entry, key: Key) -> bool:
        """The latest calls under this key may have been left out."""
        room = postings.ROOM[digest(entry, key) & 1]
        found = list(self.recent(entry, key, room))
        return len(found) == room and found[0].at - found[-1].at < SKEW + postings.SLOT

    def has_forgotten(self, entry: Entry, seconds: float) -> bool:
        """The keys of calls within so many seconds before this one are gone."""
        return False

    @abstractmethod
    def following(self, entry: Entry, key: Key) -> Entry | None:
        """The next call under `key`, if a slow clock could have put `entry` ahead of it."""

    @abstractmethod
    def add(self, entry: Entry, keys: Iterable[Key]) -> None: ...

    @abstractmethod
    def _recent(self, entry: Entry, key: int, count: int) -> Iterable[Entry]: ...


class MemoryIndex(Index):
    """Takes calls in order, and holds them up to the horizon, as far as there is room."""

    def __init__(self) -> None:
        self._postings: dict[int, list[Posting]] = {}
        # By version, which here is a serial number.
        self._entries: dict[int, Entry] = {}
        self._added: deque[tuple[Posting, list[int]]] = deque()
        self._serial = 0
        # The start of the last call that there was no more room for.
        self._forgotten_at = -inf
        # The calls that have been read, and whose turn has not come.
        self._expected = defaultdict[int, dict[Entry, None]](dict)

    def expect(self, entry: Entry, keys: Iterable[int]) -> None:
        for key in keys:
            self._expected[key][entry] = None

    def arrive(self, entry: Entry, keys: Iterable[int]) -> None:
        for key in keys:
            del self._expected[key][entry]
            if not self._expected[key]:
                del self._expected[key]

    def following(self, entry: Entry, key: Key) -> Entry | None:
        until = round((entry.call.started or 0) * SECOND) + SKEW
        later = [e for e in self._expected.get(digest(entry, key), ()) if e.at <= until]
        return min(later, key=attrgetter("at"), default=None)

    def add(self, entry: Entry, keys: Iterable[Key]) -> None:
        self._serial += 1
        posting, kept = Posting(entry.at, f"{self._serial:010x}", entry.ended, self._serial), []
        for key in {digest(entry, key) for key in keys}:
            if (known := self._postings.get(key)) is None:
                self._postings[key] = [posting]
            elif postings.add(known, key, posting):
                continue
            kept.append(key)
        self._entries[self._serial] = entry
        self._added.append((posting, kept))
        while self._added[0][0].at < entry.at - HORIZON:
            self._drop(*self._added.popleft())
        if len(self._added) > MOST_HELD:
            self._forgotten_at = self._added[0][0].at
            self._drop(*self._added.popleft())

    def has_forgotten(self, entry: Entry, seconds: float) -> bool:
        return self._forgotten_at >= entry.at - seconds * SECOND

    def _recent(self, entry: Entry, key: int, count: int) -> Iterable[Entry]:
        if not (known := self._postings.get(key)):
            return ()
        # Behind all that were added, though they began in the same instant.
        found = postings.latest(known, key, Posting(entry.at, "~"), count).postings
        return [self._entries[posting.version] for posting in found]

    def _drop(self, posting: Posting, keys: list[int]) -> None:
        del self._entries[posting.version]
        for key in keys:
            if posting in (known := self._postings.get(key, [])):
                known.remove(posting)
                if not known:
                    del self._postings[key]


def digest(entry: Entry, key: Key) -> int:
    """The same in every process, and different in each scope.

    Keys that lead with the same hash lie together, so that the store writes fewer pages.
    """
    kind, lead = key[0], key[1]
    own: int = xxh3_64_intdigest(encode(key), 0 if kind == "any" else entry.scope) >> 2 << 1
    if isinstance(lead, int):
        return (lead << _OWN_BITS | own % (1 << _OWN_BITS)) % 2**63
    return own | int(kind == "conversation")
