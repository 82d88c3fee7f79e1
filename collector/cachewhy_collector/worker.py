"""Diagnoses stored calls. Spans leave when calls end, so a parent often arrives after its child.

Ingest marks a minute as dirty. The worker takes its diagnoser back to that minute, and replays.
"""

import logging
from collections.abc import Iterable
from threading import Event, Thread
from time import monotonic
from typing import NamedTuple

from sqlalchemy import Connection, delete, func, select
from sqlalchemy.exc import SQLAlchemyError

from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.replay import Replay
from cachewhy_collector.review import review
from cachewhy_collector.store import calls, days, reviews, services
from cachewhy_collector.store.calls import HORIZON_MINUTES, first_id, minute_of
from cachewhy_collector.store.database import Database, Unavailable, insert_new
from cachewhy_collector.store.days import DAY_MINUTES
from cachewhy_collector.store.reviews import Review
from cachewhy_collector.store.rollups import Rollup
from cachewhy_collector.store.tables import AWAITED, CALL, DIRTY, PIECE, SERVICE

log = logging.getLogger("cachewhy")

_PAGE_CALLS = 5000
_PAUSE_SECONDS = 0.25
_UNAVAILABLE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 5.0
_FAILED_SECONDS = 60
# A service that is quiet for this long gives its diagnoser's memory back.
_IDLE_SECONDS = 1800
# A review waits this many times as long as the last one took.
_REVIEW_REST = 30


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
        self._stopping = Event()
        self._thread = Thread(target=self._run, name="diagnosis", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def settle(self) -> None:
        """Diagnose until no minute is dirty, and bring the plans up to date."""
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
            began = monotonic()
            try:
                behind = self.step()
                busy_seconds = monotonic() - began
                if not behind:
                    self._review(due_only=True)
            except Unavailable as error:
                log.warning("The diagnosis waits for the database: %s.", error)
                pause = min(max(_UNAVAILABLE_SECONDS, 2 * pause), _LONGEST_PAUSE_SECONDS)
            except Exception:
                log.exception("The diagnosis failed, and will try again.")
                pause = _LONGEST_PAUSE_SECONDS
            else:
                # Each step replays the current minute, so resting in proportion keeps that cheap.
                rest = min(max(_PAUSE_SECONDS, 4 * busy_seconds), _LONGEST_PAUSE_SECONDS)
                pause = 0 if behind else rest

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
            first = min(mark.minute for mark in marks)
            last = _page_end(
                connection, service, first, max(m.until for m in marks if m.minute == first)
            )
            if kept and kept.turn == seen and kept.replay.reaches(first):
                replay = kept.replay
            else:
                replay = Replay(connection, service, self._rules, first)
            page = replay.run(connection, first, last)
            following = _next_minute(connection, service, last)
            closed = days.closed(connection, service, first // DAY_MINUTES, last // DAY_MINUTES)
        page = [(d, new) for d, new in page if minute_of(d.call.id) // DAY_MINUTES not in closed]
        done = [mark for mark in marks if mark.minute <= last]
        changed = [(d.call, new) for d, new in page if new != d.verdict]
        until = max(
            [mark.until for mark in done]
            + [minute_of(call.id) + HORIZON_MINUTES for call, _ in changed[-1:]]
        )
        rollup = Rollup([(d.call, verdict) for d, verdict in page], self._rules)
        with self._database.write() as connection:
            # A claim ends with its connection, so another collector may have come between.
            if (turn := services.take_turn(connection, service, seen)) is None:
                return True
            calls.save_verdicts(connection, changed)
            rollup.replace(connection, service, first, last, closed)
            # By id, because ingest may have marked the same minutes again meanwhile.
            for start in range(0, len(done), 500):
                ids = [mark.id for mark in done[start : start + 500]]
                connection.execute(delete(DIRTY).where(DIRTY.c.id.in_(ids)))
            if goes_on := following is not None and following <= until:
                insert_new(
                    connection, DIRTY, [{"service": service, "minute": following, "until": until}]
                )
            insert_new(connection, AWAITED, replay.awaited)
            reviews.set_stale(connection, service)
            arrived = _mark_arrivals(connection, service)
        self._kept[service] = _Kept(replay, turn, monotonic())
        return goes_on or arrived or len(done) < len(marks)


def _page_end(connection: Connection, service: str, first: int, until: int) -> int:
    """The minute in which a page that starts at `first` ends."""
    within = (
        CALL.c.service == service,
        CALL.c.id >= first_id(first),
        CALL.c.id < first_id(until + 1),
    )
    page = select(CALL.c.id).where(*within).order_by(CALL.c.id).limit(_PAGE_CALLS).subquery()
    last = connection.scalar(select(func.max(page.c.id)))
    return minute_of(last) if last else first


def _next_minute(connection: Connection, service: str, minute: int) -> int | None:
    later = (CALL.c.service == service, CALL.c.id >= first_id(minute + 1))
    following = connection.scalar(select(func.min(CALL.c.id)).where(*later))
    return minute_of(following) if following else None


def _mark_arrivals(connection: Connection, service: str) -> bool:
    """Marks as dirty the minutes whose awaited pieces have come."""
    same = (PIECE.c.service == AWAITED.c.service, PIECE.c.hash == AWAITED.c.hash)
    arrived = (AWAITED.c.service == service, select(PIECE.c.hash).where(*same).exists())
    # In one statement, or a piece that is committed between two would be missed.
    minutes = set(connection.scalars(delete(AWAITED).where(*arrived).returning(AWAITED.c.minute)))
    marks = [{"service": service, "minute": m, "until": m + HORIZON_MINUTES} for m in minutes]
    insert_new(connection, DIRTY, marks)
    return bool(minutes)
