"""Turns a size in bytes into tokens. Only a prompt's total is reported, so that is a range."""

from typing import NamedTuple, Self

# Tokens in a byte of ordinary text, and of the sparsest. The densest has one.
USUAL_DENSITY, _LOWEST_DENSITY = 1 / 4, 1 / 6
# What each call may send twice by design: a tail that moves along, or a turn not yet marked.
TAIL_TOKENS = 1024
# Two ordinary parts of one prompt, such as prose and JSON, differ in density by up to this factor.
_UNEVEN = 2


class Tokens(NamedTuple):
    low: int
    likely: int
    high: int

    @classmethod
    def exactly(cls, count: int) -> Self:
        return cls(count, count, count)

    @classmethod
    def part(cls, total: int, likely: float, density: float) -> Self:
        """A part of a prompt that has `total` tokens, and so many in each byte of its text."""
        rest = total - likely
        if rest <= 0 or likely <= 0:
            return cls.exactly(total if rest <= 0 else 0)
        # A prompt that is denser than usual has something unusual in it, perhaps all in one part.
        uneven = _UNEVEN * max(1, density / USUAL_DENSITY)
        sparsest = min(_LOWEST_DENSITY / density, 1 - 1 / (2 * uneven))
        by_ratio = total * likely / (likely + rest * uneven)
        low = max(by_ratio, likely * sparsest, total - rest / min(density, 1))
        return cls(round(low), round(likely), round(total - rest * sparsest))

    @property
    def spread(self) -> int:
        return self.high - self.low

    def is_near(self, count: int) -> bool:
        """The range allows for the worst text. Most estimates are off by far less."""
        return 4 * abs(count - self.likely) < self.spread

    def at_most(self, count: int) -> "Tokens":
        return Tokens(min(self.low, count), min(self.likely, count), min(self.high, count))
