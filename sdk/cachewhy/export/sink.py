"""Where spans go."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct

if TYPE_CHECKING:
    from opentelemetry.trace import SpanContext


class Draft(Struct):
    """A span that has no ids yet."""

    name: str
    attributes: Mapping[str, Any]
    start_ns: int
    end_ns: int
    parent: "SpanContext | None"
    failed: bool


class Sink(Protocol):
    # How many spans will never arrive.
    lost: int
    # Whether spans that are added now will be lost.
    full: bool

    def add(self, drafts: Sequence[Draft]) -> None:
        """Take these spans. They may wait for `deliver`."""

    def deliver(self, *, now: bool) -> bool:
        """Send what waits, `now` or when it is due, and tell whether the way is clear."""
