"""Spots changes to the system prompt that only repeat what a tool exchange told the model."""

from cachewhy.values import WORD

MAX_ECHOES = 32


def echoed_lines(before: str, after: str, exchange: str) -> list[str]:
    """The changed lines whose own words, and at least two words in all, occur in `exchange`.

    A line's own words are those that no line on the other side of the change has: for
    `T-4 docs: open` becoming `T-4 docs: done`, only `done`.
    """
    old, new = set(before.split("\n")), set(after.split("\n"))
    heard = _words(exchange.replace("\\n", " "))
    echoes = []
    for changed, other_side in ((new - old, old - new), (old - new, new - old)):
        others = [_words(line) for line in other_side] if len(other_side) <= MAX_ECHOES else []
        for line in sorted(changed):
            words = _words(line)
            earlier_form = max(others, key=lambda other: len(other & words), default=set())
            own = words - earlier_form if 2 * len(earlier_form & words) >= len(words) else words
            if own and own <= heard and len(words & heard) >= 2:
                echoes.append(line)
    return echoes[:MAX_ECHOES]


def _words(text: str) -> set[str]:
    # Lone letters are ticks and bullets, which a tool call does not spell out.
    return {word for word in WORD.findall(text.lower()) if len(word) > 1 or word.isdigit()}
