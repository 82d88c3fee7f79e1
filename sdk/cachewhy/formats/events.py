"""Picks the events that carry usage out of a response, whether it is JSON or a stream."""

import base64
import re
import struct
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from cachewhy.formats.wire import Json

# Quotes inside generated text are escaped, so this matches only real keys.
_WANTED = re.compile(rb'"(?:usage|usageMetadata|timings|error)": ?\{')
_JSON_BODY = re.compile(rb"\s*[{\[]")
_COMPACT_BYTES = 256 * 1024
_FRAME_PRELUDE = struct.Struct(">II4x")
_FRAME_CHECKSUM_BYTES = 4


class ResponseBuffer:
    """Collects a response's chunks. Of a long event stream it keeps only what `events` reads."""

    def __init__(self) -> None:
        self._data = bytearray()
        self._limit = _COMPACT_BYTES

    def add(self, chunk: bytes) -> None:
        self._data += chunk
        if len(self._data) > self._limit:
            if is_event_stream(data := bytes(self._data)):
                complete, _, partial = data.rpartition(b"\n")
                self._data = bytearray(b"\n".join([b":", *_wanted_lines(complete), partial]))
            self._limit = max(_COMPACT_BYTES, 2 * len(self._data))

    def body(self) -> bytes:
        return bytes(self._data)


def is_event_stream(body: bytes) -> bool:
    """Some servers send no content type, so the body itself decides."""
    return bool(body) and body[0] != 0 and not _JSON_BODY.match(body)


def events(body: bytes) -> Iterator[Json]:
    """The JSON objects of a response that may hold usage or an error, in order."""
    if is_event_stream(body):
        payloads = [line.removeprefix(b"data:") for line in _wanted_lines(body)]
    else:
        payloads = list(_aws_payloads(body)) if body.startswith(b"\0") else [body]
    for payload in payloads:
        with suppress(ValueError):  # A stream can be cut anywhere.
            decoded = msgspec.json.decode(payload)
            yield from (e for e in _as_list(decoded) if isinstance(e, dict))


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _wanted_lines(stream: bytes) -> list[bytes]:
    """The first and last few such lines: some servers repeat a running total in every event."""
    lines, position = [], 0
    while match := _WANTED.search(stream, position):
        start, end = stream.rfind(b"\n", 0, match.start()) + 1, stream.find(b"\n", match.end())
        position = len(stream) if end < 0 else end
        lines.append(stream[start:position])
    del lines[1:-3]
    return lines


def _aws_payloads(body: bytes) -> Iterator[bytes]:
    """The payloads of AWS's binary event stream. InvokeModel wraps each in base64."""
    start = 0
    while start + _FRAME_PRELUDE.size <= len(body):
        length, headers = _FRAME_PRELUDE.unpack_from(body, start)
        end = start + max(length, _FRAME_PRELUDE.size)
        payload = body[start + _FRAME_PRELUDE.size + headers : end - _FRAME_CHECKSUM_BYTES]
        if wrapped := re.match(rb'\{"bytes": ?"([^"]*)"', payload):
            payload = base64.b64decode(wrapped[1])
        if _WANTED.search(payload):
            yield payload
        start = end
