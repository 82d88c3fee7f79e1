"""The code that led to this moment, across the tasks and threads that it was handed between."""

import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import PurePath
from types import CodeType, FrameType
from typing import Any

from cachewhy.host.guard import guard

# Each function and the instruction that it is at, innermost first. No variable is held.
Frames = Sequence[tuple[CodeType, int]]

# The attribute in which a task or a thread has the frames that started it.
STARTED_BY = "_cachewhy_frames"
_MOST_FRAMES = 400


def carry(frames: Frames, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Run the job as if `frames` had called it."""
    return job(*args, **kwargs)


_CARRY = carry.__code__
_THREADING = threading.Thread.run.__code__.co_filename
# Whoever is below these started the loop, and not what it is running now.
_LOOP = {str(PurePath(_THREADING).parent / "asyncio" / f) for f in ("events.py", "runners.py")}


def current() -> Frames:
    """Those of the caller's caller, followed by those that handed its work over."""
    with guard:
        return _from(sys._getframe(1).f_back)
    return ()


def _from(frame: FrameType | None) -> Frames:
    # No loop can run before asyncio is imported, so do not pay for importing it.
    events = sys.modules.get("asyncio.events")
    loop = events and hasattr(events, "_get_running_loop") and events._get_running_loop()
    ends = _LOOP if loop else ()
    found: list[tuple[CodeType, int]] = []
    while frame is not None:
        code = frame.f_code
        if code is _CARRY:
            found += frame.f_locals["frames"]
            break
        if code.co_filename in ends:
            found += getattr(sys.modules["asyncio"].current_task(loop), STARTED_BY, ())
            break
        found.append((code, frame.f_lasti))
        frame = frame.f_back
    else:
        if found and found[-1][0].co_filename == _THREADING and not loop:
            found += getattr(threading.current_thread(), STARTED_BY, ())
    del found[_MOST_FRAMES:]
    return found
