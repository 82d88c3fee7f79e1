"""Where spans go."""

import os
from collections.abc import Mapping, Sequence
from random import Random
from typing import TYPE_CHECKING, Any, Protocol, Self

from msgspec import Struct

from cachewhy.model import span
from cachewhy.model.call import Call

if TYPE_CHECKING:
    from opentelemetry.trace import SpanContext

# About what a span's ids, times, names and counts take on the wire.
_PLAIN_BYTES = 700

# An application may seed `random`: drawing from it would repeat ids and shift its sequence.
# `os.urandom` would give up the interpreter's lock at every span, and wait 5 ms to get it back.
_random = Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)


class Draft(Struct, gc=False):
    """All that a span will hold. It keeps its ids, so a span that is sent twice counts once."""

    name: str
    attributes: Mapping[str, Any]
    start_ns: int
    end_ns: int
    failed: bool
    parent: "SpanContext | None"
    # Used only without a parent.
    trace_id: int
    span_id: int

    @classmethod
    def of(
        cls,
        call: Call,
        attributes: Mapping[str, Any],
        start_ns: int,
        parent: "SpanContext | None" = None,
    ) -> Self:
        end_ns = start_ns + round((call.duration_seconds or 0) * 1e9)
        ids = _random.getrandbits(128), _random.getrandbits(64)
        return cls(span.name(call), attributes, start_ns, end_ns, bool(call.error), parent, *ids)

    @property
    def size_bytes(self) -> int:
        packed = self.attributes.get
        return _PLAIN_BYTES + len(packed(span.PROMPT, "")) + len(packed(span.OUTLINES, ""))


class Sink(Protocol):
    # How many spans have arrived, and how many never will.
    taken: int
    lost: int
    # Whether spans that are added now will be lost.
    full: bool

    def add(self, drafts: Sequence[Draft]) -> None:
        """Take these spans. They may wait for `deliver`."""

    def deliver(self, *, now: bool) -> bool:
        """Send what waits, `now` or when it is due, and tell whether the way is clear."""
