"""A history as a layout knows it: by digests, since the application keeps the messages."""

from dataclasses import dataclass

from cachewhy.layout.formats import Format
from cachewhy.layout.values import Json, digest


@dataclass(frozen=True)
class History:
    # Up to the newest input. A prefilled answer after it will not be sent again.
    digests: list[str]
    # The position of the user message that opened this turn, unless that was trimmed away.
    opener: int | None

    @classmethod
    def of(cls, format: Format, messages: list[Json]) -> "History":
        inputs = [at for at, message in enumerate(messages) if format.is_input(message)]
        if not inputs:
            raise ValueError("The request has no user message or tool result to answer.")
        # An empty message is only there to hold the summary.
        openers = [
            at for at in inputs if format.opens_turn(messages[at]) and messages[at].get("content")
        ]
        digests = [digest(message) for message in messages[: inputs[-1] + 1]]
        return cls(digests, openers[-1] if openers else None)

    def shared_with(self, sent: list[str]) -> int:
        """How many opening messages are the same as in `sent`."""
        pairs = enumerate(zip(sent, self.digests, strict=False))
        shorter = min(len(sent), len(self.digests))
        return next((at for at, (old, new) in pairs if old != new), shorter)

    def is_trim_of(self, sent: list[str]) -> bool:
        """Whether the opening is gone, or the last message sent has moved up."""
        shared = self.shared_with(sent)
        return shared == 0 or sent[-1] in self.digests[shared : len(sent) - 1]


def positions_to_keep(format: Format, messages: list[Json], limit: int) -> list[int]:
    """Choose at most `limit` messages, cutting half of `limit` at a time.

    The cut depends on the length alone, so it holds still whether the application stores the
    result or passes its whole history every time.
    """
    excess, batch = len(messages) - limit, limit // 2
    if excess <= 0:
        return list(range(len(messages)))
    earliest = (excess // batch + 1) * batch
    cuts = [at for at in range(1, len(messages)) if _can_start(format, messages, at)] or [0]
    cut = next((at for at in cuts if at >= earliest), cuts[-1])
    # A cut inside a tool loop keeps the request that the loop is working on.
    opener = [at for at in range(cut + 1) if format.opens_turn(messages[at])][-1:]
    return sorted({*opener, *range(cut, len(messages))})


def _can_start(format: Format, messages: list[Json], at: int) -> bool:
    """A turn or an answer starts here, so no tool call is parted from its result."""
    answers = format.is_input(messages[at - 1]) and not format.is_input(messages[at])
    return answers or format.opens_turn(messages[at])
