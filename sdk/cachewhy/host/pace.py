"""Shares the interpreter's lock with the application.

A thread that computes keeps that lock for 5 ms each time it gets it, and an event loop gives it up
at every socket. One turn of the loop over a hundred sockets would then take half a second. So the
SDK's thread works in short slices, and rests between them while the application is busy.
"""

from collections.abc import Callable
from contextvars import ContextVar
from time import perf_counter, process_time, thread_time

from cachewhy.host import native

_SHORTEST_SLICE_SECONDS, _LONGEST_SLICE_SECONDS = 0.0003, 0.0025
_REST_PER_WORK = 2
# Just long enough for a thread that waits to take the lock.
_YIELD_SECONDS = 0.00002
# An application that has used the processor is taken to be busy for this long.
_BUSY_SECONDS = 0.1


class _Pace:
    def __init__(self, hurried: Callable[[], bool]) -> None:
        self._hurried = hurried
        self._slice = _SHORTEST_SLICE_SECONDS
        self._check_at = self._busy_until = 0.0
        # Processor time: this thread's when its slice began, and that of all others.
        self._own = self._others = 0.0
        # Waiting for it is a sleep that gevent has not patched.
        self._held = native.Lock()
        self._held.acquire()

    def breathe(self) -> None:
        # The wall clock is much cheaper to read than the thread's.
        if perf_counter() < self._check_at:
            return
        worked = thread_time() - self._own
        if worked >= self._slice:
            if not self._hurried():
                self._rest(_REST_PER_WORK * min(worked, _LONGEST_SLICE_SECONDS))
            self._own, worked = thread_time(), 0
        self._check_at = perf_counter() + self._slice - worked

    def _rest(self, seconds: float) -> None:
        began, others = perf_counter(), process_time() - thread_time()
        if others - self._others > _SHORTEST_SLICE_SECONDS:
            self._others, self._busy_until = others, began + _BUSY_SECONDS
        self._held.acquire(timeout=seconds if began < self._busy_until else _YIELD_SECONDS)
        # If the lock was slow to come back, the next slice is longer, or the work would pile up.
        earned = (perf_counter() - began - seconds) / _REST_PER_WORK
        # A rest costs a wake-up and cold caches, so slices also grow while nobody uses the rests.
        if process_time() - thread_time() - others < _YIELD_SECONDS:
            earned = 2 * self._slice
        self._slice = min(max(earned, _SHORTEST_SLICE_SECONDS), _LONGEST_SLICE_SECONDS)


_current: ContextVar[_Pace | None] = ContextVar("cachewhy.pace", default=None)


def keep(hurried: Callable[[], bool]) -> None:
    """From now on this thread rests at `breathe`, unless it is `hurried`."""
    _current.set(_Pace(hurried))


def breathe() -> None:
    """Call it between small steps of work. On a thread that keeps no pace, it does nothing."""
    if pace := _current.get():
        pace.breathe()
