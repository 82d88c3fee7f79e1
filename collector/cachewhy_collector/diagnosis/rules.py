"""How each provider's cache behaves. The facts are data, in `rules.toml` and the user's file."""

import re
import tomllib
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from importlib.resources import files
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from cachewhy.model.call import Call
from cachewhy_collector.diagnosis.verdict import Fix

Positive = Annotated[int, Meta(gt=0)]
# The first part of the prompt that a change to a setting spoils.
Level = Literal["all", "system", "history", "none"]
# Whatever the provider, these choose the cache.
_OWN_CACHE = (
    "model", "host", "deployment", "cache_salt", "anthropic-workspace-id", "openai-organization",
    "x-litellm-model-id",
)  # fmt: skip
# A rule adds to these tables, and replaces any other field.
_ADDED_TO = ("notes", "price_factors")
_VERSION_FIRST = re.compile(r"claude-(\d(?:-\d)?)-(haiku|sonnet|opus)")


class Rule(Struct, frozen=True, forbid_unknown_fields=True):
    """None means unknown."""

    source: str = ""
    hosts: tuple[str, ...] = ("*",)
    models: tuple[str, ...] = ("*",)
    formats: tuple[str, ...] = ("*",)
    # Of the later rules in the same file, only those that name hosts apply.
    final: bool = False
    style: Literal["prefix", "marker", "checkpoint"] | None = None
    implicit_marker: bool = False
    minimum_tokens: int = 0
    block_tokens: Positive | None = None
    # A prompt's last few tokens are never reusable.
    slack_tokens: int = 32
    ttl_seconds: Positive | None = None
    long_ttl_seconds: Positive | None = None
    lookback_segments: Positive | None = None
    max_markers: Positive | None = None
    write_factor: float = 1.0
    long_write_factor: float = 1.0
    settings: dict[str, Level] = {}
    # The wire formats on which calls mostly miss without a `prompt_cache_key`.
    needs_cache_key: tuple[str, ...] = ()
    # What else this provider offers, for each fix.
    notes: dict[Fix, str] = {}
    # Dollars for a million tokens, in place of the list prices.
    input_price: Annotated[float, Meta(ge=0)] | None = None
    read_price: Annotated[float, Meta(ge=0)] | None = None
    # What multiplies the prices: by service tier, by region, and under "always" for every call.
    price_factors: dict[str, Annotated[float, Meta(ge=0)]] = {}

    def __post_init__(self) -> None:
        """Either mistake would leave the rule without effect, and nothing would say so."""
        if (self.input_price is None) != (self.read_price is None):
            raise ValueError("give both input_price and read_price")
        if any("/" in host or host.count(":") == 1 for host in self.hosts):
            raise ValueError("give hosts by name alone, with no scheme, port or path")

    @property
    def needs_markers(self) -> bool:
        """The cache stores nothing unless the request marks it."""
        return self.style == "marker" and not self.implicit_marker

    def spoils(self, setting: str) -> Level | None:
        return self.settings.get(setting, "all" if setting in _OWN_CACHE else None)


class _File(Struct, forbid_unknown_fields=True):
    rule: list[Rule] = []


class Rules:
    """The built-in rules, overridden by `overrides`, the text of a TOML file.

    Raises ValueError, naming the field, if that text is not valid.
    """

    def __init__(self, overrides: str = "") -> None:
        self._files = _built_in(), _tables(overrides)
        self.find = lru_cache(maxsize=1024)(self._merge)

    def of(self, call: Call) -> Rule:
        return self.find(call.host, call.served_model, call.format)

    def _merge(self, host: str, model: str, format: str = "") -> Rule:
        merged: dict[str, Any] = {}
        wanted = {"hosts": host, "models": model, "formats": format}
        for tables in self._files:
            final = False
            for table in tables:
                matches = all(_matches(name, table.get(field)) for field, name in wanted.items())
                if matches and ("hosts" in table or not final):
                    merged |= table | {n: merged.get(n, {}) | table.get(n, {}) for n in _ADDED_TO}
                    final |= table.get("final", False)
        return msgspec.convert(merged, Rule)


@cache
def _built_in() -> list[dict[str, Any]]:
    return _tables((files(__package__) / "rules.toml").read_text())


def _tables(text: str) -> list[dict[str, Any]]:
    document = tomllib.loads(text)
    msgspec.convert(document, _File)
    return list(document.get("rule", []))


def _matches(name: str, patterns: list[str] | None) -> bool:
    # Providers write one version as both 4.5 and 4-5, and OpenRouter puts it ahead of the family.
    name = name.lower().replace(".", "-")
    names = {name, _VERSION_FIRST.sub(r"claude-\2-\1", name)}
    return any(
        fnmatchcase(n, p.lower().replace(".", "-")) for n in names for p in patterns or ["*"]
    )
