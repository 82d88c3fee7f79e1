"""What surrounds a call in the application: its conversation and its trace."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from uuid import UUID

    from opentelemetry.trace import SpanContext

current_conversation: ContextVar[str | None] = ContextVar("cachewhy.conversation", default=None)


@contextmanager
def conversation(id: "str | int | UUID | None") -> Iterator[None]:
    """Name the conversation that the calls in this block belong to. The id is exported as it is.

    Without it, conversations are inferred from the history that calls share.

        with cachewhy.conversation(chat.id):
            client.messages.create(...)
    """
    token = current_conversation.set(None if id is None else str(id))
    try:
        yield
    finally:
        # A generator that holds the block open can be finished from another context.
        with suppress(ValueError):
            current_conversation.reset(token)


def current_span() -> "SpanContext | None":
    # No span can be current before OpenTelemetry is imported, so do not pay for importing it.
    get_current_span = getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None)
    if get_current_span is None:
        return None
    context: SpanContext = get_current_span().get_span_context()
    return context if context.is_valid else None
