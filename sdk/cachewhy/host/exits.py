"""Runs a function before each way in which a process ends itself.

No signal handler is installed. One would keep a process alive while its main thread is in C code,
would pass to children that are meant to die at once, and would be called by libraries that chain
their own handler to the one that they find.
"""

import atexit
import os
import signal
from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any

from cachewhy.host.guard import guard


def _is_fatal(number: int) -> bool:
    return number in (signal.SIGTERM, signal.SIGINT) and signal.getsignal(number) is signal.SIG_DFL


# These go past `atexit`. Each has a test of whether its arguments end the process.
_EXITS: tuple[tuple[ModuleType, str, Callable[..., bool]], ...] = (
    # How the children of multiprocessing, Celery and RQ leave.
    (os, "_exit", lambda *_: True),
    # After an orderly shutdown, uvicorn and others send themselves the signal that began it.
    (signal, "raise_signal", _is_fatal),
    (os, "kill", lambda pid, number: pid == os.getpid() and _is_fatal(number)),
)


class Exits:
    def __init__(self, finish: Callable[[], None]) -> None:
        self._finish = finish
        self._wrappers = [self._wrap(*exit) for exit in _EXITS]
        atexit.register(finish)

    def remove(self) -> None:
        atexit.unregister(self._finish)
        for (module, name, _), wrapper in zip(_EXITS, self._wrappers, strict=True):
            # Under another library's wrapper ours has to stay.
            if getattr(module, name) is wrapper:
                setattr(module, name, wrapper.__wrapped__)

    def _wrap(self, module: ModuleType, name: str, ends: Callable[..., bool]) -> Any:
        original = getattr(module, name)

        @wraps(original)
        def leave(*args: Any, **kwargs: Any) -> Any:
            try:
                with guard:
                    if ends(*args):
                        self._finish()
            finally:
                # Not even a KeyboardInterrupt during the wait may keep the process from ending.
                result = original(*args, **kwargs)
            return result

        # Where `pickle` looks it up.
        leave.__module__ = module.__name__
        setattr(module, name, leave)
        return leave
