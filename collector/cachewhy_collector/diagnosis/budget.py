"""Accounts for every token of a prompt, and for every lost one by its cause."""

from collections import Counter
from collections.abc import Iterable
from typing import Self

from msgspec import Struct
from msgspec.structs import astuple

from cachewhy.model.call import Call
from cachewhy_collector.diagnosis.verdict import Cause, Verdict

# Calls whose usage cannot say whether they hit. They add no tokens to any figure.
UNCOUNTED = (Cause.FAILED, Cause.UNREPORTED)
# Calls that were answered, and may have lost anything.
LOSS_UNKNOWN = (Cause.UNREPORTED, Cause.UNKNOWN)
# Rounding to the usual blocks excuses a few percent of a prompt.
_MUCH_EXCUSED = 0.1


class Budget(Struct, gc=False):
    """The prompt tokens, and the five parts that add up to them."""

    prompt_tokens: int = 0
    read_tokens: int = 0
    new_tokens: int = 0
    excused_tokens: int = 0
    lost_tokens: int = 0
    # Not read, and not known to be new, excused or lost.
    unjudged_tokens: int = 0

    @classmethod
    def of(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(sum, zip(*map(astuple, parts), strict=True)))

    @property
    def much_is_excused(self) -> bool:
        return self.excused_tokens > _MUCH_EXCUSED * self.prompt_tokens


def budget(call: Call, verdict: Verdict | None) -> Budget | None:
    if verdict is None or verdict.cause in UNCOUNTED:
        return None
    prompt, read = call.usage.prompt_tokens or 0, call.usage.cache_read_tokens or 0
    lost, excused = verdict.lost_tokens, verdict.excused_tokens
    if verdict.cause is Cause.UNKNOWN or excused is None:
        return Budget(prompt, read, 0, 0, lost, prompt - read - lost)
    return Budget(prompt, read, prompt - read - excused - lost, excused, lost)


def losses_by_cause(verdict: Verdict) -> Counter[Cause]:
    """Every cause of a call with its share of the loss, and the one that struck at the front."""
    losses = Counter({verdict.cause: 0})
    for blame in verdict.blames():
        losses[blame.cause] += blame.lost_tokens
    # Only drift can lack a blame, while an outline is missing.
    if unattributed := verdict.lost_tokens - losses.total():
        losses[Cause.DRIFT] += unattributed
    return losses
