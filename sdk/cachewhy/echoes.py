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
    `T-4 docs: open` becoming `T-4 docs: done`, only `done`. The line that an echo took
    the place of is accounted for, and so is listed too.
    """
    old, new = set(before.split("\n")), set(after.split("\n"))
    heard = _ESCAPE.sub(lambda m: chr(int(m[1], 16)) if m[1] else " ", exchange).lower()
    heard_words = cache(lambda: _words(heard))
    echoes: list[str] = []
    for changed, other_side in ((new - old, old - new), (old - new, new - old)):
        others = {x: _words(x) for x in sorted(other_side)} if len(other_side) <= MAX_ECHOES else {}
        for line in sorted(changed):
            words = _words(line)
            forms = [other for other in others if 2 * len(others[other] & words) >= len(words)]
            form = max(forms, key=lambda other: len(others[other] & words), default=None)
            own = words if form is None else words - others[form]
            # Most lines fail the first test, which is far cheaper than splitting the exchange.
            said = own and all(word in heard for word in own) and own <= heard_words()
            if said and len(words & heard_words()) >= 2:
                echoes += [line, form] if form and form in old else [line]
    return list(dict.fromkeys(echoes))[:MAX_ECHOES]


def _words(text: str) -> set[str]:
    return {word or pair for word, pair in _WORD.findall(text.lower())}
