"""What calls add to the figures, in tokens and in dollars."""

from msgspec import Struct
from msgspec.structs import astuple

from cachewhy.model.call import Call
from cachewhy_collector.diagnosis.budget import Budget, budget, losses_by_cause
from cachewhy_collector.diagnosis.causes.no_loss import UNREAD_WRITES
from cachewhy_collector.diagnosis.tokens import USUAL_DENSITY
from cachewhy_collector.diagnosis.verdict import Cause, Verdict

_MONTH_SECONDS, _SHORTEST_SECONDS = 30 * 86_400, 61
DOLLAR_FIELDS = ("cost", "spend", "saved", "write_cost")
# The calls with counts speak for the traffic only if they hold this much of its tokens.
_TELLING_SHARE = 0.2


class Rates(Struct, frozen=True):
    """Dollars for one prompt token."""

    input: float
    read: float
    write: float

    def times(self, factor: float) -> "Rates":
        return Rates(self.input * factor, self.read * factor, self.write * factor)


class Sums(Budget):
    """Tokens count only the calls that reported them, and dollars only the tokens with a price."""

    calls: int = 0
    # Those that lost tokens.
    missed_calls: int = 0
    write_tokens: int = 0
    # An estimate of the prompts of the calls that were answered without counts.
    uncounted_tokens: int = 0
    # What the lost tokens cost, and how many of them have no price.
    cost: float = 0
    unpriced_tokens: int = 0
    # What these prompt tokens cost: their plain price, less `saved`, plus `write_cost`.
    priced_tokens: int = 0
    spend: float = 0
    saved: float = 0
    write_cost: float = 0
    # Calls with counts whose loss is unknown, and those of them that have no prompt to compare.
    unknown_calls: int = 0
    promptless_calls: int = 0
    # Calls in which this cause stood behind another. They count in the other's `calls`.
    hidden_calls: int = 0

    @property
    def hit_rate(self) -> float | None:
        counted = self.prompt_tokens
        telling = counted > _TELLING_SHARE * (counted + self.uncounted_tokens)
        return self.read_tokens / counted if telling else None

    @property
    def known_spend(self) -> float | None:
        return self.spend if self.priced_tokens else None

    @property
    def spend_is_partial(self) -> bool:
        return self.priced_tokens < self.prompt_tokens + self.uncounted_tokens


def to_month(seconds: float) -> float | None:
    """What turns an amount for so long a time into a month's. A moment tells no rate."""
    return _MONTH_SECONDS / seconds if seconds >= _SHORTEST_SECONDS else None


def cost_of_lost_token(call: Call, verdict: Verdict, rates: Rates | None) -> float | None:
    """What was paid above the price of a read. Tokens that were written again paid for that."""
    if not verdict.lost_tokens or rates is None:
        return None
    if verdict.blame and verdict.blame.source == UNREAD_WRITES:
        return rates.write - rates.input  # It was new, and could not have been read.
    written = min(1, (call.usage.cache_write_tokens or 0) / verdict.lost_tokens)
    return written * rates.write + (1 - written) * rates.input - rates.read


def by_cause(call: Call, verdict: Verdict, rates: Rates | None) -> dict[Cause, Sums]:
    """A call counts under the cause that struck first, but each cause has its share of the loss."""
    if (tokens := budget(call, verdict)) is None:
        size = sum(call.prompt.sizes) * (verdict.cause is Cause.UNREPORTED)
        return {verdict.cause: Sums(calls=1, uncounted_tokens=round(size * USUAL_DENSITY))}
    own = Sums(*astuple(tokens))
    prompt, read = tokens.prompt_tokens, tokens.read_tokens
    own.calls, own.write_tokens = 1, min(call.usage.cache_write_tokens or 0, prompt - read)
    own.unknown_calls = int(verdict.cause is Cause.UNKNOWN)
    own.promptless_calls = int(not (call.prompt.kinds or call.caching.logged))
    if rates:
        own.priced_tokens, own.saved = prompt, read * (rates.input - rates.read)
        own.write_cost = own.write_tokens * (rates.write - rates.input)
        own.spend = prompt * rates.input - own.saved + own.write_cost
    found, token_cost = {verdict.cause: own}, cost_of_lost_token(call, verdict, rates)
    own.missed_calls = int(verdict.lost_tokens > 0)
    for cause, lost in losses_by_cause(verdict).items():
        sums = found.get(cause) or found.setdefault(cause, Sums(hidden_calls=1))
        sums.lost_tokens, sums.cost = lost, lost * (token_cost or 0)
        sums.unpriced_tokens = lost if token_cost is None else 0
    return found
