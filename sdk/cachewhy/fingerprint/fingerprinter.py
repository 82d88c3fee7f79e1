"""Reduces an exchange to a `Call`. Most of a request was in the last one, so little is decoded."""

import re
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from cachewhy import formats
from cachewhy.fingerprint.echoes import Echoes
from cachewhy.fingerprint.hashing import Hasher
from cachewhy.fingerprint.histories import Histories
from cachewhy.fingerprint.outliner import Outliner
from cachewhy.fingerprint.parts import Part, Parts, joined
from cachewhy.formats.events import is_event_stream
from cachewhy.formats.wire import Json, Reply, Request
from cachewhy.model import billing, frameworks, tags
from cachewhy.model.call import Caching, Call, Count, Marker, Prompt, Usage
from cachewhy.model.exchange import Exchange
from cachewhy.model.outline import Capture, Location, Outline, Sent
from cachewhy.source_index import CodeIndex

# What reading a body of the wrong shape raises.
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, RecursionError)
_HOUR_SECONDS = 3600
_ROUTE_HEADERS = ("anthropic-workspace-id", "openai-organization", "x-litellm-model-id")
# Strings that a server chose are sent on only if they look like identifiers.
_IDENTIFIER = re.compile(r"[\w.:/@+=\[\]~-]{1,256}")


class _Counts(Struct, array_like=True):
    """What a reply's numbers must fit."""

    usage: Usage
    writes: dict[Count, Count]
    cleared_tokens: Count | None


class Fingerprinter:
    """Keeps bounded memory of earlier requests, so one thread should own it."""

    def __init__(self, key: bytes, capture: Capture, code: CodeIndex | None = None) -> None:
        self._hasher = Hasher(key)
        self._capture, self._code = capture, code
        self._start_over()
        self._echoes = Echoes()

    def _start_over(self) -> None:
        self._generation = self._code.generation if self._code else 0
        outliner = Outliner(self._hasher, self._capture, self._code)
        self._histories = Histories(Parts(self._hasher, outliner))

    def call(
        self, exchange: Exchange, sent: Sent = None, **fields: Any
    ) -> tuple[Call, dict[int, Outline]]:
        """The call, with `fields` set, and its segments' outlines.

        A body that cannot be read leaves its half of the call empty. The outlines of the segments
        in `sent` may be left out.
        """
        format, host, port = _destination(exchange.url)
        if self._code and self._code.generation != self._generation:
            self._start_over()  # Remembered outlines may lack names that can now be found.
        try:
            request, parts = self._histories.read(format, exchange, sent)
        except _MALFORMED:
            request, parts = Request(model="", parts=[]), []
        reply, whole, asked = _reply(format, exchange), joined(parts), request.settings
        refused = exchange.status is not None and exchange.status >= 300
        error = str(exchange.status) if refused else exchange.error
        call = Call(
            **(fields | self._origin(exchange, **fields)),
            conversation=exchange.conversation,
            key_id=self._hasher.key_id,
            format=format.NAME,
            host=host,
            port=port,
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
            # What was asked for counts only where the reply does not say what was granted.
            tier=billing.tier(reply.tier or asked.get("speed") or asked.get("service_tier")),
            region=billing.region(reply.region or asked.get("inference_geo")),
            usage=reply.usage,
            prompt=Prompt(whole.hashes, whole.kinds, whole.sizes),
            caching=self._caching(request, whole, exchange, reply),
            echoes=tuple(map(self._hasher.short, self._echoes.of(request, parts, whole, exchange))),
        )
        return call, whole.outlines

    def _origin(
        self, exchange: Exchange, stack: tuple[Location, ...] = (), framework: str = "", **_: Any
    ) -> dict[str, Any]:
        header = exchange.request_headers.get
        named = header(tags.HEADER)
        return {
            "stack": self._hasher.hidden(stack) if self._capture is Capture.HASHES else stack,
            "framework": framework or frameworks.of_user_agent(header("user-agent") or ""),
            "tags": tags.bounded(exchange.tags | tags.of_header(named)) if named else exchange.tags,
        }

    def _caching(self, request: Request, whole: Part, exchange: Exchange, reply: Reply) -> Caching:
        final = request.final_mark
        last = [Marker(len(whole.hashes), final.ttl_seconds)] if final else []
        served_by = {name: exchange.response_headers.get(name) for name in _ROUTE_HEADERS}
        long_writes = [count for ttl, count in reply.writes.items() if ttl >= _HOUR_SECONDS]
        return Caching(
            markers=(*whole.markers, *last),
            explicit_only=request.explicit_only,
            ttl_seconds=request.ttl_seconds,
            settings=self._hashed(request.settings | {"citations": whole.cited or None}),
            route=self._hashed(request.route | served_by),
            upstream=self._hasher.short(str(reply.upstream)) if reply.upstream else None,
            thread=self._hasher.long(str(request.thread)) if request.thread else None,
            written_ttl_seconds=min(reply.writes, default=None),
            long_write_tokens=sum(long_writes) if reply.writes else None,
            cleared_tokens=reply.cleared_tokens,
        )

    def _hashed(self, settings: Json) -> dict[str, int]:
        return {
            name: self._hasher.short(msgspec.json.encode(value))
            for name, value in settings.items()
            if value is not None
        }


@lru_cache(maxsize=256)
def _destination(url: str) -> tuple[formats.Format, str, int | None]:
    format, split = formats.recognise(url), urlsplit(url)
    if format is None:
        raise ValueError(f"{split.path} is not the path of an LLM API that cachewhy reads")
    return format, split.hostname or "", split.port


def _reply(format: formats.Format, exchange: Exchange) -> Reply:
    try:
        reply = format.read_reply(exchange)
        counts = astuple(reply.usage), reply.writes, reply.cleared_tokens
        checked = msgspec.convert(counts, _Counts, strict=False)
        reply.usage, reply.writes, reply.cleared_tokens = astuple(checked)
    except _MALFORMED:
        return Reply()
    if reply.usage.prompt_tokens == 0:  # No prompt is empty, so the server did not count.
        reply.usage = Usage()
    return reply


def _identifier(value: object) -> str | None:
    return value if isinstance(value, str) and _IDENTIFIER.fullmatch(value) else None
