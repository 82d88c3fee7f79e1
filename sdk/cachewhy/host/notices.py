"""The SDK's few words in the application's log."""

import logging
import time

QUIET_SECONDS = 3600

log = logging.getLogger("cachewhy")


class Notices:
    """Warns about each topic once in a quiet period at most, however often it comes up."""

    def __init__(self, quiet_seconds: float = QUIET_SECONDS) -> None:
        self._quiet_seconds = quiet_seconds
        self._quiet_until: dict[str, float] = {}

    def warn(self, topic: str, message: str) -> bool:
        """Log the message unless its topic came up lately, and tell whether it was logged."""
        now = time.monotonic()
        if now < self._quiet_until.get(topic, now):
            return False
        self._quiet_until[topic] = now + self._quiet_seconds
        log.warning(message)
        return True
