"""Diagnoses stored calls. Spans leave when calls end, so a parent often arrives after its child.

Ingest marks a second as dirty. The worker takes its diagnoser back to that second, and replays.
"""

import logging
from collections.abc import Iterable
from threading import Event, Thread
from time import monotonic, thread_time
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, delete, func, select
from sqlalchemy.exc import SQLAlchemyError

from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.replay import Replay
from cachewhy_collector.review import review
from cachewhy_collector.store import calls, days, reviews, services
from cachewhy_collector.store.bulk import insert_new
from cachewhy_collector.store.calls import (
    HORIZON_MINUTES,
    first_id,
    first_id_in,
    minute_of,
    second_of,
)
from cachewhy_collector.store.database import Database, Unavailable
from cachewhy_collector.store.reviews import Review
from cachewhy_collector.store.tables import AWAITED, CALL, DIRTY, PIECE, SERVICE

log = logging.getLogger("cachewhy")

_PAGE_CALLS = 2000
_PAUSE_SECONDS = 0.25
_UNAVAILABLE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 5.0
_FAILED_SECONDS = 60
# A service that is quiet for this long gives its diagnoser's memory back.
_IDLE_SECONDS = 1800
# A review waits this many times as long as the last one took.
_REVIEW_REST = 30
# A long call makes a step repeat those that started after it. Fewer steps repeat less.
_REPEAT_REST = 20


class _Kept(NamedTuple):
    replay: Replay
    # While this is the service's turn, nobody else has changed its verdicts.
    turn: int
    since: float


class Worker:
    def __init__(self, database: Database, rules: Rules) -> None:
        self._database = database
        self._rules = rules
        self._kept: dict[str, _Kept] = {}
        self._retry_due: dict[str, float] = {}
        self._review_due: dict[str, float] = {}
        self._repeated_seconds = 0.0
        self._stopping = Event()
        self._thread = Thread(target=self._run, name="diagnosis", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def settle(self) -> None:
        """Diagnose until nothing is dirty, and bring the plans up to date."""
        while self.step():
            pass
        self._review(due_only=False)

    def step(self) -> bool:
        """Diagnose a page of each dirty service's calls, and tell whether some are behind."""
        now = monotonic()
        self._kept = {s: kept for s, kept in self._kept.items() if now - kept.since < _IDLE_SECONDS}
        with self._database.read() as connection:
            known = DIRTY.c.service.in_(select(SERVICE.c.service))
            dirty = connection.scalars(select(DIRTY.c.service).where(known).distinct()).all()
        behind = False
        for service in self._claimed(s for s in dirty if now >= self._retry_due.get(s, 0)):
            try:
                behind |= self._page(service)
            except Unavailable:
                raise
            except Exception:
                log.exception("The diagnosis of %r failed, and will try again.", service)
                self._retry_due[service] = monotonic() + _FAILED_SECONDS
        return behind

    def _run(self) -> None:
        pause = 0.0
        while not self._stopping.wait(pause):
            self._repeated_seconds = 0
            try:
                behind = self.step()
                if not behind:
                    self._review(due_only=True)
            except Unavailable as error:
                log.warning("The diagnosis waits for the database: %s.", error)
                pause = min(max(_UNAVAILABLE_SECONDS, 2 * pause), _LONGEST_PAUSE_SECONDS)
            except Exception:
                log.exception("The diagnosis failed, and will try again.")
                pause = _LONGEST_PAUSE_SECONDS
            else:
                rest = max(_PAUSE_SECONDS, _REPEAT_REST * self._repeated_seconds)
                pause = 0 if behind else min(rest, _LONGEST_PAUSE_SECONDS)

    def _claimed(self, names: Iterable[str]) -> Iterable[str]:
        """Claimed one at a time, so that collectors with less to do get more of them."""
        return (name for name in names if self._database.claim(f"diagnosis of {name}"))

    def _review(self, *, due_only: bool) -> None:
        with self._database.read() as connection:
            stale = reviews.stale_services(connection)
        due = (s for s in stale if not due_only or monotonic() >= self._review_due.get(s, 0))
        for service in self._claimed(due):
            began = monotonic()
            with self._database.read() as connection:
                changes = reviews.changes_of(connection, service)
                made = self._try_review(connection, service)
            with self._database.write() as connection:
                reviews.save(connection, service, made, changes)
            rest = _REVIEW_REST * (monotonic() - began)
            self._review_due[service] = began + (rest if made else max(rest, _FAILED_SECONDS))

    def _try_review(self, connection: Connection, service: str) -> Review | None:
        try:
            return review(connection, service, self._rules)
        except SQLAlchemyError:
            raise
        except Exception:
            log.exception("The plan for %r failed. Please report this error.", service)
            return None

    def _page(self, service: str) -> bool:
        # Taken out, so that a page that fails leaves no half-advanced diagnoser behind.
        kept = self._kept.pop(service, None)
        with self._database.read() as connection:
            marks = connection.execute(select(DIRTY).where(DIRTY.c.service == service)).all()
            if not marks:
                return False
            seen = services.turn_of(connection, service)
            dirty = min(marks, key=lambda mark: (mark.second, -mark.until))
            if kept and kept.turn == seen and kept.replay.reaches(dirty.second):
                replay = kept.replay
            else:
                replay = Replay(connection, service, self._rules, dirty.second)
            first = replay.start_for(dirty.second)
            last = _page_end(connection, service, first, dirty)
            began = thread_time()
            page = replay.run(connection, first, last)
            repeated = sum(stored.verdict is not None for stored, _ in page) / (len(page) or 1)
            self._repeated_seconds += repeated * (thread_time() - began)
            following = _next_second(connection, service, last)
            closed = days.closed(connection, service, days.day_of(first), days.day_of(last))
        changed = [
            (d.call, new)
            for d, new in page
            if new != d.verdict and days.day_of(d.call.started or 0) not in closed
        ]
        done = [mark for mark in marks if mark.second <= last]
        until = max(
            [mark.until for mark in (dirty, *done)]
            + [minute_of(call.id) + HORIZON_MINUTES for call, _ in changed[-1:]]
        )
        with self._database.write() as connection:
            # A claim ends with its connection, so another collector may have come between.
            if (turn := services.take_turn(connection, service, seen)) is None:
                return True
            calls.save_verdicts(connection, changed)
            replay.rollup.save(connection, first // 60, last // 60, closed)
            # By id, because ingest may have marked the same seconds again meanwhile.
            for start in range(0, len(done), 500):
                ids = [mark.id for mark in done[start : start + 500]]
                connection.execute(delete(DIRTY).where(DIRTY.c.id.in_(ids)))
            if goes_on := following is not None and following // 60 <= until:
                rest = {"service": service, "second": following, "until": until}
                insert_new(connection, DIRTY, [rest])
            insert_new(connection, AWAITED, replay.awaited)
            reviews.set_stale(connection, service)
            arrived = _mark_arrivals(connection, service)
        self._kept[service] = _Kept(replay, turn, monotonic())
        return goes_on or arrived or len(done) < len(marks)


def _page_end(connection: Connection, service: str, first: int, dirty: Row[Any]) -> int:
    """The second in which a page that starts at `first` ends."""
    within = CALL.c.id >= first_id_in(first), CALL.c.id < first_id(dirty.until + 1)
    ids = select(CALL.c.id).where(CALL.c.service == service, *within).order_by(CALL.c.id)
    last = connection.scalar(select(func.max(ids.limit(_PAGE_CALLS).subquery().c.id)))
    return second_of(last) if last else int(dirty.second)


def _next_second(connection: Connection, service: str, second: int) -> int | None:
    later = (CALL.c.service == service, CALL.c.id >= first_id_in(second + 1))
    following = connection.scalar(select(func.min(CALL.c.id)).where(*later))
    return second_of(following) if following else None


def _mark_arrivals(connection: Connection, service: str) -> bool:
    """Marks as dirty the minutes whose awaited pieces have come."""
    same = (PIECE.c.service == AWAITED.c.service, PIECE.c.hash == AWAITED.c.hash)
    arrived = (AWAITED.c.service == service, select(PIECE.c.hash).where(*same).exists())
    # In one statement, or a piece that is committed between two would be missed.
    minutes = set(connection.scalars(delete(AWAITED).where(*arrived).returning(AWAITED.c.minute)))
    insert_new(connection, DIRTY, [calls.mark(service, minute * 60) for minute in minutes])
    return bool(minutes)
