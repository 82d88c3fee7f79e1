"""What a call's prompt tokens cost, in US dollars at list prices."""

import warnings
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from math import prod

from cachewhy.model.call import Call
from cachewhy_collector.diagnosis.replay.sample import Sampled
from cachewhy_collector.diagnosis.rules import Rule, Rules
from cachewhy_collector.diagnosis.sums import Rates
from cachewhy_collector.diagnosis.verdict import Verdict

# Price tiers begin at multiples of this, and prices that vary by time of day change on half hours.
_TIER_TOKENS = 4000
_PERIOD_SECONDS = 1800
_MILLION = 1_000_000


def rates(call: Call, rule: Rule) -> Rates | None:
    """None for a model whose price, or whose price for a cache read, is unknown."""
    factors = rule.price_factors
    if rule.input_price is not None and rule.read_price is not None:
        full = rule.input_price / _MILLION
        found: Rates | None = Rates(full, rule.read_price / _MILLION, full * rule.write_factor)
    elif (url := _seller(call.host, call.served_model)) is None:
        return None
    else:
        tokens = ((call.usage.prompt_tokens or 1) - 1) // _TIER_TOKENS * _TIER_TOKENS + _TIER_TOKENS
        period = None if call.started is None else int(call.started // _PERIOD_SECONDS)
        tier = "" if call.tier in factors else call.tier
        found = _list_rates(url, call.served_model, tier, tokens, period)
    if found and (call.caching.long_write_tokens or rule.long_write_factor > rule.write_factor):
        dearer = _long_share(call, rule) * (found.input * rule.long_write_factor - found.write)
        found = Rates(found.input, found.read, found.write + max(dearer, 0))
    if found and factors:
        return found.times(prod([factors.get(n, 1) for n in ("always", call.tier, call.region)]))
    return found


def sampled(call: Call, verdict: Verdict, rules: Rules) -> Sampled:
    rule = rules.of(call)
    return Sampled(call, verdict, rule, rates(call, rule))


def _long_share(call: Call, rule: Rule) -> float:
    """How much of its write has the long lifetime: as usage reports it, or else as it asked."""
    caching, written = call.caching, call.usage.cache_write_tokens
    if written and caching.long_write_tokens is not None:
        return min(caching.long_write_tokens / written, 1)
    asked = [caching.ttl_seconds, *[marker.ttl_seconds for marker in caching.markers[-1:]]]
    return float(rule.long_ttl_seconds is not None and rule.long_ttl_seconds in asked)


@lru_cache(maxsize=1024)
def _seller(host: str, model: str) -> str | None:
    """Behind a gateway the host says nothing, and the model's name has to do: the URL is empty."""
    for url in (f"https://{host}/", ""):
        with suppress(LookupError):
            _price(url, model, "", _TIER_TOKENS, None)
            return url
    return None


@lru_cache(maxsize=4096)
def _list_rates(url: str, model: str, tier: str, tokens: int, period: int | None) -> Rates | None:
    kinds = None, "cache_read_tokens", "cache_write_tokens"
    found = Rates(*(_price(url, model, tier, tokens, period, kind) for kind in kinds))
    if tier and found.input == _price(url, model, "", tokens, period):
        # A cloud that lists no tiers of its own follows the model's maker.
        with suppress(LookupError, ZeroDivisionError):
            own, usual = (_price("", model, each, tokens, period) for each in (tier, ""))
            found = found.times(own / usual)
    return found if found.read < found.input else None


def _price(
    url: str, model: str, tier: str, tokens: int, period: int | None, kind: str | None = None
) -> float:
    from genai_prices import Usage, calc_price  # Slow to load.

    when = None if period is None else datetime.fromtimestamp(period * _PERIOD_SECONDS, UTC)
    context = dict.fromkeys(("service_tier", "speed", "processing"), tier) if tier else None
    with warnings.catch_warnings(action="ignore"):
        price = calc_price(
            Usage(input_tokens=tokens, **({kind: tokens} if kind else {})),
            model,
            provider_api_url=url or None,
            genai_request_timestamp=when,
            price_context=context,
        )
    return float(price.input_price) / tokens
