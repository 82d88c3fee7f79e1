"""Keeps each service's review up to date, within a small share of the collector's time."""

import logging
from collections import defaultdict
from time import monotonic, thread_time

from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.jobs.review import review
from cachewhy_collector.store.advice import heirs, reviews
from cachewhy_collector.store.advice.reviews import Review
from cachewhy_collector.store.database import Database

log = logging.getLogger("cachewhy")

# A review waits this many times as long as the last one took, whichever service that was for.
_REST = 30
_FAILED_SECONDS = 60


class Reviewer:
    def __init__(self, database: Database, rules: Rules) -> None:
        self._database, self._rules = database, rules
        self._due = 0.0
        # When each service was last reviewed, or may be again after a failure.
        self._reviewed = defaultdict[str, float](float)

    def step(self, *, due_only: bool) -> None:
        with self._database.read() as connection:
            stale = sorted(reviews.stale_services(connection), key=self._reviewed.__getitem__)
        for service in stale:
            if due_only and monotonic() < max(self._due, self._reviewed[service]):
                return
            if self._database.claim(f"review of {service}"):
                self.review(service)

    def review(self, service: str) -> None:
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
        self._due = monotonic() + _REST * (thread_time() - began)
        self._reviewed[service] = monotonic() + (0 if made else _FAILED_SECONDS)

    def _attempt(self, connection: Connection, service: str) -> Review | None:
        try:
            return review(connection, service, self._rules)
        except SQLAlchemyError:
            raise
        except Exception:
            log.exception("The plan for %r failed. Please report this error.", service)
            return None
