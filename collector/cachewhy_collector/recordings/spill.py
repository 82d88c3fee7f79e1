"""Holds more values than fit in memory, for files of any size."""

import sqlite3
import weakref
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, Generic, TypeVar

import msgspec

from cachewhy.model.outline import Outlines, Section, assembled
from cachewhy_collector.recordings.files import UnusableInput

V = TypeVar("V")
HELD_BYTES = 64_000_000
_LATEST_OUTLINES = 64


class SpillFile(Generic[V]):
    """Values by number. Whenever they outgrow `HELD_BYTES`, they move to a nameless temporary file.

    `weigh` estimates the bytes that a value takes in memory.
    """

    def __init__(self, type: Any, weigh: Callable[[V], int]) -> None:
        self._decode, self._weigh = msgspec.msgpack.Decoder(type).decode, weigh
        self.held: dict[int, V] = {}
        self._unsaved: list[int] = []
        self._weight = 0

    def put(self, key: int, value: V) -> None:
        self._hold(key, value)
        self._unsaved.append(key)

    def get(self, key: int) -> V | None:
        if (value := self.held.get(key)) is None:
            for (body,) in self._file.execute("SELECT body FROM spill WHERE key = ?", (key,)):
                value = self._decode(body)
            if value is not None:
                self._hold(key, value)
        return value

    def _hold(self, key: int, value: V) -> None:
        if self._weight > HELD_BYTES:
            self._save()
            self.held, self._unsaved, self._weight = {}, [], 0
        self.held[key] = value
        self._weight += self._weigh(value)

    def _save(self) -> None:
        rows = ((key, msgspec.msgpack.encode(self.held[key])) for key in sorted(self._unsaved))
        try:
            with self._file:
                self._file.executemany("REPLACE INTO spill VALUES (?, ?)", rows)
        except sqlite3.OperationalError as error:
            advice = "Set TMPDIR to a folder with as much room as the files take."
            raise UnusableInput(f"Cannot write a temporary file ({error}). {advice}") from error

    @cached_property
    def _file(self) -> sqlite3.Connection:
        file = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, file.close)
        file.execute("PRAGMA journal_mode = OFF")
        file.execute("CREATE TABLE spill (key INTEGER PRIMARY KEY, body BLOB)")
        return file


class SpilledOutlines:
    """Outlines by segment hash. A section is kept once, however many segments hold it."""

    def __init__(self) -> None:
        self.segments = SpillFile[tuple[int, ...]](
            tuple[int, ...], lambda keys: 400 + 16 * len(keys)
        )
        self._sections = SpillFile[Section](Section, lambda s: 300 + 300 * len(s.lines) + s.size)
        # Each call is compared with the same few as the call before it.
        keys, section = self.segments.get, self._sections.get
        self.get = lru_cache(_LATEST_OUTLINES)(lambda segment: assembled(keys(segment), section))

    def add(self, outlines: Outlines) -> None:
        self.get.cache_clear()
        for segment, keys in outlines.segments.items():
            self.segments.put(segment, keys)
        for key, section in outlines.sections.items():
            if self._sections.held.get(key) != section:
                self._sections.put(key, section)
