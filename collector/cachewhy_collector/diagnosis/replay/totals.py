"""What some calls come to, as they were or as they are replayed."""

from collections.abc import Iterable

from msgspec import Struct


class ReplayTotals(Struct):
    prompt_tokens: float = 0
    read_tokens: float = 0
    # What the calls with a price cost, and the others at a nominal price.
    dollars: float = 0
    nominal: float = 0

    @classmethod
    def of(cls, weighted: Iterable[tuple["ReplayTotals", float]]) -> "ReplayTotals":
        parts = [[getattr(t, n) * weight for n in cls.__struct_fields__] for t, weight in weighted]
        return cls(*map(sum, zip(*parts, strict=True)))

    @property
    def hit_rate(self) -> float:
        return self.read_tokens / self.prompt_tokens

    @property
    def spend(self) -> float:
        return self.dollars + self.nominal
