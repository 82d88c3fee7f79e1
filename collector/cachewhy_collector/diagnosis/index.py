"""Recent calls, oldest first, and the keys under which later calls look for them."""

from collections import deque
from collections.abc import Hashable, Iterator
from heapq import nlargest

from cachewhy.outline import Line
from cachewhy_collector.diagnosis.entry import Entry, OutlineSource
from cachewhy_collector.diagnosis.similarity import system_lines, turn_lines
from cachewhy_collector.diagnosis.verdict import Relation

HORIZON_SECONDS = 24 * 3600
MAX_CALLS = 50_000
_CANDIDATES = 16


class Index:
    """Calls are added in the order they started, and can be taken back in reverse."""

    def __init__(self, outlines: OutlineSource) -> None:
        self._outlines = outlines
        self._entries: deque[Entry] = deque()
        self._by_key: dict[Hashable, list[Entry]] = {}

    def recent(self, entry: Entry, *key: Hashable, count: int = _CANDIDATES) -> list[Entry]:
        """The latest calls under `key` that `entry` may be compared with, newest first."""
        found = self._by_key.get(_scoped(entry, key), [])[: -count - 1 : -1]
        return [e for e in found if (entry.idle_since(e) or 0) <= HORIZON_SECONDS]

    def add(self, entry: Entry) -> None:
        entry.keys = list({_scoped(entry, key) for key in self._keys(entry)})
        for key in entry.keys:
            self._by_key.setdefault(key, []).append(entry)
        self._entries.append(entry)
        if len(self._entries) > MAX_CALLS:
            self._drop(self._entries.popleft(), 0)

    def rewind(self, started: float) -> None:
        """Forget the calls that started at or after `started`."""
        while self._entries and (self._entries[-1].call.started or 0) >= started:
            self._drop(self._entries.pop(), -1)

    def _drop(self, entry: Entry, end: int) -> None:
        for key in entry.keys:
            del self._by_key[key][end]
            if not self._by_key[key]:
                del self._by_key[key]

    def _keys(self, entry: Entry) -> Iterator[tuple[Hashable, ...]]:
        call, verdict = entry.call, entry.verdict
        yield "server", call.host, call.port, call.served_model
        yield "conversation", verdict.conversation
        if verdict.relation is Relation.PARENT:
            yield from (("changed", change.source) for change in verdict.changes)
        if call.response_id:
            yield "response", call.response_id
        if call.caching.thread is not None:
            yield "thread", call.caching.thread
        if call.previous_response_id:
            return
        yield "head", entry.head_key
        yield "history", entry.history_key
        yield "whole", entry.head_key, entry.history_key
        yield "opening", entry.hashes[: entry.head + 1]
        turn = entry.hashes[max(entry.last_reply, entry.last_turn - 1) : entry.end]
        yield from (("turn", segment) for segment in {*turn[:3], *turn[-3:]})
        if entry.has_reply:
            yield "stem", entry.history_up_to(entry.last_turn)
            yield "after", verdict.earlier_call
            return
        lines = turn_lines(entry, self._outlines)
        yield from (("line", line.shape) for line in landmarks(lines))
        yield from (("like", line.shape) for line in longest(system_lines(entry, self._outlines)))


def longest(lines: list[Line]) -> list[Line]:
    """A few lines that a text much like this one probably has too."""
    return nlargest(4, lines, key=lambda line: line.size)


def landmarks(lines: list[Line]) -> list[Line]:
    return [*lines[:2], *lines[-3:], *longest(lines)]


def _scoped(entry: Entry, key: tuple[Hashable, ...]) -> int:
    return hash((entry.call.key_id, entry.call.environment, key))
