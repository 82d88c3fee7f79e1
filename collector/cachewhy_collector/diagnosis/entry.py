"""A call with the positions and keys that the diagnosis keeps asking for."""

import re
from array import array
from collections.abc import Hashable, Iterable, Sequence
from functools import cache
from itertools import accumulate, chain, compress, count
from operator import ne
from typing import Protocol

from msgspec.msgpack import encode
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from cachewhy.model.call import REPLY_KINDS, WRITTEN_KINDS, Call, Kind, Prompt, Unseen
from cachewhy.model.outline import Line, Outline, Section
from cachewhy_collector.diagnosis.rules import Rule
from cachewhy_collector.diagnosis.tokens import USUAL_DENSITY, Tokens
from cachewhy_collector.diagnosis.verdict import Verdict

_OTHER_KINDS = "".join(kind for kind in Kind if kind not in REPLY_KINDS)
# Plain letters, since Python 3.11 is slow to look up an enum's members.
_USER, _MEDIA, _RESULT = map(str, (Kind.USER, Kind.MEDIA, Kind.TOOL_RESULT))
_UNKNOWN_CACHE, _NO_PROMPT = Rule(), Prompt()

# What calls find each other under.
Key = tuple[Hashable, ...]


class OutlineSource(Protocol):
    def get(self, segment: int) -> Outline | None: ...


class Entry:
    __slots__ = (
        "at", "cache", "call", "end", "has_reply", "hashes", "head", "head_key", "history_is_held",
        "history_size", "kinds", "last_reply", "last_turn", "line_keys", "read", "rule", "scope",
        "size", "sizes", "time", "tools", "total", "verdict",
    )  # fmt: skip
    verdict: Verdict

    def __init__(self, call: Call, rule: Rule = _UNKNOWN_CACHE) -> None:
        prompt, usage, self.rule = call.prompt, call.usage, rule
        self.call, self.kinds, self.head = call, kinds, head = call, prompt.kinds, prompt.head
        self.hashes, self.sizes = array("q", prompt.hashes), array("I", prompt.sizes)
        self.tools = prompt.tools
        self.size = sum(prompt.sizes)
        self.history_size = self.size - sum(prompt.sizes[:head])
        # A reply at the very end is a prefill, which the next call will not hold as it is.
        asked = kinds.rstrip(REPLY_KINDS)
        self.end = len(asked)
        # The prompt ends: … [newest reply] [last turn]. Without a reply, all history is one turn.
        answered = asked[head:].rstrip(_OTHER_KINDS)
        self.last_turn = head + len(answered)
        self.last_reply = head + len(answered.rstrip(REPLY_KINDS))
        self.has_reply = bool(answered)
        self.head_key = xxh3_64_intdigest(self.hashes[:head])
        # Calls of different scopes are never compared.
        self.scope = xxh3_64_intdigest(encode((call.key_id, call.environment)))
        # Calls that differ in this cannot read each other's entries, or not all of them.
        fields = (call.caching.route | call.caching.settings).items()
        keyed = sorted([field for field in fields if rule.spoils(field[0]) not in (None, "none")])
        self.cache = xxh3_64_intdigest(encode((call.host, call.port, call.model, keyed)))
        # The server holds the history, and the request has only what is new.
        self.history_is_held = bool(call.previous_response_id) or call.caching.thread is not None
        self.time = None if call.unseen and Unseen.TIME in call.unseen else call.started
        # Its place among the calls, in microseconds.
        self.at = round((call.started or 0) * 1e6)
        self.line_keys: tuple[list[Key], list[Key]] | None = None
        self.read = usage.cache_read_tokens or 0
        self.total = usage.prompt_tokens or round(self.size * USUAL_DENSITY)

    def move(self, at: int) -> None:
        """Corrects the start that a slow clock gave."""
        self.at, self.time = at, self.time and at / 1e6

    def settle(self, verdict: Verdict) -> None:
        """Keeps only what later calls may read. The entry has the prompt in less space."""
        self.verdict, self.line_keys = verdict.as_precedent(), None
        self.call = replace(self.call, prompt=_NO_PROMPT)

    @property
    def ended(self) -> int:
        return self.at + round((self.call.duration_seconds or 0) * 1e6)

    @property
    def answered_turn(self) -> int:
        """Where the turn starts that the newest reply answered."""
        return len(self.kinds[: self.last_reply].rstrip(_USER + _MEDIA + _RESULT))

    @property
    def opens_user_turn(self) -> bool:
        turn = self.kinds[self.last_turn :]
        return _USER in turn and _RESULT not in turn

    @property
    def shows_caching(self) -> bool:
        """Its markers, lifetimes and settings are known."""
        return Unseen.CACHING not in self.call.unseen

    def history_up_to(self, end: int) -> int:
        return xxh3_64_intdigest(self.hashes[self.head : end])

    def positions(self, kinds: str, start: int = 0, end: int | None = None) -> list[int]:
        found: list[int] = []
        for run in _runs(kinds).finditer(
            self.kinds, start, len(self.kinds) if end is None else end
        ):
            found += range(*run.span())
        return found

    def bytes_between(self, start: int, end: int | None = None) -> int:
        if not start and end and 2 * end > len(self.sizes):  # The shorter way, in a long history.
            return self.size - sum(self.sizes[end:])
        return sum(self.sizes[start:end])

    def tokens(self, size: int) -> Tokens:
        """The tokens of the prompt's first `size` bytes."""
        if size >= self.size:
            return Tokens.exactly(self.total)
        total, media = self.total, self.positions(_MEDIA) if _MEDIA in self.kinds else []
        if not media and not self.history_is_held:
            density = total / (self.size or 1)
            return Tokens.part(total, size * density, density)
        # No size shows what media and a held history cost: they take what the text leaves.
        ends = [0, *accumulate(self.sizes)]
        unsized = [(ends[i + 1], self.sizes[i]) for i in media]
        unsized += [(ends[self.head], 0)] * self.history_is_held
        text = self.size - sum(own for _, own in unsized)
        density = min(total / (text or 1), USUAL_DENSITY)
        ahead = [own for end, own in unsized if end <= size]
        left = total - text * density
        likely = (size - sum(ahead)) * density + left * len(ahead) / len(unsized)
        return Tokens.part(total, likely, density)

    def tokens_before(self, segment: int) -> Tokens:
        return self.tokens(self.bytes_between(0, segment)) if segment else Tokens.exactly(0)

    def shared_prefix(self, other: "Entry") -> int:
        return common_prefix(self.hashes, other.hashes)

    def sections(self, positions: Iterable[int], outlines: OutlineSource) -> list[Section]:
        """Of the text that the application or its user wrote. The rest has none."""
        written = [self.hashes[i] for i in positions if self.kinds[i] in WRITTEN_KINDS]
        return [section for segment in written for section in outlines.get(segment) or ()]

    def lines(self, positions: Iterable[int], outlines: OutlineSource) -> list[Line]:
        return list(chain.from_iterable([s.lines for s in self.sections(positions, outlines)]))

    def idle_since(self, earlier: "Entry") -> float | None:
        return None if self.time is None or earlier.time is None else self.time - earlier.time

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
    return next(compress(count(), map(ne, a, b)), shorter)


@cache
def _runs(kinds: str) -> re.Pattern[str]:
    return re.compile(f"[{kinds}]+")
