"""Reduces an exchange to a `Call`. Most of a request was in the last one, so little is decoded."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Raw, Struct
from xxhash import xxh3_64_intdigest

from cachewhy import formats
from cachewhy.call import OUTLINED_KINDS, Caching, Call, Kind, Marker, Prompt, Usage
from cachewhy.code import CodeIndex
from cachewhy.echoes import echoed_lines
from cachewhy.exchange import Exchange
from cachewhy.formats.events import is_event_stream
from cachewhy.formats.wire import Block, Json, Mark, Reader, Reply, Request
from cachewhy.hashing import Hasher
from cachewhy.memo import Memo
from cachewhy.outline import Capture, Outline
from cachewhy.outliner import Outliner

# What reading a body of the wrong shape raises.
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, RecursionError)
_REMEMBERED_BYTES = 16_000_000
# Roles and delimiters cost a few tokens for each segment.
_SEGMENT_OVERHEAD = 12
_RECENT_PARTS = 64
_ROUTE_HEADERS = ("anthropic-workspace-id", "openai-organization", "x-litellm-model-id")
# Strings that a server chose are sent on only if they look like identifiers.
_IDENTIFIER = re.compile(r"[\w.:/@+=\[\]~-]{1,256}")


class _Part(Struct, gc=False):
    """What one raw slice of a request stands for."""

    hashes: list[int] = []
    kinds: str = ""
    sizes: list[int] = []
    markers: list[Marker] = []
    outlines: dict[int, Outline] = {}
    system_text: str = ""


class Fingerprinter:
    """Keeps bounded memory of earlier requests, so one thread should own it."""

    def __init__(self, key: bytes, capture: Capture, code: CodeIndex | None = None) -> None:
        self._hasher = Hasher(key)
        self._capture, self._code = capture, code
        self._start_over()
        self._system_before: Memo[int, list[str]] = Memo(_REMEMBERED_BYTES)

    def _start_over(self) -> None:
        self._generation = self._code.generation if self._code else 0
        self._outliner = Outliner(self._hasher, self._capture, self._code)
        self._parts: Memo[tuple[Reader, int], _Part] = Memo(_REMEMBERED_BYTES)

    def call(self, exchange: Exchange, **fields: Any) -> tuple[Call, dict[int, Outline]]:
        """The call, with `fields` set, and its segments' outlines.

        A body that cannot be read leaves its half of the call empty.
        """
        format, url = formats.recognise(exchange.url), urlsplit(exchange.url)
        if format is None:
            raise ValueError(f"{url.path} is not the path of an LLM API that cachewhy reads")
        if self._code and self._code.generation != self._generation:
            self._start_over()  # Remembered outlines may lack names that can now be found.
        try:
            request = format.read_request(exchange)
            parts = [self._part(reader, raw) for reader, raw in request.parts]
        except _MALFORMED:
            request, parts = Request(model="", parts=[]), []
        reply, whole = _reply(format, exchange), _joined(parts)
        refused = exchange.status is not None and exchange.status >= 300
        error = str(exchange.status) if refused else exchange.error
        call = Call(
            **fields,
            conversation=exchange.conversation,
            key_id=self._hasher.key_id,
            format=format.NAME,
            host=url.hostname or "",
            port=url.port,
            model=request.model[:256],
            response_model=_identifier(reply.model),
            started=exchange.started,
            first_byte_seconds=exchange.first_byte_seconds,
            duration_seconds=exchange.duration_seconds,
            streamed=is_event_stream(exchange.response_body) and not refused,
            abandoned=exchange.abandoned,
            error=error or ("provider_error" if reply.failed else None),
            response_id=_identifier(reply.id),
            previous_response_id=_identifier(request.previous_response_id),
            provider_diagnosis=_identifier(reply.diagnosis),
            usage=reply.usage,
            prompt=Prompt(whole.hashes, whole.kinds, whole.sizes),
            caching=self._caching(request, whole, exchange, reply),
            echoes=self._echoes(request, parts),
        )
        return call, whole.outlines

    def _part(self, reader: Reader, raw: Raw) -> _Part:
        key = (reader, xxh3_64_intdigest(memoryview(raw)))
        if known := self._parts.get(key):
            return known
        part = _Part()
        for block in reader(msgspec.json.decode(raw)):
            if isinstance(block, Mark):
                part.markers.append(Marker(len(part.hashes), block.ttl_seconds))
            else:
                self._add(part, block)
        # Outlines take several times the memory of their text, and other parts next to none.
        return self._parts.put(key, part, 500 + (3 * len(raw) if part.outlines else 0))

    def _add(self, part: _Part, block: Block) -> None:
        segment = self._hasher.long(block.kind + block.text)
        size = len(block.text.encode()) if block.size is None else block.size
        part.hashes.append(segment)
        part.kinds += block.kind
        part.sizes.append(size + _SEGMENT_OVERHEAD)
        if block.kind in OUTLINED_KINDS:
            part.outlines[segment] = self._outliner.outline(block)
        if block.kind in (Kind.SYSTEM, Kind.DEVELOPER):
            part.system_text += block.text + "\n"

    def _caching(self, request: Request, whole: _Part, exchange: Exchange, reply: Reply) -> Caching:
        final = request.final_mark
        last = [Marker(len(whole.hashes), final.ttl_seconds)] if final else []
        served_by = {name: exchange.response_headers.get(name) for name in _ROUTE_HEADERS}
        return Caching(
            markers=(*whole.markers, *last),
            explicit_only=request.explicit_only,
            ttl_seconds=request.ttl_seconds,
            settings=self._hashed(request.settings),
            route=self._hashed(request.route | served_by),
            upstream=self._hasher.short(str(reply.upstream)) if reply.upstream else None,
            thread=self._hasher.long(str(request.thread)) if request.thread else None,
        )

    def _hashed(self, settings: Json) -> dict[str, int]:
        return {
            name: self._hasher.short(msgspec.json.encode(value).decode())
            for name, value in settings.items()
            if value is not None
        }

    def _echoes(self, request: Request, parts: Sequence[_Part]) -> tuple[int, ...]:
        """Compares the system text with that of the request whose last segment is in this one."""
        if not parts or not parts[-1].hashes:
            return ()
        system = [part.system_text for part in parts if part.system_text]
        before, since = None, max(len(parts) - _RECENT_PARTS, 0)
        for index in range(len(parts) - 2, since - 1, -1):
            last = parts[index].hashes[-1:]
            if last and (before := self._system_before.get(last[0])) is not None:
                since = index + 1
                break
        self._system_before.put(parts[-1].hashes[-1], system, 100 + sum(map(len, system)))
        if before == system:
            return ()
        if before is None:  # Another process sent the earlier request: take the last few parts.
            since = max(len(parts) - 4, 0)
        exchange = "\n".join(
            block.text
            for reader, raw in request.parts[since:]
            for block in reader(msgspec.json.decode(raw))
            if isinstance(block, Block) and block.kind in (Kind.TOOL_CALL, Kind.TOOL_RESULT)
        )
        lines = echoed_lines("".join(before or ()), "".join(system), exchange) if exchange else ()
        return tuple(map(self._hasher.short, lines))


def _joined(parts: Sequence[_Part]) -> _Part:
    whole = _Part()
    for part in parts:
        if part.markers:
            start = len(whole.hashes)
            whole.markers += [Marker(start + m.end, m.ttl_seconds) for m in part.markers]
        whole.hashes += part.hashes
        whole.kinds += part.kinds
        whole.sizes += part.sizes
        whole.outlines |= part.outlines
    return whole


def _reply(format: formats.Format, exchange: Exchange) -> Reply:
    try:
        reply = format.read_reply(exchange)
        reply.usage = msgspec.convert(msgspec.structs.astuple(reply.usage), Usage, strict=False)
    except _MALFORMED:
        return Reply()
    return reply


def _identifier(value: object) -> str | None:
    return value if isinstance(value, str) and _IDENTIFIER.fullmatch(value) else None
