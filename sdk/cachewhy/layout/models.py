"""What a model's name says about the requests that it takes. An empty name is an unknown model."""

import re
from functools import lru_cache

from msgspec import Struct

from cachewhy.formats.anthropic import OPAQUE_MODEL

# Every later Claude is taken to bind its thinking, as the newest ones do.
_UNBOUND = re.compile(r"claude-(?:[23]|[a-z]+-(?:4|preview|5(?![-.][1-9](?!\d))))")
_BREAKPOINTS = re.compile(r"gpt-(?:5\.[6-9]|[6-9])")
_RETENTION = re.compile(r"gpt-(?:4\.1|5)")
_STRICT_TEMPLATE = re.compile(r"gemma-?[23]|mistral-7b|mixtral")


class Model(Struct, frozen=True):
    name: str
    known: bool
    claude: bool
    nova: bool
    kimi: bool
    # It refuses a thinking block once anything ahead of the block has changed.
    binds_thinking: bool
    # OpenAI's two kinds of cache: one with markers, and one with a retention setting.
    takes_breakpoints: bool
    takes_retention: bool
    # Its chat template raises unless user and assistant take turns.
    alternates: bool


@lru_cache(maxsize=256)
def model(name: str) -> Model:
    name = name.lower()
    known, claude = bool(name) and not OPAQUE_MODEL.search(name), "claude" in name
    return Model(
        name=name,
        known=known,
        claude=claude,
        nova="amazon.nova" in name,
        kimi="kimi" in name,
        binds_thinking=not known or (claude and not _UNBOUND.search(name)),
        takes_breakpoints=bool(_BREAKPOINTS.search(name)),
        takes_retention=bool(_RETENTION.search(name)),
        alternates=bool(_STRICT_TEMPLATE.search(name)),
    )
