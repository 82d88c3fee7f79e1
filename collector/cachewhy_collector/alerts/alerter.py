"""Runs the alerts beside the server."""

import logging
import time
from collections.abc import Callable
from threading import Event, Thread

from cachewhy_collector.alerts.evaluation import Evaluation
from cachewhy_collector.alerts.outbox import Outbox
from cachewhy_collector.alerts.settings import Settings
from cachewhy_collector.store import services
from cachewhy_collector.store.database import Database, Unavailable

log = logging.getLogger("cachewhy")

_PAUSE_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 15


class Alerter:
    def __init__(
        self,
        database: Database,
        settings: Settings | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        """Without `settings` it reads no variable, so a demo can never page anyone."""
        self._database, self._clock = database, clock
        self._settings = settings or Settings.model_construct()
        self._outbox = Outbox(database, self._settings.channels(), self._settings.public_url)
        self._evaluations: dict[str, Evaluation] = {}
        self._stopping = Event()
        # Two threads, so that a slow channel delays no decision.
        self._threads = [
            Thread(target=self._repeat, args=[job], name=f"alerts-{job.__name__}", daemon=True)
            for job in (self.evaluate, self.deliver)
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def evaluate(self) -> None:
        """Judge every minute that has settled or changed, and queue the messages."""
        if not self._database.claim("alerts"):
            self._evaluations.clear()  # Another collector moves on meanwhile.
            return
        with self._database.read() as connection:
            names = services.names(connection)
        for deleted in self._evaluations.keys() - names:
            del self._evaluations[deleted]
        for service in names:
            # Taken out, so that an evaluation that fails leaves no half-advanced history behind.
            evaluation = self._evaluations.pop(service, None) or Evaluation(
                self._database, self._outbox, service, self._settings.limits(service)
            )
            try:
                evaluation.run(self._clock())
            except Exception:
                log.exception("The alerts of %r failed, and will try again.", service)
            else:
                self._evaluations[service] = evaluation

    def deliver(self) -> None:
        if self._database.claim("alerts"):
            self._outbox.deliver(self._clock())

    def send_test(self) -> dict[str, str | None]:
        """Sends to every channel and waits. Returns what went wrong, if anything, by channel."""
        return self._outbox.send_test(self._clock())

    def _repeat(self, job: Callable[[], None]) -> None:
        pause = 0.0
        while not self._stopping.wait(pause):
            began = time.thread_time()
            try:
                job()
            except Unavailable as error:
                log.warning("Alerting waits for the database: %s.", error)
                pause = _LONGEST_PAUSE_SECONDS
                continue
            except Exception:
                log.exception("Alerting failed, and will try again.")
            # Resting in proportion keeps a collector with many services responsive.
            rest = 50 * (time.thread_time() - began)
            pause = min(max(_PAUSE_SECONDS, rest), _LONGEST_PAUSE_SECONDS)
