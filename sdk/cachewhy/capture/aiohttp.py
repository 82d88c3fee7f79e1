"""The hook in aiohttp, which google-genai's async client uses whenever it is installed."""

from collections.abc import Collection
from contextlib import suppress
from types import ModuleType
from typing import Any

from cachewhy.capture.fixing import Arguments, Outgoing, Stack
from cachewhy.capture.hook import Hook, as_bytes, as_text
from cachewhy.capture.observation import Observation
from cachewhy.capture.tee import mixed
from cachewhy.formats import is_watched

# By the id of the stream, which has slots and so can neither hold one nor be weakly referred to.
_observations: dict[int, Observation] = {}


class AiohttpHook(Hook):
    MODULES = ("aiohttp",)

    def patch(self, module: ModuleType) -> None:
        self.wrap_async(module.ClientSession, "_request", Stack(_describe, _follow, _change, _read))


def _describe(session: Any, method: str, str_or_url: Any, **options: Any) -> Outgoing | None:
    # A URL or a value that aiohttp cannot use is aiohttp's to report.
    with suppress(TypeError, ValueError):
        if is_watched(method.upper(), url := str(session._build_url(str_or_url))):
            given = options.get("headers")
            # Headers too can come from an iterator, which only aiohttp may use up.
            headers = {**session.headers, **dict(given if isinstance(given, Collection) else ())}
            if (body := _body(session, options)) is not None:
                return url, as_text(headers), body
    return None


def _body(session: Any, options: dict[str, Any]) -> bytes | None:
    value = options.get("json")
    body = options.get("data") if value is None else session.json_serialize(value)
    return b"" if body is None else as_bytes(body)


def _change(
    body: bytes, renewed: dict[str, str], /, session: Any, method: str, str_or_url: Any, **kw: Any
) -> Arguments:
    given = kw.get("headers") or ()
    pairs = list(given.items() if hasattr(given, "items") else given)
    headers = [(name, value) for name, value in pairs if name.lower() not in renewed]
    # aiohttp would name the type by what it is given, and that is now bytes.
    if not any(name.lower() == "content-type" for name in [*session.headers, *dict(headers)]):
        headers.append(("content-type", "application/json"))
    changed = {"json": None, "data": body, "headers": [*headers, *renewed.items()]}
    return (session, method, str_or_url), kw | changed


async def _read(response: Any) -> bytes:
    async with response:
        return bytes(await response.read())


def _follow(response: Any, observation: Observation) -> None:
    stream = response.content
    observation.answer(response.status, response.headers)
    observation.open_stream(None)
    # What came with the headers. A middleware may even have read it all.
    for chunk in [response._body] if response._body else getattr(stream, "_buffer", ()):
        observation.add(chunk)
    if stream.is_eof() or stream.exception():
        observation.end(error=None if stream.is_eof() else stream.exception())
    else:
        _observations[id(stream)] = observation
        stream.__class__ = mixed(_Tee, stream.__class__)


class _Tee:
    """Mixed into aiohttp's stream, where it sees the body as it arrives, already decompressed."""

    __slots__ = ()

    def feed_data(self, data: bytes, *args: Any, **kwargs: Any) -> Any:
        if data and (observation := _observations.get(id(self))):
            observation.add(data)
        return super().feed_data(data, *args, **kwargs)  # type: ignore[misc]

    def feed_eof(self) -> None:
        self._end()
        super().feed_eof()  # type: ignore[misc]

    def set_exception(self, error: BaseException, *args: Any, **kwargs: Any) -> None:
        # Closing a response sets exactly this class, and a failure sets a more specific one.
        closed = type(error).__name__ == "ClientConnectionError"
        self._end(abandoned=closed, error=None if closed else error)
        super().set_exception(error, *args, **kwargs)  # type: ignore[misc]

    def __del__(self) -> None:
        self._end(abandoned=True)

    def _end(self, *, abandoned: bool = False, error: BaseException | None = None) -> None:
        if observation := _observations.pop(id(self), None):
            observation.end(abandoned=abandoned, error=error)
