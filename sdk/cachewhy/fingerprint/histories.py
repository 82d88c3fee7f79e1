"""Recognises the messages that a request repeats from an earlier one, without parsing them.

Their bytes are cut out of the body, and a placeholder is put in. If the format's reader then finds
the placeholder among the messages, that is where they stood.

Parsing them, only to hash each one, makes a call of 400 messages five times as dear to fingerprint.
"""

import re
from itertools import takewhile
from secrets import randbits

from msgspec import Raw, Struct
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from cachewhy.fingerprint.parts import Part, Parts, joined
from cachewhy.formats import Format
from cachewhy.formats.wire import Reader, Request
from cachewhy.host.memo import Memo
from cachewhy.model.exchange import Exchange
from cachewhy.model.outline import Sent

# A JSON value that no request holds.
_PLACEHOLDER = str(randbits(128)).encode()
# Every format's messages have this key, and no string can hold its bare quotes.
_ANCHOR = b'"role"'
_COMMA = re.compile(rb"\s*,\s*")
# A history starts at one of the first messages. Those before it are the system prompt.
_FIRST_MESSAGES, _SEARCHED_BYTES = 4, 2**19
# A history is filed under the longest of these openings that it has: shorter ones may be shared.
_OPENING_BYTES = (2**18, 2**15, 2**12)
# The latest messages stay out, since their markers move. At least as many join at a time.
_LATEST = 4
_REMEMBERED_BYTES, _HISTORY_BYTES = 16_000_000, 200


class _History(Struct, frozen=True, gc=False):
    """Messages in a row, and how to know their bytes."""

    reader: Reader
    part: Part
    size: int
    digest: int
    # How far into it the first anchor stands.
    lead: int


class Histories:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._by_opening: Memo[int, _History] = Memo(_REMEMBERED_BYTES)

    def read(self, format: Format, exchange: Exchange, sent: Sent) -> tuple[Request, list[Part]]:
        """The request and its parts. Of its slices, only those behind a known history are left."""
        return self._read_rest(format, exchange, sent) or self._read_all(format, exchange, sent)

    def _read_rest(
        self, format: Format, exchange: Exchange, sent: Sent
    ) -> tuple[Request, list[Part]] | None:
        body = exchange.request_body
        if not self._by_opening or not (found := self._find(body, sent)):
            return None
        (history, start), view = found, memoryview(body)
        end = start + history.size
        rest = b"".join([view[:start], _PLACEHOLDER, view[end:]])
        try:
            request = format.read_request(replace(exchange, request_body=rest))
            index = request.parts.index((history.reader, Raw(_PLACEHOLDER)))
        except ValueError:
            return None
        head = self._parts.of(request.parts[:index], sent)
        del request.parts[: index + 1]
        messages = [history.part, *self._parts.of(request.parts, sent)]
        if len(request.parts) >= 2 * _LATEST:
            self._remember(body, (start, end), request.parts, messages, sent)
        return request, head + messages

    def _read_all(
        self, format: Format, exchange: Exchange, sent: Sent
    ) -> tuple[Request, list[Part]]:
        request, body = format.read_request(exchange), exchange.request_body
        parts = self._parts.of(request.parts, sent)
        first = sum(1 for _ in takewhile(lambda part: part.is_head, parts[: -2 * _LATEST]))
        if len(parts) - first > 2 * _LATEST:
            (reader, opening), *later = request.parts[first:]
            if reader is later[0][0] and (start := body.find(opening)) >= 0:
                self._remember(body, (start, start + len(opening)), later, parts[first:], sent)
        return request, parts

    def _find(self, body: bytes, sent: Sent) -> tuple[_History, int] | None:
        """A history whose bytes are in the body, and where they start."""
        view, anchor = memoryview(body), 0
        last_anchor = min(max(len(body) - _OPENING_BYTES[-1], 0), _SEARCHED_BYTES)
        for _ in range(_FIRST_MESSAGES):
            if (anchor := body.find(_ANCHOR, anchor + 1, last_anchor)) < 0:
                break
            for size in _OPENING_BYTES:
                if anchor + size > len(body):
                    continue
                opening = xxh3_64_intdigest(view[anchor : anchor + size])
                history = self._by_opening.get(opening)
                if history is None or (start := anchor - history.lead) < 0:
                    continue
                if xxh3_64_intdigest(view[start : start + history.size]) == history.digest:
                    return (history, start) if history.part.serves(sent) else None
        return None

    def _remember(
        self,
        body: bytes,
        first: tuple[int, int],
        later: list[tuple[Reader, Raw]],
        parts: list[Part],
        sent: Sent,
    ) -> None:
        """`first` is where the first of `parts` stands in the body, and `later` are the others."""
        start, end = first
        for _, raw in later[:-_LATEST]:
            comma = _COMMA.match(body, end)
            if not comma or not body.startswith(raw, comma.end()):
                return
            end = comma.end() + len(raw)
        view, anchor = memoryview(body), body.find(_ANCHOR, start, end)
        size = next((size for size in _OPENING_BYTES if anchor + size <= end), None)
        if anchor >= 0 and size:
            part, digest = joined(parts[:-_LATEST]), xxh3_64_intdigest(view[start:end])
            part = part.bare() if sent is not None else part
            history = _History(later[0][0], part, end - start, digest, anchor - start)
            opening = xxh3_64_intdigest(view[anchor : anchor + size])
            self._by_opening.put(opening, history, _HISTORY_BYTES + part.memory_bytes)
