"""A call with the positions and keys that the diagnosis keeps asking for."""

import re
from bisect import bisect_right
from collections.abc import Hashable, Iterable, Sequence
from itertools import accumulate
from typing import Protocol

from cachewhy.call import REPLY_KINDS, Call, Kind, Unseen
from cachewhy.outline import Line, Outline
from cachewhy_collector.diagnosis.verdict import Verdict

_REPLY = re.compile(f"[{REPLY_KINDS}]+")
# Tokens in a byte of ordinary text, and of the sparsest. The densest has one.
_USUAL_DENSITY, _LOWEST_DENSITY = 1 / 4, 1 / 6


class OutlineSource(Protocol):
    def get(self, segment: int) -> Outline | None: ...


class Entry:
    __slots__ = (
        "call",
        "end",
        "hashes",
        "head",
        "head_key",
        "history_key",
        "keys",
        "kinds",
        "last_reply",
        "last_turn",
        "size",
        "sizes",
        "verdict",
    )
    verdict: Verdict

    def __init__(self, call: Call) -> None:
        self.call = call
        self.hashes, self.sizes = tuple(call.prompt.hashes), call.prompt.sizes
        self.kinds = call.prompt.kinds
        # A reply at the very end is a prefill, which the next call will not hold as it is.
        kinds = self.kinds.rstrip(REPLY_KINDS)
        self.end = len(kinds)
        self.size = sum(self.sizes)
        self.head = call.prompt.head
        # The prompt ends: … [newest reply] [last turn]. Without a reply, all history is one turn.
        self.last_turn = max(self.head, *(kinds.rfind(kind) + 1 for kind in REPLY_KINDS))
        self.last_reply = max(self.head, len(kinds[: self.last_turn].rstrip(REPLY_KINDS)))
        self.head_key = hash(self.hashes[: self.head])
        self.history_key = self.history_up_to(len(kinds))
        self.keys: list[Hashable] = []

    @property
    def has_reply(self) -> bool:
        return self.last_reply < self.last_turn

    @property
    def opens_user_turn(self) -> bool:
        turn = self.kinds[self.last_turn :]
        return Kind.USER in turn and Kind.TOOL_RESULT not in turn

    @property
    def history_is_held(self) -> bool:
        """The server holds the history, and the request has only what is new."""
        return bool(self.call.previous_response_id) or self.call.caching.thread is not None

    @property
    def shows_caching(self) -> bool:
        """Its markers, lifetimes and settings are known."""
        return Unseen.CACHING not in self.call.unseen

    @property
    def order(self) -> tuple[float, str]:
        """Sorts calls as they started."""
        return self.call.started or 0, self.call.id

    @property
    def read(self) -> int:
        return self.call.usage.cache_read_tokens or 0

    def history_up_to(self, end: int) -> int:
        return hash(self.hashes[self.head : end])

    def replies(self) -> list[tuple[int, int]]:
        """The start and end of each reply, newest first."""
        return [match.span() for match in _REPLY.finditer(self.kinds, 0, self.end)][::-1]

    def positions(self, kinds: str, start: int = 0, end: int | None = None) -> list[int]:
        return [i for i, kind in enumerate(self.kinds[start:end], start) if kind in kinds]

    def bytes_between(self, start: int, end: int | None = None) -> int:
        return sum(self.sizes[start:end])

    @property
    def density(self) -> float:
        """Tokens in a byte of text. Media and held history have tokens that no size shows."""
        overall = (self.call.usage.prompt_tokens or 0) / (self.size or 1)
        unsized = Kind.MEDIA in self.kinds or self.history_is_held
        return min(overall, _USUAL_DENSITY) if unsized else overall

    def tokens_in(self, size: int) -> int:
        """An estimate of the tokens in `size` bytes of this prompt's text."""
        return round(size * self.density)

    def tokens_before(self, offset: int) -> int:
        """An estimate of the tokens in the first `offset` bytes, their media included."""
        if Kind.MEDIA not in self.kinds:
            return self.tokens_in(offset)
        ahead = self.kinds.count(Kind.MEDIA, 0, bisect_right(list(accumulate(self.sizes)), offset))
        unsized = (self.call.usage.prompt_tokens or 0) - self.tokens_in(self.size)
        return self.tokens_in(offset) + unsized * ahead // self.kinds.count(Kind.MEDIA)

    def at_least(self, estimate: int) -> float:
        """The fewest tokens that a part so estimated may have, if the rest is far denser."""
        size = estimate / (self.density or 1)
        beside_the_rest = (self.call.usage.prompt_tokens or 0) - (self.size - size)
        return min(0.8 * estimate, max(size * _LOWEST_DENSITY, beside_the_rest))

    def shared_prefix(self, other: "Entry") -> int:
        return common_prefix(self.hashes, other.hashes)

    def lines(self, positions: Iterable[int], outlines: OutlineSource) -> list[Line]:
        found = (outlines.get(self.hashes[position]) or () for position in positions)
        return [line for outline in found for section in outline for line in section.lines]

    def idle_since(self, earlier: "Entry") -> float | None:
        if Unseen.TIME in self.call.unseen or Unseen.TIME in earlier.call.unseen:
            return None
        now, then = self.call.started, earlier.call.started
        return None if now is None or then is None else now - then

    def overlaps(self, earlier: "Entry") -> bool:
        """The earlier call had not begun to answer when this one started."""
        if self.call.previous_response_id or self.last_turn > max(earlier.end, self.head):
            return False  # This one holds a later reply, whatever a coarse clock says.
        idle = self.idle_since(earlier)
        wait = earlier.call.first_byte_seconds or earlier.call.duration_seconds
        return idle is not None and wait is not None and idle < wait


def common_prefix(a: Sequence[int], b: Sequence[int]) -> int:
    shorter = min(len(a), len(b))
    if a[:shorter] == b[:shorter]:
        return shorter
    return next(i for i in range(shorter) if a[i] != b[i])
