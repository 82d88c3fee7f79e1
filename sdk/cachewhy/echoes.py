"""Spots changes to the system prompt that only repeat what a tool exchange told the model."""

import re
from functools import cache

MAX_ECHOES = 32
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
# Lone letters are ticks and bullets. In scripts without spaces, each pair of characters is a word.
_WORD = re.compile(rf"([^\W{_UNSPACED}]{{2,}}|\d)|(?=([{_UNSPACED}]{{2}}))")
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\[nrt]")


def echoed_lines(before: str, after: str, exchange: str) -> list[str]:
    """The changed lines whose own words, and at least two words in all, occur in `exchange`.

    A line's own words are those that no line on the other side of the change has: for
    `T-4 docs: open` becoming `T-4 docs: done`, only `done`.
    """
    old, new = set(before.split("\n")), set(after.split("\n"))
    heard = _ESCAPE.sub(lambda m: chr(int(m[1], 16)) if m[1] else " ", exchange).lower()
    heard_words = cache(lambda: _words(heard))
    echoes = []
    for changed, other_side in ((new - old, old - new), (old - new, new - old)):
        others = [_words(line) for line in other_side] if len(other_side) <= MAX_ECHOES else []
        for line in sorted(changed):
            words = _words(line)
            earlier_form = max(others, key=lambda other: len(other & words), default=set())
            own = words - earlier_form if 2 * len(earlier_form & words) >= len(words) else words
            # Most lines fail the first test, which is far cheaper than splitting the exchange.
            said = own and all(word in heard for word in own) and own <= heard_words()
            if said and len(words & heard_words()) >= 2:
                echoes.append(line)
    return echoes[:MAX_ECHOES]


def _words(text: str) -> set[str]:
    return {word or pair for word, pair in _WORD.findall(text.lower())}
