"""The diagnosis's index, on the store. Memory only spares it the loading of recent calls."""

from collections.abc import Collection, Iterable, Iterator

from msgspec.msgpack import encode
from sqlalchemy import Connection
from xxhash import xxh32_intdigest

from cachewhy.host.memo import Memo
from cachewhy_collector.diagnosis.entry import Entry, Key
from cachewhy_collector.diagnosis.matching import keys
from cachewhy_collector.diagnosis.matching.index import Index, digest
from cachewhy_collector.diagnosis.matching.matcher import CALLS_FOR_A_KEY
from cachewhy_collector.diagnosis.matching.postings import SECOND, Posting
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.store import days
from cachewhy_collector.store.days import day_of
from cachewhy_collector.store.matching.filings import Filing
from cachewhy_collector.store.matching.keys import Keys
from cachewhy_collector.store.matching.slots import Lookup, Slots
from cachewhy_collector.store.records import calls
from cachewhy_collector.store.records.outlines import StoredOutlines

# By service, id and version, so that none is ever out of date.
Entries = Memo[tuple[str, str, int], Entry]
REMEMBERED_BYTES = 10_000_000


class StoredIndex(Index):
    """Serves one batch, from one snapshot."""

    def __init__(
        self, connection: Connection, outlines: StoredOutlines, rules: Rules, remembered: Entries
    ) -> None:
        self._connection, self._outlines, self._rules = connection, outlines, rules
        self._service, self._remembered = outlines.service, remembered
        self._forgotten = days.forgotten(connection, self._service)
        self._entries: dict[Posting, Entry | None] = {}
        self.slots = Slots(Keys(connection, self._service))
        # The place and the keys of each call that was added.
        self.filed: dict[str, Filing] = {}

    def fetch(self, likely: Iterable[tuple[Entry, Iterable[Key]]]) -> None:
        """Reads ahead under these keys, with the calls there that may be parents."""
        lookups, parents = list[Lookup](), list[Lookup]()
        for entry, own in likely:
            place = Posting(entry.at, entry.call.id)
            lookups += (mine := [Lookup(digest(entry, key), place, CALLS_FOR_A_KEY) for key in own])
            parents += mine if entry.has_reply or entry.history_is_held else ()
        self.slots.fetch(lookups)
        self._load([found for lookup in parents for found in self.slots.peek(lookup).postings])

    def withdraw(self, id: str, filing: Filing) -> None:
        self.slots.edit(filing.keys, Posting(filing.at, id), add=False)

    def add(self, entry: Entry, keys: Iterable[Key]) -> None:
        own, id = sorted({digest(entry, key) for key in keys}), entry.call.id
        posting = Posting(entry.at, id, entry.ended, _version(entry))
        self.slots.edit(own, posting, add=True)
        self.filed[id] = Filing(entry.at, own)
        self._entries[posting] = self._remember(entry, posting.version)

    def following(self, entry: Entry, key: Key) -> Entry | None:
        return next(self._recent(entry, digest(entry, key), 0), None)

    def has_forgotten(self, entry: Entry, seconds: float) -> bool:
        at = entry.at / SECOND
        return not self._forgotten.isdisjoint((day_of(at - seconds), day_of(at)))

    def _recent(self, entry: Entry, key: int, count: int) -> Iterator[Entry]:
        place = Posting(entry.at, entry.call.id)
        if not self.slots.knows(key):  # The search is a long one, so read all that it may take.
            every = [digest(entry, k) for k in keys.possible(entry, self._outlines)]
            if key in every:
                self.slots.fetch([Lookup(each, place, CALLS_FOR_A_KEY) for each in every])
        self._load(found := self.slots.ask(Lookup(key, place, count)))
        return filter(None, map(self._entries.get, found))

    def _load(self, found: Collection[Posting]) -> None:
        missing = {}
        for posting in found:
            if posting not in self._entries:
                known = self._remembered.get((self._service, posting.id, posting.version))
                self._entries[posting] = known
                if not known:
                    missing[posting.id] = posting
        for stored in calls.by_id(self._connection, self._service, list(missing)):
            if stored.verdict:
                entry, posting = (
                    Entry(stored.call, self._rules.of(stored.call)),
                    missing[stored.call.id],
                )
                if entry.at != posting.at:
                    entry.move(posting.at)
                entry.settle(stored.verdict)
                self._entries[posting] = self._remember(entry, _version(entry))
        if missing:
            loaded = filter(None, map(self._entries.get, missing.values()))
            self._outlines.fetch({hash for entry in loaded for hash in likely_outlined(entry)})

    def _remember(self, entry: Entry, version: int) -> Entry:
        weight = 2000 + 13 * len(entry.kinds)
        return self._remembered.put((self._service, entry.call.id, version), entry, weight)


def likely_outlined(entry: Entry) -> Iterable[int]:
    """The segments whose outlines the diagnosis usually wants: also a first call's messages."""
    return entry.hashes[entry.tools : entry.head if entry.has_reply else None]


def _version(entry: Entry) -> int:
    return xxh32_intdigest(encode((entry.at, entry.call, entry.verdict)))
