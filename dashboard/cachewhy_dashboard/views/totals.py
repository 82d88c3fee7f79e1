"""Sums as pages show them: what is unknown is None, and never zero."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from msgspec import Struct

from cachewhy_collector.diagnosis.sums import Sums
from cachewhy_collector.store.sums.series import Slice

K = TypeVar("K")


class Totals(Struct, kw_only=True):
    calls: int
    # Tokens count only the calls that reported them.
    prompt_tokens: int
    # These five add up to them, but in the totals of one cause.
    read_tokens: int
    new_tokens: int
    excused_tokens: int
    lost_tokens: int
    unjudged_tokens: int
    unpriced_tokens: int
    # None unless the calls that reported their tokens can speak for the rest.
    hit_rate: float | None
    # In dollars. None if tokens were lost and none of them has a price.
    cost: float | None
    # Dollars on input, and what reads took off that and writes added. None if no call has a price.
    spend: float | None
    saved: float | None
    write_cost: float | None
    # Some calls have no price or no counts, and are missing from those three.
    spend_is_partial: bool
    # What these calls lost is unknown, and no part of the figures above.
    unknown_calls: int
    # Those of them that came without a prompt.
    promptless_calls: int

    @classmethod
    def of(cls, sums: Sums) -> "Totals":
        return cls(
            calls=sums.calls,
            prompt_tokens=sums.prompt_tokens,
            read_tokens=sums.read_tokens,
            new_tokens=sums.new_tokens,
            excused_tokens=sums.excused_tokens,
            lost_tokens=sums.lost_tokens,
            unjudged_tokens=sums.unjudged_tokens,
            unpriced_tokens=sums.unpriced_tokens,
            hit_rate=sums.hit_rate,
            cost=None if 0 < sums.lost_tokens == sums.unpriced_tokens else sums.cost,
            spend=sums.known_spend,
            saved=sums.saved if sums.priced_tokens else None,
            write_cost=sums.write_cost if sums.priced_tokens else None,
            spend_is_partial=sums.spend_is_partial,
            unknown_calls=sums.unknown_calls,
            promptless_calls=sums.promptless_calls,
        )


def total(slices: Iterable[Slice]) -> Totals:
    return Totals.of(Sums.of(part.sums for part in slices))


def grouped(slices: Iterable[Slice], key: Callable[[Slice], K]) -> dict[K, list[Slice]]:
    groups = defaultdict(list)
    for part in slices:
        groups[key(part)].append(part)
    return groups


def points(sums: Mapping[int, Sums], count: int) -> list[Totals | None]:
    """None for a step with no traffic."""
    return [Totals.of(sums[step]) if step in sums else None for step in range(count)]


def dearest_first(totals: Totals) -> tuple[float, int, int]:
    return -(totals.cost or 0), -totals.lost_tokens, -totals.calls
