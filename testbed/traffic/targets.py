"""Where traffic goes: a URL, a model, a wire format and a cache. No URL is ever contacted."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from cachewhy_cli.demo.simulator import MarkerCache, PrefixCache

from . import wire


@dataclass(frozen=True)
class Target:
    name: str
    url: str
    model: str
    spell: Callable[[wire.Draft], dict]
    # A pattern: each recorder works on an empty copy.
    cache: MarkerCache | PrefixCache
    other_model: str = ""
    settings: dict = field(default_factory=dict)

    @property
    def marks(self):
        return isinstance(self.cache, MarkerCache)

    def reusable_tokens(self, prompt_tokens):
        """How much of a prompt the next call can read if it only appends."""
        step = 1 if self.marks else self.cache.block
        tokens = max(prompt_tokens - 3, 0) // step * step
        return tokens if tokens >= self.cache.minimum else 0


ANTHROPIC = Target(
    "anthropic",
    "https://api.anthropic.com/v1/messages",
    "claude-sonnet-4-6",
    wire.messages,
    MarkerCache(),
    other_model="claude-opus-4-8",
)
AUTOMATIC = replace(ANTHROPIC, name="anthropic-automatic", spell=wire.messages_automatic)
HAIKU = replace(ANTHROPIC, name="haiku", model="claude-haiku-4-5", cache=MarkerCache(minimum=4096))
BEDROCK = Target(
    "bedrock",
    "https://bedrock-runtime.eu-west-1.amazonaws.com/model/{model}/converse",
    "eu.anthropic.claude-sonnet-4-6",
    wire.converse,
    MarkerCache(),
    other_model="eu.anthropic.claude-opus-4-8",
)
OPENROUTER = Target(
    "openrouter",
    "https://openrouter.ai/api/v1/chat/completions",
    "anthropic/claude-sonnet-4.6",
    wire.chat,
    MarkerCache(),
    other_model="anthropic/claude-opus-4.8",
)
IMPLICIT = Target(
    "gpt-5.6",
    "https://api.openai.com/v1/responses",
    "gpt-5.6",
    wire.responses,
    MarkerCache(ttl=1800, implicit=True),
)
OPENAI = Target(
    "openai-chat",
    "https://api.openai.com/v1/chat/completions",
    "gpt-4.1",
    wire.chat,
    PrefixCache(ttl=3600),
    other_model="gpt-4.1-mini",
    settings={"prompt_cache_retention": "in_memory"},
)
RESPONSES = replace(
    OPENAI,
    name="openai-responses",
    url=IMPLICIT.url,
    model="gpt-5",
    spell=wire.responses,
    other_model="gpt-5-mini",
)
AZURE = Target(
    "azure",
    "https://shop-eu-west-1.openai.azure.com/openai/deployments/{model}/chat/completions",
    "gpt-4o",
    wire.chat,
    PrefixCache(ttl=3600),
    other_model="gpt-4o-mini",
)
ENGINE = Target(
    "engine",
    "http://inference.example:8000/v1/chat/completions",
    "house-model-32b",
    wire.chat,
    PrefixCache(block=16, minimum=0),
    other_model="house-model-8b",
)
LARGE_BLOCKS = tuple(
    replace(ENGINE, name=f"engine-{block}", cache=PrefixCache(block=block, minimum=0))
    for block in (528, 1056, 2048)
)

# The application chooses where each marker goes.
EXPLICIT = (ANTHROPIC, BEDROCK, OPENROUTER)
CLAUDE = (*EXPLICIT, AUTOMATIC)
MARKER = (*CLAUDE, IMPLICIT)
PREFIX = (OPENAI, RESPONSES, AZURE, ENGINE)
EVERY = (*MARKER, *PREFIX)
