"""A history as a layout knows it: by digests, since the application keeps the messages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cachewhy.layout.dialects.chat import Dialect
from cachewhy.layout.dialects.fields import is_system
from cachewhy.layout.values import Json, digest, plain

# LangChain's names for the roles.
_ROLES = {
    "human": "user",
    "ai": "assistant",
    "AIMessageChunk": "assistant",
    "system": "system",
    "tool": "tool",
    "function": "function",
}


@dataclass(frozen=True)
class History:
    dialect: Dialect
    messages: list[Json]
    # Up to the newest input. A prefilled answer after it will not be sent again.
    digests: list[str]
    # The position of the newest input to which text may be added.
    holder: int

    @classmethod
    def of(
        cls,
        dialect: Dialect,
        messages: list[Json],
        identify: Callable[[list[Json]], list[str]] = lambda sent: list(map(digest, sent)),
    ) -> "History":
        end = end_of_inputs(dialect, messages, len(messages))
        backwards = range(end - 1, -1, -1)
        holder = next((at for at in backwards if _takes_text(dialect, messages, at)), None)
        if holder is None:
            raise ValueError("The request has no user message or tool result to answer.")
        return cls(dialect, messages, identify(messages[:end]), holder)

    @cached_property
    def opener(self) -> int | None:
        """The position of the user message that opened this turn, unless that was trimmed away."""
        dialect, backwards = self.dialect, range(len(self.digests) - 1, -1, -1)
        turns = (at for at in backwards if dialect.opens_turn(self.messages[at]))
        # An empty message is only there to hold the summary.
        return next((at for at in turns if self.messages[at].get(dialect.blocks_key)), None)

    @property
    def awaits_server(self) -> bool:
        """Whether a server's tool is under way, so that new text could only go further back."""
        return any(map(self.dialect.awaits_results, self.messages[self.holder + 1 :]))

    def compaction(self, start: int) -> int | None:
        """The position of the server's latest compaction, if that is at `start` or later."""
        backwards = range(len(self.digests) - 1, start - 1, -1)
        return next((at for at in backwards if self.dialect.compacts(self.messages[at])), None)

    def shared_with(self, sent: list[str]) -> int:
        """How many opening messages are the same as in `sent`."""
        if self.digests[: len(sent)] == sent:
            return len(sent)
        pairs = enumerate(zip(sent, self.digests, strict=False))
        return next((at for at, (old, new) in pairs if old != new), len(self.digests))

    def is_trim_of(self, sent: list[str]) -> bool:
        """Whether the opening is gone, or the last message sent has moved up."""
        shared = self.shared_with(sent)
        return shared == 0 or sent[-1] in self.digests[shared : len(sent) - 1]


def end_of_inputs(dialect: Dialect, messages: list[Json], end: int) -> int:
    """The position behind the last input ahead of `end`, or 0."""
    return next((at for at in range(end, 0, -1) if dialect.is_input(messages[at - 1])), 0)


def previous_end(dialect: Dialect, messages: list[Json]) -> int:
    """How many of the messages the request before this one had. 0 if this is the first."""
    at = end_of_inputs(dialect, messages, len(messages))
    while at and (dialect.is_input(messages[at - 1]) or is_system(messages[at - 1])):
        at -= 1
    return end_of_inputs(dialect, messages, at)


def _takes_text(dialect: Dialect, messages: list[Json], at: int) -> bool:
    message = messages[at]
    if not dialect.is_input(message):
        return False
    return not (at and dialect.awaits_results(messages[at - 1])) or dialect.opens_turn(message)


def readable(dialect: Dialect, message: Any) -> Json:
    """A message of the API's or of LangChain's, as far as trimming must understand it."""
    read = plain(message)
    if isinstance(read, dict):
        kind = getattr(message, "type", None) or read.get("type")
        if "role" in read or (kind and dialect.history_key == "input" and kind not in _ROLES):
            return read
        if kind in _ROLES:
            return {"role": _ROLES[kind], "content": read.get("content", "")}
    raise TypeError(
        f"trim() cannot tell the role of a {type(message).__name__}. "
        "It takes the API's own messages, or LangChain's."
    )


def positions_to_keep(dialect: Dialect, messages: list[Json], limit: int) -> list[int]:
    """Choose at most `limit` messages, cutting half of `limit` at a time.

    The cut depends on the length alone, so it holds still whether the application stores the
    result or passes its whole history every time.
    """
    count, batch = len(messages), limit // 2
    if count <= limit:
        return list(range(count))
    cuts = [at for at in range(1, count) if _can_start(dialect, messages, at)] or [0]
    summary = _summary(dialect, messages, cuts)
    earliest = ((count - limit + len(summary)) // batch + 1) * batch
    cut = next((at for at in cuts if at >= earliest), cuts[-1])
    # A cut inside a tool loop keeps the request that the loop is working on. The summary of a
    # compaction since has taken its place.
    turns = range(summary[0] if summary and summary[0] <= cut else 0, cut + 1)
    opener = [at for at in turns if dialect.opens_turn(messages[at])][-1:]
    return sorted({*summary, *opener, *range(cut, count)})


def _summary(dialect: Dialect, messages: list[Json], cuts: list[int]) -> Sequence[int]:
    """The server's latest compaction, with the results of any tool calls that it came with."""
    for at in reversed(range(len(messages))):
        if dialect.compacts(messages[at]):
            return range(at, next((cut for cut in cuts if cut > at), len(messages)))
    return ()


def _can_start(dialect: Dialect, messages: list[Json], at: int) -> bool:
    """A turn or an answer starts here, so no tool call is parted from its result."""
    if dialect.opens_turn(messages[at]):
        return True
    answers = dialect.is_input(messages[at - 1]) and not dialect.is_input(messages[at])
    return answers and _takes_text(dialect, messages, at - 1)
