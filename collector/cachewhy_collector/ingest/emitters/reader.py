"""Reduces another emitter's span to a call. Its text is hashed here and goes no further."""

from threading import Lock
from typing import Any

from msgspec.structs import astuple, replace
from xxhash import xxh32_hexdigest

from cachewhy.fingerprint.fingerprinter import Fingerprinter
from cachewhy.formats import openai_chat
from cachewhy.formats.wire import first
from cachewhy.model.call import Caching, Call, Unseen, Usage
from cachewhy.model.exchange import Exchange
from cachewhy.model.outline import Outlines
from cachewhy_collector.ingest.emitters import counts, facts, prompts
from cachewhy_collector.ingest.emitters.span import OtherSpan
from cachewhy_collector.ingest.names import Shown

# What reading content of the wrong shape raises.
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError)


class SpanReader:
    def __init__(self, key: bytes, shown: Shown) -> None:
        self._fingerprinter = Fingerprinter(key, shown.capture)
        self._shown = shown
        self._lock = Lock()

    def call(self, span: OtherSpan, **fields: Any) -> tuple[Call, Outlines]:
        """The call, with `fields` set. Raises ValueError if its counts are malformed."""
        reported = counts.usage(span)
        call, outlines = self._content(span)
        # Emitters render one prompt differently, so a call is compared only with its own kind.
        rendering = xxh32_hexdigest(f"{span.scope} {Unseen.CACHING in call.unseen}".encode())
        return replace(
            call,
            **(facts.fields(span) | fields),
            key_id=f"{call.key_id}-{rendering}",
            usage=Usage(*map(first, astuple(reported), astuple(call.usage))),
            # They depend on which spans came before, and no verdict may.
            echoes=(),
        ), outlines

    def _content(self, span: OtherSpan) -> tuple[Call, Outlines]:
        try:
            if exchange := prompts.as_sent(span):
                return self._fingerprint(exchange)
            if exchange := prompts.rebuilt(span):
                call, outlines = self._fingerprint(exchange)
                return replace(call, caching=Caching(), unseen=(Unseen.CACHING,)), outlines
            gap = Unseen.WHOLE_PROMPT if span.dropped_attributes else Unseen.PROMPT
        except _MALFORMED:
            gap = Unseen.WHOLE_PROMPT
        return Call(format=openai_chat.NAME, unseen=(gap, Unseen.CACHING)), Outlines()

    def _fingerprint(self, exchange: Exchange) -> tuple[Call, Outlines]:
        with self._lock:
            call, outlines = self._fingerprinter.call(exchange)
        if not call.prompt.kinds:
            raise prompts.Incomplete
        return call, self._shown.outlines(call.prompt, outlines)
