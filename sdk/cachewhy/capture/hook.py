"""What the hooks in all HTTP stacks share."""

from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import wraps
from types import ModuleType
from typing import Any, ClassVar

from cachewhy.capture import fixing
from cachewhy.capture.fixing import Send, Stack
from cachewhy.capture.imports import ImportWatcher
from cachewhy.capture.observation import Observation, Recorder
from cachewhy.formats import is_call
from cachewhy.host.guard import guard

# The sends in progress around this one. Each is emptied at its end, since tasks copy a context.
_enclosing: ContextVar[tuple[list[tuple[Recorder, bytes]], ...]] = ContextVar(
    "cachewhy.enclosing", default=()
)


class Hook:
    """Wraps the method of an HTTP library that runs once for each attempt at a call."""

    MODULES: ClassVar[tuple[str, ...]]

    def __init__(self, recorder: Recorder) -> None:
        self.recorder: Recorder | None = recorder
        self._wrappers: dict[tuple[type, str], Any] = {}
        self._watcher = ImportWatcher(self.MODULES, self.patch)

    def install(self) -> None:
        self._watcher.start()

    def remove(self) -> None:
        self.recorder = None
        self._watcher.stop()
        for (owner, name), wrapper in self._wrappers.items():
            # Under another library's wrapper ours has to stay, and passes every call through.
            if getattr(owner, name) is wrapper:
                setattr(owner, name, wrapper.__wrapped__)

    def patch(self, module: ModuleType) -> None:
        """Call `wrap` or `wrap_async` for each of the module's ways to send."""
        raise NotImplementedError

    def wrap(self, owner: type, name: str, stack: Stack) -> None:
        original = getattr(owner, name)

        def send(*args: Any, **kwargs: Any) -> Any:
            begun = self._begin(stack, args, kwargs)
            if begun is None:
                return original(*args, **kwargs)
            with _Sending(*begun) as observation:
                response = original(*args, **kwargs)
            with guard:
                stack.follow(response, observation)
            return response

        self._replace(owner, name, wraps(original)(fixing.fixed(send, stack)))

    def wrap_async(self, owner: type, name: str, stack: Stack) -> None:
        original = getattr(owner, name)

        async def send(*args: Any, **kwargs: Any) -> Any:
            begun = self._begin(stack, args, kwargs)
            if begun is None:
                return await original(*args, **kwargs)
            with _Sending(*begun) as observation:
                response = await original(*args, **kwargs)
            with guard:
                stack.follow(response, observation)
            return response

        self._replace(owner, name, wraps(original)(fixing.fixed_async(send, stack)))

    def _replace(self, owner: type, name: str, send: Send) -> None:
        # `httpx2.alias_httpx()` gives one library two names.
        if (owner, name) not in self._wrappers:
            self._wrappers[owner, name] = send
            setattr(owner, name, send)

    def _begin(
        self, stack: Stack, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Observation, Recorder, bytes] | None:
        with guard:
            recorder = self.recorder
            if recorder and (outgoing := stack.describe(*args, **kwargs)):
                url, headers, body = outgoing
                # One stack can be another's transport, and then the outer one has the call.
                sends = _enclosing.get()
                seen = sends and any((recorder, body) in send for send in sends)
                if not seen and is_call(url, body):
                    observation = Observation(recorder, url, headers, body)
                    if attempt := fixing.current():
                        observation.fixes = attempt.outcome()
                    return observation, recorder, body
        return None


class _Sending:
    """Surrounds the application's own send. A generator here would rewrite its tracebacks."""

    def __init__(self, observation: Observation, recorder: Recorder, body: bytes) -> None:
        self._observation = observation
        self._send = [(recorder, body)]

    def __enter__(self) -> Observation:
        self._token = _enclosing.set((*_enclosing.get(), self._send))
        return self._observation

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._send.clear()
        # A coroutine that is dropped unfinished is closed from another context.
        with suppress(ValueError):
            _enclosing.reset(self._token)
        if error is not None:
            self._observation.end(error=error)


def as_text(headers: Mapping[str, Any]) -> dict[str, str]:
    """By lower-case name."""
    return {
        name.lower(): value.decode("latin-1") if isinstance(value, bytes) else value
        for name, value in headers.items()
    }


def as_bytes(body: object) -> bytes | None:
    """None for a file or an iterator, which reading would use up."""
    if isinstance(body, str):
        return body.encode(errors="replace")
    return bytes(body) if isinstance(body, bytes | bytearray) else None
