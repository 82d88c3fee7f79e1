"""Response streams that show each chunk to an observation on its way to the application."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from functools import cache
from typing import Any

from cachewhy.capture.observation import Observation


class _Tee:
    def __init__(self, stream: Any, observation: Observation) -> None:
        self._stream = stream
        self._observation = observation

    def __getattr__(self, name: str) -> Any:
        # httpx2 keeps `elapsed` on the stream.
        return getattr(object.__getattribute__(self, "_stream"), name)

    def __del__(self) -> None:
        self._observation.end(abandoned=True)


class SyncTee(_Tee):
    def __iter__(self) -> Iterator[bytes]:
        observation = self._observation
        try:
            for chunk in self._stream:
                observation.add(chunk)
                yield chunk
        except BaseException as cause:
            observation.interrupt(cause)
            raise
        observation.end()

    def close(self) -> None:
        self._observation.end(abandoned=True)
        self._stream.close()


class AsyncTee(_Tee):
    def __aiter__(self) -> AsyncIterator[bytes]:
        return _AsyncChunks(self._stream.__aiter__(), self._observation)

    async def aclose(self) -> None:
        self._observation.end(abandoned=True)
        await self._stream.aclose()


class _AsyncChunks(AsyncGenerator[bytes, None]):
    """Not a real generator: asyncio would finalize one in a race with the generator inside it."""

    def __init__(self, chunks: Any, observation: Observation) -> None:
        self._chunks = chunks
        self._observation = observation

    async def __anext__(self) -> bytes:
        try:
            chunk: bytes = await self._chunks.__anext__()
        except StopAsyncIteration:
            self._observation.end()
            raise
        except BaseException as cause:
            self._observation.interrupt(cause)
            raise
        self._observation.add(chunk)
        return chunk

    def asend(self, value: None) -> Any:
        return self.__anext__()

    def athrow(self, *error: Any) -> Any:
        return self._chunks.athrow(*error)

    async def aclose(self) -> None:
        if isinstance(self._chunks, AsyncGenerator):
            await self._chunks.aclose()


@cache
def mixed(tee: type, stream: type) -> type:
    """A tee that passes for one of the library's own streams, and has the same layout."""
    return type(stream.__name__, (tee, stream), {"__slots__": (), "__module__": stream.__module__})
