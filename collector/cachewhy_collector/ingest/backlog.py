"""Bounds the memory and the threads that exports may take."""

from collections.abc import AsyncIterator, Callable
from typing import TypeVar

from anyio import CapacityLimiter, to_thread

MAX_HELD_BYTES = 256 * 2**20
MAX_WAITING = 64
# Decoding holds the interpreter, so more threads would only hold more inflated bodies.
_THREADS = 2

T = TypeVar("T")


class Overloaded(Exception):
    """The sender should try again soon."""


class Backlog:
    """Belongs to the event loop."""

    def __init__(self) -> None:
        self._held_bytes = 0
        self._threads = CapacityLimiter(_THREADS)

    async def work_on(self, chunks: AsyncIterator[bytes], job: Callable[[bytes], T]) -> T:
        """Gathers a body, and gives it to `job` on a thread."""
        parts: list[bytes] = []
        size = 0
        try:
            async for chunk in chunks:
                if self._held_bytes + len(chunk) > MAX_HELD_BYTES:
                    raise Overloaded
                parts.append(chunk)
                size += len(chunk)
                self._held_bytes += len(chunk)
            if self._threads.statistics().tasks_waiting >= MAX_WAITING:
                raise Overloaded
            parts = [b"".join(parts)]
            return await to_thread.run_sync(job, parts[0], limiter=self._threads)
        finally:
            self._held_bytes -= size
