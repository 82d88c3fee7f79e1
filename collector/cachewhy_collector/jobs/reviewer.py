"""Keeps each service's review up to date, within a small share of the collector's time."""

import logging
from collections import defaultdict
from time import monotonic, thread_time

from msgspec import Struct
from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.jobs.review import review
from cachewhy_collector.store.advice import heirs, reviews
from cachewhy_collector.store.advice.reviews import Review
from cachewhy_collector.store.database import Database
from cachewhy_collector.store.sums import series

log = logging.getLogger("cachewhy")

# Reviews take one part in so many of the time, and the services that wait for one share that.
_REST = 30
# A review that lacks an hour of calls, as after an import, waits only so many times its length.
_SHORT_REST, _BEHIND_MINUTES = 3, 60
_CHECK_SECONDS, _FAILED_SECONDS = 5, 60


class _Next(Struct):
    """When a service's review is due, and when to look whether it has fallen far behind."""

    due: float = 0
    check: float = 0
    # Of the calls that the last one had.
    last_minute: int = 0


class Reviewer:
    def __init__(self, database: Database, rules: Rules) -> None:
        self._database, self._rules = database, rules
        self._next = defaultdict[str, _Next](_Next)

    def step(self, *, due_only: bool) -> None:
        with self._database.read() as connection:
            stale = sorted(reviews.stale_services(connection), key=lambda s: self._next[s].due)
        for service in stale:
            wanted = not due_only or self._is_due(service)
            if wanted and self._database.claim(f"review of {service}"):
                self.review(service, len(stale))
                if due_only:
                    return  # New calls come first.

    def _is_due(self, service: str) -> bool:
        own, now = self._next[service], monotonic()
        if now >= own.due or now < own.check:
            return now >= own.due
        own.check = now + _CHECK_SECONDS
        with self._database.read() as connection:
            last_minute = series.last_minute(connection, service) or 0
        return last_minute - own.last_minute > _BEHIND_MINUTES

    def review(self, service: str, waiting: int = 1) -> None:
        began = thread_time()
        with self._database.read() as connection:
            due = heirs.due(connection, service)
        if due:
            with self._database.write() as connection:
                heirs.hand_over(connection, service, due)
        with self._database.read() as connection:
            changes = reviews.changes_of(connection, service)
            made = self._attempt(connection, service)
        with self._database.write() as connection:
            reviews.save(connection, service, made, changes)
        now, seconds = monotonic(), thread_time() - began
        self._next[service] = (
            _Next(now + _REST * waiting * seconds, now + _SHORT_REST * seconds, made.last_minute)
            if made
            else _Next(now + _FAILED_SECONDS, now + _FAILED_SECONDS)
        )

    def _attempt(self, connection: Connection, service: str) -> Review | None:
        try:
            return review(connection, service, self._rules)
        except SQLAlchemyError:
            raise
        except Exception:
            log.exception("The plan for %r failed. Please report this error.", service)
            return None
