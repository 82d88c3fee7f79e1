"""Spots changes to the system prompt that only repeat what a tool exchange told the model."""

import re
import string
from collections.abc import Iterable, Sequence
from itertools import filterfalse

from msgspec import Raw

from cachewhy.fingerprint import quotes
from cachewhy.fingerprint.parts import Part
from cachewhy.fingerprint.quotes import EXCHANGE_KINDS
from cachewhy.formats.wire import Reader, Request
from cachewhy.host.memo import Memo
from cachewhy.model.exchange import Exchange

MAX_ECHOES = 32
_REMEMBERED_BYTES = 4_000_000
_RECENT_PARTS, _ASSUMED_NEW_PARTS = 64, 4
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
# Lone letters are ticks and bullets. In scripts without spaces, each pair of characters is a word.
_WORD = re.compile(rf"([^\W{_UNSPACED}]{{2,}}|\d)|(?=([{_UNSPACED}]{{2}}))")
_LONE_LETTERS = frozenset(string.ascii_lowercase + "_")
_BETWEEN_WORDS = re.sub(rb"\w", b"", bytes(range(128)))
_TO_SPACES = bytes.maketrans(_BETWEEN_WORDS, b" " * len(_BETWEEN_WORDS))
# Lines, each with its words.
_Words = dict[str, set[str]]


class Echoes:
    def __init__(self) -> None:
        # The system text of each recent request, by the hash of its last segment.
        self._before: Memo[int, tuple[str, ...]] = Memo(_REMEMBERED_BYTES)
        self._latest: tuple[str, ...] = ()

    def of(
        self, request: Request, parts: Sequence[Part], whole: Part, exchange: Exchange
    ) -> list[str]:
        """Compares the system text with that of the request whose last segment is in this one."""
        system = whole.system
        if not parts or not parts[-1].hashes:
            return []
        before, since = self._earlier(parts, system)
        # Only the pieces that the previous request did not have take new memory.
        own = set(system).difference(self._latest)
        self._before.put(parts[-1].hashes[-1], system, 200 + 8 * len(system) + sum(map(len, own)))
        self._latest = system
        if before == system or not any(kind in whole.kinds for kind in EXCHANGE_KINDS):
            return []
        latest = zip(reversed(request.parts[-since:]), reversed(parts), strict=False)
        recent = [raw for raw, part in latest if not EXCHANGE_KINDS.isdisjoint(part.kinds)]
        old, new = set(before), set(system)
        old, new = _lines(old - new), _lines(new - old)
        added, removed = ({x: _words(x) for x in sorted(side)} for side in (new - old, old - new))
        echoes = _echoed(added, removed, recent) if recent else []
        # An old exchange may hold a state that has since come back, so it vouches only for news.
        news = [x for x in added if x not in echoes and _form(added[x], removed) is None]
        echoes += quotes.quoted(news, list(removed), system, exchange)
        return list(dict.fromkeys(echoes))[:MAX_ECHOES]

    def _earlier(
        self, parts: Sequence[Part], system: tuple[str, ...]
    ) -> tuple[tuple[str, ...], int]:
        """That request's system text, and how many parts have come since."""
        for since, part in enumerate(parts[-2:-_RECENT_PARTS:-1], 1):
            if part.hashes and (before := self._before.get(part.hashes[-1])) is not None:
                return before, since
        # Another process sent it, so any text may be new, unless the last request had it too.
        return tuple(filter(set(self._latest).__contains__, system)), _ASSUMED_NEW_PARTS


def _text(exchange: Iterable[tuple[Reader, Raw]]) -> str:
    return "\n".join(text for _, text in quotes.exchanged(exchange)).lower()


def _lines(pieces: Iterable[str]) -> set[str]:
    return set("\n".join(pieces).split("\n"))


def _echoed(added: _Words, removed: _Words, exchange: list[tuple[Reader, Raw]]) -> list[str]:
    """The changed lines whose own words, and at least two words in all, occur in `exchange`.

    A line's own words are those that no line on the other side of the change has: for
    `T-4 docs: open` becoming `T-4 docs: done`, only `done`. The line that an echo took
    the place of is accounted for, and so is listed too.
    """
    spelt = b"".join([raw for _, raw in exchange]).lower()
    text, heard = "", set[str]()
    echoes: list[str] = []
    for changed, other_side in ((added, removed), (removed, added)):
        for line, words in changed.items():
            form = _form(words, other_side)
            own = words if form is None else words - other_side[form]
            # Most lines fail these tests, which are far cheaper than finding the exchange's words.
            if not own or any(word.encode() not in spelt for word in own if word.isascii()):
                continue
            text = text or _text(exchange)
            if all(word in text for word in own):
                heard = heard or _words(text)
                if own <= heard and len(words & heard) >= 2:
                    echoes += [line, form] if form and form in removed else [line]
    return echoes


def _form(words: set[str], others: _Words) -> str | None:
    """The line among `others` that has the most of these words, if that is at least half."""
    if len(others) > MAX_ECHOES:
        return None
    forms = [other for other in others if 2 * len(others[other] & words) >= len(words)]
    return max(forms, key=lambda other: len(others[other] & words), default=None)


def _words(text: str) -> set[str]:
    # The pattern is slow, and only text outside ASCII needs it.
    words = set(text.lower().encode().translate(_TO_SPACES).decode().split()) - _LONE_LETTERS
    if others := set(filterfalse(str.isascii, words)):
        return words - others | {word or pair for word, pair in _WORD.findall(" ".join(others))}
    return words
