"""Deals the shards of every service among the collectors that are at work.

Pending calls fall into shards by their first turn.
A lease only saves effort: of two collectors that diagnose one call, the later drops its batch.
"""

import secrets
from time import monotonic

from sqlalchemy import select

from cachewhy_collector.store.database import Database
from cachewhy_collector.store.engines.bulk import upsert
from cachewhy_collector.store.records.pending import SHARDS
from cachewhy_collector.store.tables import SEAT

_BEAT_SECONDS, _SILENT_SECONDS = 2, 7


class Lease:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._seat, self._beat_due = 0, 0.0
        # Each seat's beat, and when we saw it change. No two clocks need agree.
        self._heard: dict[int, tuple[int, float]] = {}

    def shards(self) -> range:
        """None without a seat, as for a second collector on SQLite."""
        seats = (self._seat, *range(SHARDS))
        seat = next((n for n in seats if self._database.claim(f"diagnosis {n}")), None)
        if seat is None:
            return range(0)
        self._seat, now = seat, monotonic()
        if now >= self._beat_due:
            self._beat(now)
        heard = (n for n, (_, at) in self._heard.items() if now - at < _SILENT_SECONDS)
        at_work = sorted({seat, *heard})
        return range(at_work.index(seat), SHARDS, len(at_work))

    def _beat(self, now: float) -> None:
        with self._database.write() as connection:
            upsert(connection, SEAT, [{"number": self._seat, "beat": secrets.randbits(63)}])
            for number, beat in connection.execute(select(SEAT.c.number, SEAT.c.beat)):
                if self._heard.setdefault(number, (beat, float("-inf")))[0] != beat:
                    self._heard[number] = beat, now
        self._beat_due = now + _BEAT_SECONDS
