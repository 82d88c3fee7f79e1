"""What surrounds a call in the application: its conversation, its tags and its trace."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

from cachewhy.host.guard import guard
from cachewhy.model.tags import bounded

if TYPE_CHECKING:
    from uuid import UUID

    from opentelemetry.trace import SpanContext

T = TypeVar("T")

current_conversation: ContextVar[str | None] = ContextVar("cachewhy.conversation", default=None)
current_tags: ContextVar[dict[str, str] | None] = ContextVar("cachewhy.tags", default=None)


@contextmanager
def conversation(id: "str | int | UUID | None") -> Iterator[None]:
    """Name the conversation that the calls in this block belong to. The id is exported as it is.

    Without it, conversations are inferred from the history that calls share.

        with cachewhy.conversation(chat.id):
            client.messages.create(...)
    """
    yield from _holding(current_conversation, None if id is None else str(id))


@contextmanager
def tags(**values: object) -> Iterator[None]:
    """Label the calls in this block, to see spend and loss by each label. Values are exported.

    An inner block adds to the tags of an outer one, and `None` takes one away.

        with cachewhy.tags(customer=account.id, feature="search"):
            client.messages.create(...)
    """
    merged = current_tags.get()
    with guard:
        merged = bounded({**(merged or {}), **values})
    yield from _holding(current_tags, merged)


def _holding(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        # A generator that holds the block open can be finished from another context.
        with suppress(ValueError):
            variable.reset(token)


def current_span() -> "SpanContext | None":
    # No span can be current before OpenTelemetry is imported, so do not pay for importing it.
    get_current_span = getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None)
    if get_current_span is None:
        return None
    context: SpanContext = get_current_span().get_span_context()
    return context if context.is_valid else None
