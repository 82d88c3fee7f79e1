"""One attempt at an LLM call, from the request to the end of its response."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from time import perf_counter, time
from typing import Protocol

from cachewhy.capture import frames
from cachewhy.capture.context import current_conversation, current_span, current_tags
from cachewhy.formats.compression import unpacked
from cachewhy.formats.events import ResponseBuffer, is_whole
from cachewhy.host.guard import guard
from cachewhy.model.call import Fixes
from cachewhy.model.exchange import Exchange

# Far beyond the longest answer. Of a larger response, only the start is read.
MAX_COMPRESSED_BYTES = 16 * 2**20
_BATCH_CHUNKS = 64

Decompress = Callable[[bytes], Iterable[bytes]]


class Recorder(Protocol):
    """Where observations go. `ended` can be called from a finalizer, on any thread."""

    def began(self) -> None: ...

    def opened(self, observation: "Observation") -> None: ...

    def ended(self, observation: "Observation") -> None: ...


class Observation:
    """Holds bytes and headers but never a response, which would keep its connection open."""

    def __init__(self, recorder: Recorder, url: str, headers: Mapping[str, str], body: bytes):
        recorder.began()
        self.parent = current_span()
        self.frames = frames.current()
        self.size_bytes = len(body)
        # A proxy's callers say who they are. Otherwise the settings do.
        self.service = self.release = ""
        # What became of the listed fixes, given the response's status.
        self.fixes: Callable[[int | None], Fixes] | None = None
        self._recorder = recorder
        self._exchange = Exchange(
            url=url,
            request_body=body,
            request_headers=headers,
            started=time(),
            conversation=current_conversation.get(),
            tags=current_tags.get() or {},
        )
        self._began = perf_counter()
        self._chunks: list[bytes] = []
        self._batch_chunks = 1
        self._buffer: ResponseBuffer | None = None
        self._decompress: Decompress | None = None
        self._compressed = bytearray()

    def answer(self, status: int, headers: Mapping[str, str], body: bytes = b"") -> None:
        self._exchange.status = status
        self._exchange.response_headers = headers
        self._exchange.response_body = body

    def open_stream(self, decompress: Decompress | None) -> None:
        """The body will come through `add`. If it is compressed, the worker unpacks it."""
        self._buffer = ResponseBuffer()
        self._decompress = decompress
        self._recorder.opened(self)

    def add(self, chunk: bytes) -> None:
        """Runs for every chunk on the application's thread, so chunks are dealt with in batches."""
        self._chunks.append(chunk)
        if len(self._chunks) >= self._batch_chunks:
            if self._exchange.first_byte_seconds is None and self._buffer is not None:
                self._exchange.first_byte_seconds = perf_counter() - self._began
            self._batch_chunks = _BATCH_CHUNKS
            with guard:
                self._keep_chunks()

    def _keep_chunks(self) -> None:
        chunks, self._chunks = self._chunks, []
        if (buffer := self._buffer) is None:
            return
        if self._decompress is None:
            buffer.add(b"".join(chunks))
        elif len(self._compressed) < MAX_COMPRESSED_BYTES:
            self._compressed += b"".join(chunks)

    def end(self, *, abandoned: bool = False, error: BaseException | None = None) -> None:
        """Hand the observation over. Only the first ending counts."""
        exchange = self._exchange
        if exchange.duration_seconds is not None:
            return
        exchange.duration_seconds = perf_counter() - self._began
        with guard:
            exchange.abandoned = abandoned
            exchange.error = None if error is None else type(error).__name__
            if self._buffer is not None:
                self._keep_chunks()
                exchange.response_body = self._buffer.body()
                self._buffer = None
            self.size_bytes += len(exchange.response_body) + len(self._compressed)
            self._recorder.ended(self)

    def interrupt(self, cause: BaseException) -> None:
        """Reading the body raised. A cancellation is the application's choice, not a failure."""
        if isinstance(cause, Exception):
            self.end(error=cause)
        else:
            self.end(abandoned=True)

    def exchange(self) -> Exchange:
        """The finished exchange. This is the slow part, so it is left to the worker."""
        exchange = self._exchange
        # A request that cannot be unpacked is a call with counts and no prompt.
        with suppress(ValueError):
            exchange.request_body = unpacked(exchange.request_body)
        if self._decompress is not None:
            buffer = ResponseBuffer()
            for chunk in self._decompress(bytes(self._compressed)):
                buffer.add(chunk)
            exchange.response_body = buffer.body()
        # Clients stop reading at the final event, a moment before the connection says it is over.
        if (exchange.abandoned or exchange.error) and is_whole(exchange.response_body):
            exchange.abandoned, exchange.error = False, None
        return exchange
