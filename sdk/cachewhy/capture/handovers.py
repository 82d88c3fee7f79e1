"""Lets work that goes to another task or thread keep the frames that sent it there.

Frameworks make their calls on tasks and threads of their own, whose stacks hold no application.
"""

from collections.abc import Callable
from functools import partial, wraps
from types import ModuleType
from typing import Any

from cachewhy.capture import frames
from cachewhy.capture.context import current_tags, tags
from cachewhy.capture.fixing import Send
from cachewhy.capture.hook import Hook
from cachewhy.host.guard import guard


class HandoverHook(Hook):
    MODULES = ("asyncio", "concurrent.futures.thread", "threading", "uvloop")

    def patch(self, module: ModuleType) -> None:
        match module.__name__:
            case "threading":
                self._change(module.Thread, "start", _starting_thread)
            case "concurrent.futures.thread":
                self._change(module.ThreadPoolExecutor, "submit", _passing_job)
            case name:
                loop = module.Loop if name == "uvloop" else module.BaseEventLoop
                self._change(loop, "create_task", _making_task)
                self._change(loop, "call_soon_threadsafe", _passing_job)
                if hasattr(module, "eager_task_factory"):
                    self._change(module, "eager_task_factory", _making_task)

    def _change(self, owner: Any, name: str, wrapping: Callable[[Send], Send]) -> None:
        original = getattr(owner, name)
        self._replace(owner, name, wraps(original)(wrapping(original)))


def _making_task(create: Send) -> Send:
    def create_task(*args: Any, **kwargs: Any) -> Any:
        sender = frames.current()
        # An eager task has begun to run before it can be given them.
        task = frames.carry(sender, create, *args, **kwargs)
        with guard:
            setattr(task, frames.STARTED_BY, sender)
        return task

    return create_task


def _passing_job(take: Send) -> Send:
    def pass_job(taker: Any, /, *args: Any, **kwargs: Any) -> Any:
        # What is no job is the library's to refuse, and another interpreter cannot be sent code.
        if not (args and callable(args[0])) or type(taker).__name__ == "InterpreterPoolExecutor":
            return take(taker, *args, **kwargs)
        job = partial(frames.carry, frames.current(), args[0])
        if given := current_tags.get():
            job = partial(_tagged, given, job)
        return take(taker, job, *args[1:], **kwargs)

    return pass_job


def _tagged(given: dict[str, str], job: Send, /, *args: Any, **kwargs: Any) -> Any:
    with tags(**given):
        return job(*args, **kwargs)


def _starting_thread(start: Send) -> Send:
    def start_thread(thread: Any) -> Any:
        # A subclass is most often a pool's worker, which goes on to serve other callers.
        if type(thread).__module__ == "threading":
            setattr(thread, frames.STARTED_BY, frames.current())
        return start(thread)

    return start_thread
