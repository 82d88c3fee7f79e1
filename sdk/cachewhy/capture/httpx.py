"""The hook in `httpx2` and `httpx`, two libraries of one shape that share no class."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial, wraps
from types import ModuleType
from typing import Any

from cachewhy.capture.imports import ImportWatcher
from cachewhy.capture.observation import Observation, Recorder
from cachewhy.capture.tee import AsyncTee, SyncTee
from cachewhy.formats import recognise
from cachewhy.guard import guard

Send = Callable[..., Any]


class HttpxHook:
    """Wraps `Client.send` and `AsyncClient.send`, which run once for each attempt at a call."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder: Recorder | None = recorder
        self._wrappers: dict[Any, Any] = {}
        self._watcher = ImportWatcher(("httpx2", "httpx"), self._patch)

    def install(self) -> None:
        self._watcher.start()

    def remove(self) -> None:
        self.recorder = None
        self._watcher.stop()
        for client, wrapper in self._wrappers.items():
            # Under another library's wrapper ours has to stay, and passes every call through.
            if client.send is wrapper:
                client.send = wrapper.__wrapped__

    def _patch(self, library: ModuleType) -> None:
        for client, wrap in (
            (library.Client, self._wrap_send),
            (library.AsyncClient, self._wrap_async_send),
        ):
            # `httpx2.alias_httpx()` gives one library both names.
            if client not in self._wrappers:
                client.send = self._wrappers[client] = wrap(library, client.send)

    def _wrap_send(self, library: ModuleType, original: Send) -> Send:
        tee = type("SyncTee", (SyncTee, library.SyncByteStream), {})

        @wraps(original)
        def send(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
            observation = self._begin(library, request)
            if observation is None:
                return original(client, request, *args, **kwargs)
            try:
                response = original(client, request, *args, **kwargs)
            except BaseException as error:
                observation.end(error=error)
                raise
            with guard:
                _follow(library, response, observation, tee)
            return response

        return send

    def _wrap_async_send(self, library: ModuleType, original: Send) -> Send:
        tee = type("AsyncTee", (AsyncTee, library.AsyncByteStream), {})

        @wraps(original)
        async def send(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
            observation = self._begin(library, request)
            if observation is None:
                return await original(client, request, *args, **kwargs)
            try:
                response = await original(client, request, *args, **kwargs)
            except BaseException as error:
                observation.end(error=error)
                raise
            with guard:
                _follow(library, response, observation, tee)
            return response

        return send

    def _begin(self, library: ModuleType, request: Any) -> Observation | None:
        with guard:
            recorder = self.recorder
            if recorder and request.method == "POST" and recognise(url := str(request.url)):
                # Reading a body that is uploaded from an iterator would use it up.
                with suppress(library.RequestNotRead):
                    return Observation(recorder, url, request.headers, request.content)
        return None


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
