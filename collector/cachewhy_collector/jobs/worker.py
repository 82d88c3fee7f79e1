"""Diagnoses each call when it arrives, and again only if something that it looked for changes."""

import logging
from collections import defaultdict
from collections.abc import Collection
from threading import Event, Thread
from time import monotonic

from msgspec import Struct
from sqlalchemy import Connection

from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.jobs import conversations
from cachewhy_collector.jobs.batch import Batch
from cachewhy_collector.jobs.lease import Lease
from cachewhy_collector.jobs.reviewer import Reviewer
from cachewhy_collector.store import services
from cachewhy_collector.store.advice import reviews
from cachewhy_collector.store.database import Database, Unavailable
from cachewhy_collector.store.matching.index import REMEMBERED_BYTES, Entries
from cachewhy_collector.store.records import pending
from cachewhy_collector.store.records.outlines import Memory, StoredOutlines
from cachewhy_collector.store.records.pending import Urgency

log = logging.getLogger("cachewhy")

_BATCH_CALLS = 2000
_IDLE_SECONDS = 0.25
# After a batch of new calls, so that the next has more than a few.
_GATHER_SECONDS = 0.75
_UNAVAILABLE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 5.0
_FAILED_SECONDS = 60
# The search for outlines that have come waits this many times as long as the last one took.
_OUTLINE_REST = 20


class _Service(Struct):
    outlines: StoredOutlines | None = None
    # The fencing token that we left.
    turn: int | None = None
    retry_due: float = 0
    outlines_due: float = 0
    outlines_unchecked: bool = False


class Worker:
    def __init__(self, database: Database, rules: Rules) -> None:
        self._database, self._rules = database, rules
        self._services = defaultdict[str, _Service](_Service)
        self._memory, self._entries = Memory(), Entries(REMEMBERED_BYTES)
        self._lease, self._reviewer = Lease(database), Reviewer(database, rules)
        self._stopping = Event()
        self._thread = Thread(target=self._run, name="diagnosis", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def settle(self) -> None:
        """Diagnose until no call waits, and bring the plans up to date."""
        while self.step() or conversations.renew_some(self._database, self._rules):
            pass
        self._reviewer.step(due_only=False)

    def step(self) -> bool:
        """Diagnose a batch of each service's calls, in any shard, and tell if there were any."""
        return self._step(due_only=False) is not None

    def _step(self, *, due_only: bool) -> float | None:
        """Returns how long to wait for more, or None if there was nothing to do."""
        for service, own in self._services.items():
            if own.outlines_unchecked and not (due_only and monotonic() < own.outlines_due):
                with self._database.write() as connection:
                    if services.take_turn(connection, service):
                        self._check_outlines(connection, service)
                    own.outlines_unchecked = False
        with self._database.read() as connection:
            names = pending.services(connection)
        pauses = []
        for service in names:
            if not (shards := self._lease.shards()):
                break
            if monotonic() < self._services[service].retry_due:
                continue
            try:
                pauses.append(self._batch(service, shards if due_only else range(pending.SHARDS)))
            except Unavailable:
                raise
            except Exception:
                log.exception("The diagnosis of %r failed, and will try again.", service)
                self._services[service].retry_due = monotonic() + _FAILED_SECONDS
        return min([pause for pause in pauses if pause is not None], default=None)

    def _run(self) -> None:
        pause = 0.0
        while not self._stopping.wait(pause):
            try:
                began, wait = monotonic(), self._step(due_only=True)
                if wait != 0:
                    self._reviewer.step(due_only=True)
                    if self._database.claim("conversations"):
                        conversations.renew_some(self._database, self._rules)
            except Unavailable as error:
                log.warning("The diagnosis waits for the database: %s.", error)
                pause = min(max(_UNAVAILABLE_SECONDS, 2 * pause), _LONGEST_PAUSE_SECONDS)
            except Exception:
                log.exception("The diagnosis failed, and will try again.")
                pause = _LONGEST_PAUSE_SECONDS
            else:
                pause = _IDLE_SECONDS if wait is None else max(began + wait - monotonic(), 0)

    def _batch(self, service: str, shards: Collection[int]) -> float | None:
        own = self._services[service]
        with self._database.read() as connection:
            if not (marks := pending.oldest(connection, service, shards, _BATCH_CALLS)):
                return None
            if (seen := services.fencing_token(connection, service)) is None:
                return None
            if not (own.outlines and services.is_same_service(own.turn, seen)):
                own.outlines = StoredOutlines(connection, service, self._memory)
            batch = Batch(connection, own.outlines, self._rules, self._entries)
            batch.diagnose(marks)
        with self._database.write() as connection:
            turn = services.take_turn(connection, service)
            if turn is None or not services.is_same_service(seen, turn):
                return 0
            batch.save(connection, turn, overtaken=turn != seen + 1)
            reviews.set_stale(connection, service)
            own.outlines_unchecked = True
            if monotonic() >= own.outlines_due:
                self._check_outlines(connection, service)
        own.turn = turn
        new = sum(mark.reason == Urgency.ARRIVED for mark in marks)
        caught_up = (
            len(batch.done) == len(marks) < _BATCH_CALLS and len(marks) - new <= _BATCH_CALLS // 4
        )
        return _GATHER_SECONDS if new and caught_up else 0

    def _check_outlines(self, connection: Connection, service: str) -> None:
        own, began = self._services[service], monotonic()
        pending.mark_outlined(connection, service)
        own.outlines_due = monotonic() + _OUTLINE_REST * (monotonic() - began)
        own.outlines_unchecked = False
