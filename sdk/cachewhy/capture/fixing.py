"""Sends a request with its fixes, and the original in its place if the provider refuses that."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from cachewhy.capture import frames, signatures
from cachewhy.capture.context import current_conversation
from cachewhy.formats import is_call
from cachewhy.host.guard import guard

if TYPE_CHECKING:
    from cachewhy.layout.fixes.fixer import Attempt, Fixer

Send = Callable[..., Any]
# A request's URL, headers and body.
Outgoing = tuple[str, Mapping[str, str], bytes]
Arguments = tuple[tuple[Any, ...], dict[str, Any]]

# There is one for the process, and whichever hook meets a request first applies it.
fixer: "Fixer | None" = None
# The attempt that is being sent. The list is emptied at its end, since tasks copy a context.
_sending: ContextVar["list[Attempt] | None"] = ContextVar("cachewhy.attempt", default=None)


class Stack(NamedTuple):
    """How to deal with one of an HTTP library's ways to send."""

    # Takes the arguments of a `send`, and gives None for what cannot be an LLM call.
    describe: Callable[..., Outgoing | None]
    # Has a response shown to an observation, as whoever asked for it reads it.
    follow: Callable[..., None]
    # Takes a new body, headers to set, and the arguments of a `send`, and gives new arguments.
    change: Callable[..., Arguments]
    # Reads a response to its end, which frees its connection. An async stack's is awaited.
    read: Callable[[Any], Any]


def current() -> "Attempt | None":
    return next(iter(_sending.get() or ()), None)


def fixed(send: Send, stack: Stack) -> Send:
    def send_fixed(*args: Any, **kwargs: Any) -> Any:
        if fixer is None or not (trial := _begin(stack, args, kwargs)):
            return send(*args, **kwargs)
        with trial:
            with _Refusal(trial.attempt) as refusal:
                response = send(*trial.args, **trial.kwargs)
                if not refusal.shows_in(response):
                    return response
                refusal.reason = stack.read(response)
            return trial.settle(send(*args, **kwargs))

    return send_fixed


def fixed_async(send: Send, stack: Stack) -> Send:
    async def send_fixed(*args: Any, **kwargs: Any) -> Any:
        if fixer is None or not (trial := _begin(stack, args, kwargs)):
            return await send(*args, **kwargs)
        with trial:
            with _Refusal(trial.attempt) as refusal:
                response = await send(*trial.args, **trial.kwargs)
                if not refusal.shows_in(response):
                    return response
                refusal.reason = await stack.read(response)
            return trial.settle(await send(*args, **kwargs))

    return send_fixed


class _Trial:
    """Surrounds the sending of one attempt, and has the arguments for its first request."""

    def __init__(self, attempt: "Attempt", arguments: Arguments) -> None:
        self.args, self.kwargs = arguments
        self.attempt, self._open = attempt, [attempt]

    def __enter__(self) -> None:
        self._token = _sending.set(self._open)

    def __exit__(self, *error: object) -> None:
        self._open.clear()
        # A coroutine that is dropped unfinished is closed from another context.
        with suppress(ValueError):
            _sending.reset(self._token)

    def settle(self, response: Any) -> Any:
        self.attempt.settle(_status(response))
        return response


class _Refusal:
    """Surrounds the first request, and falls back to the original if that is refused."""

    def __init__(self, attempt: "Attempt") -> None:
        self._attempt, self._status = attempt, 0
        self.reason = b""

    def shows_in(self, response: Any) -> bool:
        if self._attempt.is_refused(status := _status(response)):
            self._status = status
        return bool(self._status)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        """A client can be set to raise on an error's status, and a reason may be unreadable."""
        if error is not None and not isinstance(error, Exception):
            return False
        if refused := bool(self._status) or self.shows_in(getattr(error, "response", error)):
            self._attempt.fall_back(self._status, self.reason)
        return refused


def _begin(stack: Stack, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Trial | None:
    with guard:
        # One stack can be another's transport, and then the outer one has the call.
        if not (fixer and current() is None and (outgoing := stack.describe(*args, **kwargs))):
            return None
        url, headers, body = outgoing
        if not is_call(url, body):
            return None
        sign = signatures.signer(headers)
        if sign is None:
            return _Trial(fixer.pass_over(), (args, kwargs))
        attempt = fixer.attempt(url, body, current_conversation.get(), cache(_callers))
        if attempt.body is None:
            return _Trial(attempt, (args, kwargs))
        changed = sign(url, attempt.body)
        return _Trial(attempt, stack.change(attempt.body, changed, *args, **kwargs))
    return None


def _callers() -> list[tuple[str, str]]:
    from cachewhy.source_index import call_sites  # Only a limit to a call site needs it.

    return [(frame.file, frame.function) for frame in call_sites.read(frames.current()).stack]


def _status(response: Any) -> int:
    status = getattr(response, "status_code", None) or getattr(response, "status", None)
    return status if isinstance(status, int) else 0
