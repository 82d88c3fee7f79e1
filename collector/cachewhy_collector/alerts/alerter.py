"""Runs the alerts beside the server."""

import logging
import time
from collections.abc import Callable
from threading import Event, Lock, Thread

from cachewhy_collector.alerts.delivery.outbox import Outbox
from cachewhy_collector.alerts.detection.evaluation import Evaluation
from cachewhy_collector.alerts.settings import AlertSettings
from cachewhy_collector.store import services
from cachewhy_collector.store.advice import reviews
from cachewhy_collector.store.database import Database, Unavailable

log = logging.getLogger("cachewhy")

_PAUSE_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 15
# A message that takes longer at a stop is sent again after the start.
_LAST_MESSAGE_SECONDS = 3


class Alerter:
    def __init__(
        self,
        database: Database,
        settings: AlertSettings | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        """Without `settings` it reads no variable, so a demo can never page anyone."""
        self._database, self.clock = database, clock
        self.settings = settings or AlertSettings.model_construct()
        self._outbox = Outbox(database, self.settings.channels(), self.settings.public_url)
        self._enrolling, self._enrolled = Lock(), False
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
        evaluating, delivering = self._threads
        evaluating.join()
        delivering.join(_LAST_MESSAGE_SECONDS)

    def evaluate(self) -> None:
        """Judge every minute that has settled or changed, and queue the messages."""
        if not self._is_on_duty():
            self._evaluations.clear()  # Another collector moves on meanwhile.
            return
        with self._database.read() as connection:
            names, ignored = services.names(connection), reviews.ignored(connection)
        for deleted in self._evaluations.keys() - names:
            del self._evaluations[deleted]
        for service in names:
            # Taken out, so that an evaluation that fails leaves no half-advanced history behind.
            evaluation = self._evaluations.pop(service, None) or Evaluation(
                self._database, self._outbox, service, self.settings.limits(service)
            )
            try:
                evaluation.run(self.clock(), ignored)
            except Exception:
                log.exception("The alerts of %r failed, and will try again.", service)
            else:
                self._evaluations[service] = evaluation

    def deliver(self) -> None:
        if self._is_on_duty():
            self._outbox.deliver(self.clock())

    def send_test(self) -> dict[str, str | None]:
        """Sends to every channel and waits. Returns what went wrong, if anything, by channel."""
        self._is_on_duty()
        return self._outbox.send_test(self.clock())

    def _is_on_duty(self) -> bool:
        """Of several collectors, the one on duty has its channels in force."""
        with self._enrolling:
            on_duty = self._database.claim("alerts")
            if on_duty and not self._enrolled:
                self._outbox.enrol()
            self._enrolled = on_duty
            return on_duty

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
