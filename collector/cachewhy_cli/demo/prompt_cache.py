"""Two simulated prompt caches: one that stores at markers, and one that stores any prefix."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate, chain, takewhile

# As in real vocabularies, Latin words are cheap, while other scripts, digits and JSON are dear.
_TOKEN = re.compile(
    r" ?[A-Za-z]{1,7}| ?[\u00c0-\u052f]{1,3}|[0-9]{1,3}| ?[!-/:-@\[-`{-~]{1,2}|\s+|."
)
# The tokens that open the reply follow every prompt, and no later prompt can reuse them.
_CLOSING_TOKENS = 3
_HEAD_KINDS = ("tool", "system")
_TOOL_KINDS = ("call", "result")


@lru_cache(maxsize=4096)
def tokenize(text: str) -> tuple[str, ...]:
    return tuple(_TOKEN.findall(text))


@dataclass(frozen=True, slots=True)
class Block:
    """One piece of a prompt. Its kind is tool, system, user, assistant, call or result."""

    kind: str
    text: str
    marked: bool = False
    ttl_seconds: float | None = None
    # Those of an uploaded file that it refers to. Only the marker cache takes files.
    file_tokens: int = 0

    @property
    def tokens(self) -> tuple[str, ...]:
        return tokenize(f"<{self.kind}>\n{self.text}\n")


@dataclass(frozen=True, slots=True)
class Prompt:
    """What a cache sees. Another `scope` shares nothing; other `settings` share only the head."""

    blocks: Sequence[Block]
    scope: str = ""
    settings: str = ""
    explicit_only: bool = False

    @property
    def head(self) -> int:
        return len(list(takewhile(lambda block: block.kind in _HEAD_KINDS, self.blocks)))


@dataclass(frozen=True, slots=True)
class Usage:
    """`prompt_tokens` includes the other two. Only some caches count their writes."""

    prompt_tokens: int
    read_tokens: int
    write_tokens: int | None = None


@dataclass(slots=True)
class _Entry:
    readable_at: float
    used_at: float
    ttl_seconds: float

    def alive(self, now: float) -> bool:
        return now <= self.used_at + self.ttl_seconds


class _Entries:
    """Stored prefixes, by their hash."""

    def __init__(self) -> None:
        self._entries: dict[int, _Entry] = {}
        self._sweep_at = 10_000

    def read(self, key: int, now: float) -> bool:
        """Tell whether the entry can be read, and renew it if so."""
        entry = self._entries.get(key)
        if entry is None or now < entry.readable_at or not entry.alive(now):
            return False
        entry.used_at = max(entry.used_at, now)
        return True

    def write(self, key: int, now: float, readable_at: float, ttl_seconds: float) -> None:
        if (entry := self._entries.get(key)) and entry.alive(now):
            readable_at = min(readable_at, entry.readable_at)
        self._entries[key] = _Entry(readable_at, now, ttl_seconds)
        if len(self._entries) > self._sweep_at:
            self._entries = {key: kept for key, kept in self._entries.items() if kept.alive(now)}
            self._sweep_at += len(self._entries)


@dataclass
class MarkerCache:
    """Stores a prefix only where a marker ends it, as Claude does.

    With `implicit` it also marks the newest input by itself, as GPT-5.6 and later do.
    """

    minimum: int = 1024
    ttl: float = 300
    look_back: int = 20
    implicit: bool = False
    _entries: _Entries = field(default_factory=_Entries, init=False, repr=False)

    def serve(self, prompt: Prompt, now: float, answered_at: float) -> Usage:
        keys = self._keys(prompt)
        sizes = [0, *accumulate(len(block.tokens) + block.file_tokens for block in prompt.blocks)]
        markers = {
            end: ttl for end, ttl in self._markers(prompt).items() if sizes[end] >= self.minimum
        }
        stops = self._stops(prompt)
        reach = set(markers)
        for marker in markers:
            reach.update([stop for stop in stops if stop <= marker][-self.look_back :])
        found = (end for end in sorted(reach, reverse=True) if self._entries.read(keys[end], now))
        read = sizes[next(found, 0)]
        for end, ttl in markers.items():
            self._entries.write(keys[end], now, answered_at, ttl)
        return Usage(sizes[-1] + _CLOSING_TOKENS, read, sizes[max(markers, default=0)] - read)

    def _keys(self, prompt: Prompt) -> list[int]:
        """The hash of each prefix, by its length in blocks."""
        keys, head = [hash(prompt.scope)], prompt.head
        for index, block in enumerate(prompt.blocks):
            settings = prompt.settings if index == head else ""
            keys.append(hash((keys[-1], settings, block.kind, block.text)))
        return keys

    def _markers(self, prompt: Prompt) -> dict[int, float]:
        """The lifetime of each marked prefix, by its length in blocks."""
        blocks = enumerate(prompt.blocks, 1)
        markers = {end: block.ttl_seconds or self.ttl for end, block in blocks if block.marked}
        if self.implicit and not prompt.explicit_only:
            markers.setdefault(max(self._stops(prompt), default=0), self.ttl)
        return markers

    def _stops(self, prompt: Prompt) -> list[int]:
        """The positions that a look-back tests. Parallel calls, or their results, count as one."""
        kinds = [block.kind for block in prompt.blocks]
        pairs = enumerate(zip(kinds, [*kinds[1:], ""], strict=False), 1)
        if self.implicit:
            inputs = ("system", "user", "result")
            return [end for end, (kind, after) in pairs if kind in inputs and kind != after]
        return [end for end, (kind, after) in pairs if kind not in _TOOL_KINDS or kind != after]


@dataclass
class PrefixCache:
    """Reuses the common prefix in whole blocks of tokens, as vLLM and GPT before 5.6 do."""

    block: int = 128
    minimum: int = 1024
    ttl: float = math.inf
    _entries: _Entries = field(default_factory=_Entries, init=False, repr=False)

    def serve(self, prompt: Prompt, now: float, answered_at: float) -> Usage:
        tokens = tuple(chain.from_iterable(block.tokens for block in prompt.blocks))
        key, read = hash((prompt.scope, prompt.settings)), 0
        for start in range(0, len(tokens) - self.block + 1, self.block):
            key = hash((key, tokens[start : start + self.block]))
            if read == start and self._entries.read(key, now):
                read += self.block
            else:
                self._entries.write(key, now, answered_at, self.ttl)
        return Usage(len(tokens) + _CLOSING_TOKENS, read if read >= self.minimum else 0)
