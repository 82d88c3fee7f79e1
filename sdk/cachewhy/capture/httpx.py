"""The hook in `httpx2` and `httpx`, two libraries of one shape that share no class."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import Any

from cachewhy.capture.fixing import Arguments, Outgoing, Stack
from cachewhy.capture.hook import Hook
from cachewhy.capture.observation import Observation
from cachewhy.capture.tee import AsyncTee, SyncTee, mixed
from cachewhy.formats import is_watched


class HttpxHook(Hook):
    MODULES = ("httpx2", "httpx")

    def patch(self, module: ModuleType) -> None:
        describe, change = partial(_describe, module), partial(_change, module)
        sync = Stack(describe, partial(_follow_sync, module), change, module.Response.read)
        self.wrap(module.Client, "send", sync)
        waiting = Stack(describe, partial(follow_async, module), change, module.Response.aread)
        self.wrap_async(module.AsyncClient, "send", waiting)


def follow_async(library: ModuleType, response: Any, observation: Observation) -> None:
    """Show the response to the observation, as whoever asked for it reads it."""
    _follow(library, response, observation, mixed(AsyncTee, library.AsyncByteStream))


def _follow_sync(library: ModuleType, response: Any, observation: Observation) -> None:
    _follow(library, response, observation, mixed(SyncTee, library.SyncByteStream))


def _describe(
    library: ModuleType, client: Any, request: Any, *args: Any, **kwargs: Any
) -> Outgoing | None:
    if is_watched(request.method, url := str(request.url)):
        # Reading a body that is uploaded from an iterator would use it up.
        with suppress(library.RequestNotRead):
            return url, request.headers, request.content
    return None


def _change(
    library: ModuleType,
    body: bytes,
    headers: dict[str, str],
    /,
    client: Any,
    request: Any,
    **kw: Any,
) -> Arguments:
    changed = library.Request(
        request.method,
        request.url,
        headers=request.headers,
        content=body,
        extensions=request.extensions,
    )
    changed.headers.update(headers)
    return (client, changed), kw


def _follow(library: ModuleType, response: Any, observation: Observation, tee: type) -> None:
    try:
        body = response.content
    except library.ResponseNotRead:
        encoding = response.headers.get("content-encoding")
        observation.answer(response.status_code, response.headers)
        observation.open_stream(partial(_decompress, library, encoding) if encoding else None)
        response.stream = tee(response.stream, observation)
    else:
        observation.answer(response.status_code, response.headers, body)
        observation.end()


def _decompress(library: ModuleType, encoding: str, body: bytes) -> Iterator[bytes]:
    """The library can decode every encoding that it asked for, and the body may be cut short."""
    response = library.Response(200, headers={"content-encoding": encoding}, content=iter([body]))
    with suppress(library.DecodingError):
        yield from response.iter_bytes()
