"""The thread that does the work, and the bounded queue between it and the application.

OpenTelemetry's own queue can neither outlast an outage nor bound the wait at exit.
"""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from math import inf
from time import monotonic
from typing import TYPE_CHECKING

from cachewhy.capture.observation import Observation
from cachewhy.host import native, pace
from cachewhy.host.guard import guard
from cachewhy.host.notices import Notices, log
from cachewhy.settings import Settings

if TYPE_CHECKING:
    from cachewhy.export.pipeline import Pipeline
    from cachewhy.layout.fixes.fixer import Fixer
    from cachewhy.source_index import CodeIndex

INTERVAL_SECONDS = 1.0
# Leaves the interpreter some of the two seconds that an exit may take.
EXIT_SECONDS = 1.8
_SOON_SECONDS = 3
MAX_QUEUED_CALLS = 4096
MAX_QUEUED_BYTES = 64 * 2**20
BATCH_CALLS = 256
# Requests are read soon: memory that is freed early is reused, and new memory is slow to get.
READ_BYTES = 2**20

# A child that is forked in the middle of an import inherits half a module, locked for ever.
importing = native.Lock()


def _fixer(settings: Settings) -> "Fixer | None":
    if not settings.fixes:
        return None
    from cachewhy.layout.fixes.fixer import Fixer  # Only a listed fix pays for the import.

    return Fixer(settings.fixes, settings.capture)


class _Flush:
    """Asks the thread to send everything, and to release `lock` when it has tried."""

    def __init__(self, lock: threading.Lock) -> None:
        self.delivered = False
        self.lock = lock
        lock.acquire()


class Worker:
    """Serves one process. Its thread starts with the first call.

    Prompts are looked up in `code`, which by default is that of this process.
    """

    def __init__(self, settings: Settings, key: bytes, code: "CodeIndex | None" = None) -> None:
        self.stopped = False
        self.fixer = _fixer(settings)
        self._settings = settings
        self._key = key
        self._code = code
        self._notices = Notices()
        # Finalizers and signal handlers end calls too, so all that `ended` uses is reentrant.
        self._lock = native.RLock()
        self._wakes: native.SimpleQueue[_Flush | None] = native.SimpleQueue()
        self._woken = False
        self._queue: deque[Observation] = deque()
        self._queued_bytes = 0
        self._open: set[Observation] = set()
        self._pipeline: Pipeline | None = None
        # Counts of calls: in all, at the last exit, that never became spans, and logged as lost.
        self._ended = self._finished = self._dropped = self._reported = 0
        self._unsent = 0
        self._send_at = 0.0
        self._started = False
        self._flush_deadline = inf

    def began(self) -> None:
        if self._started:
            return
        with self._lock:
            if not self._started:
                native.start_thread(self._run, ())
                self._started = True

    def opened(self, observation: Observation) -> None:
        self._open.add(observation)

    def ended(self, observation: Observation) -> None:
        self._open.discard(observation)
        # Checked first: in a forked child, the lock may belong to a thread that is gone.
        if self.stopped:
            return
        with self._lock:
            self._ended += 1
            if len(self._queue) >= MAX_QUEUED_CALLS or self._queued_bytes >= MAX_QUEUED_BYTES:
                self._dropped += 1
                return
            self._queue.append(observation)
            self._queued_bytes += observation.size_bytes
            full = len(self._queue) >= BATCH_CALLS or self._queued_bytes >= READ_BYTES
            # A file costs little to write, and a signal may end the run at any time.
            if (full or self._settings.spool) and not self._woken:
                self._woken = True
                self._wakes.put(None)

    def flush(self, timeout_seconds: float) -> bool:
        # If gevent has patched this lock, other greenlets run meanwhile. Its hub may not wait.
        with guard:
            return self._ask(_Flush(threading.Lock()), timeout_seconds)
        return False

    def finish(self) -> None:
        """End the streams that are still open, send everything, and log what did not arrive."""
        if self.stopped:
            return
        for observation in self._open.copy():
            observation.end(abandoned=True)
        # A process may pass several exits, and waits only at the first.
        if (ended := self._ended) == self._finished:
            return
        self._finished = ended
        self._ask(_Flush(native.Lock()), EXIT_SECONDS)
        missing = ended - (self._pipeline.settled if self._pipeline else 0)
        if missing > self._reported:
            self._reported = missing
            message = "cachewhy is stopping, and its collector has not taken %d of %d calls."
            log.warning(message, missing, ended)

    def stop(self) -> None:
        self.finish()
        self.stopped = True
        self._wakes.put(None)

    def _ask(self, flush: _Flush, timeout_seconds: float) -> bool:
        if not self._started:
            return True
        self._flush_deadline = monotonic() + timeout_seconds
        self._wakes.put(flush)
        try:
            seconds = min(max(0, timeout_seconds), threading.TIMEOUT_MAX)
            return flush.lock.acquire(timeout=seconds) and flush.delivered
        finally:
            self._flush_deadline = inf

    def _is_hurried(self) -> bool:
        filling = max(len(self._queue) / MAX_QUEUED_CALLS, self._queued_bytes / MAX_QUEUED_BYTES)
        return filling > 0.25 or self._flush_deadline - monotonic() < _SOON_SECONDS

    def _run(self) -> None:
        pace.keep(self._is_hurried)
        pipeline = self._load()
        self._send_at = monotonic() + INTERVAL_SECONDS
        while not self.stopped:
            flushes = self._sleep()
            delivered, due = False, monotonic() >= self._send_at
            if due:
                self._send_at = monotonic() + INTERVAL_SECONDS
            if pipeline is not None and not self.stopped:
                with guard:
                    delivered = self._work(pipeline, now=bool(flushes), due=due)
            for flush in flushes:
                flush.delivered = delivered
                flush.lock.release()

    def _load(self) -> "Pipeline | None":
        """Runs while the application waits for its first answer."""
        with guard:
            with importing:
                from cachewhy.export.pipeline import Pipeline
                from cachewhy.source_index import CodeIndex

                code = self._code or CodeIndex(self._is_hurried)
                pipeline = Pipeline(self._settings, self._key, self._notices, code)
            self._pipeline = pipeline
            pipeline.index_code()
            return pipeline
        return None

    def _sleep(self) -> list[_Flush]:
        wakes = []
        with suppress(native.Empty):
            wakes.append(self._wakes.get(timeout=max(0, self._send_at - monotonic())))
            while True:
                wakes.append(self._wakes.get_nowait())
        self._woken = False
        return [wake for wake in wakes if wake is not None]

    def _work(self, pipeline: "Pipeline", *, now: bool, due: bool) -> bool:
        # Only what is queued by now, or steady traffic would keep a flush waiting.
        remaining = len(self._queue)
        while remaining:
            count = min(remaining, BATCH_CALLS)
            remaining -= count
            failed = count - pipeline.export(self._take(count), self._dropped)
            with self._lock:
                self._dropped += failed
            self._unsent += count
            # An exit may cut a backlog short, so send what is ready.
            if self._unsent >= BATCH_CALLS:
                self._unsent = 0
                pipeline.sink.deliver(now=False)
        if not (now or due):
            return False
        self._unsent = 0
        delivered = pipeline.sink.deliver(now=now)
        # While exports fail, the line that says so is enough.
        if delivered:
            self._report(self._dropped + pipeline.sink.lost)
        return delivered

    def _take(self, count: int) -> Iterator[Observation]:
        for _ in range(count):
            pace.breathe()
            with self._lock:
                observation = self._queue.popleft()
                self._queued_bytes -= observation.size_bytes
            yield observation

    def _report(self, dropped: int) -> None:
        message = f"cachewhy has dropped {dropped} calls so far, which its figures leave out."
        if dropped > self._reported and self._notices.warn("dropped", message):
            self._reported = dropped
