"""Runs a program as if nothing stood between it and its caller."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

# A terminal sends these to the program itself.
_KEYS = ("SIGINT", "SIGQUIT")
_ENDINGS = ("SIGINT", "SIGTERM", "SIGHUP")
_PASSED = (*_ENDINGS, "SIGQUIT", "SIGUSR1", "SIGUSR2")


def run(
    command: Sequence[str], environment: Mapping[str, str], meanwhile: Callable[[], object]
) -> int:
    """Its status, which is negative if a signal ended it. Raises OSError if it cannot start."""
    early: list[int] = []
    child = None

    def pass_on(number: int, _: object) -> None:
        if child is None:
            early.append(number)
        elif not (signal.Signals(number).name in _KEYS and _is_in_foreground()):
            child.send_signal(number)

    # One that is ignored, as under nohup, stays so for the program.
    passed = [
        s for s in signal.Signals if s.name in _PASSED and signal.getsignal(s) != signal.SIG_IGN
    ]
    handlers = {number: signal.signal(number, pass_on) for number in passed}
    try:
        with subprocess.Popen(command, env=environment, close_fds=False) as child:
            for number in early:
                child.send_signal(number)
            meanwhile()
        return child.returncode
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def end_with(status: int) -> NoReturn:
    """A shell stops its script only if Ctrl-C really ended the command."""
    if any(status == -number for number in signal.Signals if number.name in _ENDINGS):
        sys.stdout.flush()
        signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(128 - status if status < 0 else status)


def _is_in_foreground() -> bool:
    if sys.platform == "win32":
        return True
    with suppress(OSError), open("/dev/tty", "rb", 0) as terminal:  # noqa: PTH123
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
