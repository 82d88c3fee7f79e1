"""Diagnoses stored calls. Spans leave when calls end, so a parent often arrives after its child.

Ingest marks a minute as dirty. The worker takes its diagnoser back to that minute, and replays.
"""

import logging
from collections.abc import Sequence
from threading import Event, Thread
from time import monotonic
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, func, insert, literal, select

from cachewhy.call import Call
from cachewhy_collector.diagnosis.diagnoser import Diagnoser
from cachewhy_collector.diagnosis.index import MAX_CALLS
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.verdict import Verdict
from cachewhy_collector.review import review
from cachewhy_collector.store import calls, reviews
from cachewhy_collector.store.calls import HORIZON_MINUTES, Diagnosed, first_id, minute_of
from cachewhy_collector.store.database import Database, insert_new
from cachewhy_collector.store.pieces import Pieces
from cachewhy_collector.store.rollups import Rollup
from cachewhy_collector.store.tables import AWAITED, CALL, DIRTY, PIECE

log = logging.getLogger("cachewhy")

_PAGE_CALLS = 5000
_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 5.0
# Further back than this, a diagnoser may have forgotten calls that a replay needs.
_REWIND_MINUTES = 60
# A review waits this many times as long as the last one took.
_REVIEW_REST = 30


class Worker:
    def __init__(self, database: Database, rules: Rules) -> None:
        self._database = database
        self._rules = rules
        self._replays: dict[str, _Replay] = {}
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
        with self._database.read() as connection:
            services = connection.scalars(select(DIRTY.c.service).distinct()).all()
        return any([self._page(service) for service in services])  # noqa: C419 (all must run)

    def _run(self) -> None:
        pause = 0.0
        while not self._stopping.wait(pause):
            began = monotonic()
            try:
                behind = self.step()
                busy_seconds = monotonic() - began
                if not behind:
                    self._review(due_only=True)
            except Exception:
                log.exception("The diagnosis failed, and will try again.")
                pause = _LONGEST_PAUSE_SECONDS
                continue
            # Each step replays the current minute, so resting in proportion keeps that cheap.
            rest = min(max(_PAUSE_SECONDS, 4 * busy_seconds), _LONGEST_PAUSE_SECONDS)
            pause = 0 if behind else rest

    def _review(self, *, due_only: bool) -> None:
        with self._database.read() as connection:
            services = reviews.stale_services(connection)
        for service in services:
            if due_only and monotonic() < self._review_due.get(service, 0):
                continue
            began = monotonic()
            # Cleared first, so that what changes meanwhile marks it again.
            with self._database.write() as connection:
                reviews.set_stale(connection, [service], stale=False)
            with self._database.read() as connection:
                made = review(connection, service, self._rules)
            with self._database.write() as connection:
                reviews.save(connection, service, made)
            self._review_due[service] = began + _REVIEW_REST * (monotonic() - began)

    def _page(self, service: str) -> bool:
        # Taken out, so that a page that fails leaves no half-advanced diagnoser behind.
        replay = self._replays.pop(service, None)
        with self._database.read() as connection:
            marks = connection.execute(select(DIRTY).where(DIRTY.c.service == service)).all()
            first = min(mark.minute for mark in marks)
            last = _page_end(
                connection, service, first, max(m.until for m in marks if m.minute == first)
            )
            if replay is None or not replay.reaches(first):
                replay = _Replay(connection, service, self._rules, first)
            page = replay.run(connection, first, last)
            following = _next_minute(connection, service, last)
        done = [mark for mark in marks if mark.minute <= last]
        changed = [(d.call, new) for d, new in page if new != d.verdict]
        until = max(
            [mark.until for mark in done]
            + [minute_of(call.id) + HORIZON_MINUTES for call, _ in changed[-1:]]
        )
        rollup = Rollup([(d.call, verdict) for d, verdict in page], self._rules)
        with self._database.write() as connection:
            calls.save_verdicts(connection, changed)
            rollup.replace(connection, service, first, last)
            # By id, because ingest may have marked the same minutes again meanwhile.
            for start in range(0, len(done), 500):
                ids = [mark.id for mark in done[start : start + 500]]
                connection.execute(delete(DIRTY).where(DIRTY.c.id.in_(ids)))
            if goes_on := following is not None and following <= until:
                insert_new(
                    connection, DIRTY, [{"service": service, "minute": following, "until": until}]
                )
            insert_new(connection, AWAITED, replay.awaited)
            reviews.set_stale(connection, [service])
            arrived = _mark_arrivals(connection, service)
        self._replays[service] = replay
        return goes_on or arrived or len(done) < len(marks)


class _Replay:
    """A diagnoser that has seen one service's calls up to some minute."""

    def __init__(self, connection: Connection, service: str, rules: Rules, minute: int) -> None:
        self._service = service
        self._pieces = Pieces(connection, service)
        self._diagnoser = Diagnoser(self._pieces, rules)
        self._earliest = minute
        self._next = 0
        self.awaited: list[dict[str, Any]] = []

    def reaches(self, minute: int) -> bool:
        return minute >= max(self._earliest, self._next - _REWIND_MINUTES)

    def run(self, connection: Connection, first: int, last: int) -> list[tuple[Diagnosed, Verdict]]:
        self._pieces.connection = connection
        self._diagnoser.rewind(first * 60)
        skipped = self._between(max(self._next, first - HORIZON_MINUTES - 1), first - 1)
        latest = calls.query(self._service, *skipped).order_by(CALL.c.id.desc()).limit(MAX_CALLS)
        for past in reversed(self._load(latest)):
            if past.verdict:
                self._diagnoser.restore(past.call, past.verdict)
        self._next, self.awaited = last + 1, []
        page = self._load(
            calls.query(self._service, *self._between(first, last)).order_by(CALL.c.id)
        )
        return [(stored, self._diagnose(stored.call)) for stored in page]

    def _diagnose(self, call: Call) -> Verdict:
        self._pieces.missing.clear()
        verdict = self._diagnoser.diagnose(call)
        where = {"service": self._service, "minute": minute_of(call.id)}
        self.awaited += [{"hash": piece, **where} for piece in self._pieces.missing]
        return verdict

    def _load(self, statement: Any) -> Sequence[Diagnosed]:
        found = calls.load(self._pieces, statement)
        self._pieces.fetch({h for d in found for h in d.call.prompt.hashes[: d.call.prompt.head]})
        return found

    @staticmethod
    def _between(first: int, last: int) -> list[ColumnElement[bool]]:
        return [CALL.c.id >= first_id(first), CALL.c.id < first_id(last + 1)]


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
    minutes = select(literal(service), AWAITED.c.minute, AWAITED.c.minute + HORIZON_MINUTES)
    connection.execute(
        insert(DIRTY).from_select(
            ["service", "minute", "until"], minutes.where(*arrived).distinct()
        )
    )
    return bool(connection.execute(delete(AWAITED).where(*arrived)).rowcount)
