"""Where each API keeps its tools, system prompt and history, and what may stand where."""

from typing import Literal

from cachewhy import formats as wire
from cachewhy.formats.wire import model_in_url
from cachewhy.layout.dialects.anthropic import Anthropic, OpenRouter
from cachewhy.layout.dialects.bedrock import Bedrock
from cachewhy.layout.dialects.chat import Dialect
from cachewhy.layout.dialects.gemini import Gemini
from cachewhy.layout.dialects.responses import Responses
from cachewhy.layout.models import model
from cachewhy.layout.values import Json

Api = Literal["anthropic", "bedrock", "openai-chat", "openai-responses", "openrouter"]

# As `Layout` names them.
DIALECTS: dict[str, type[Dialect]] = {
    "anthropic": Anthropic,
    "bedrock": Bedrock,
    "openai-chat": Dialect,
    "openai-responses": Responses,
    "openrouter": OpenRouter,
}
_ON_THE_WIRE: dict[str, type[Dialect]] = {
    wire.anthropic.NAME: Anthropic,
    wire.bedrock.NAME: Bedrock,
    wire.gemini.NAME: Gemini,
    wire.openai_chat.NAME: Dialect,
    wire.openai_responses.NAME: Responses,
}


def dialect_of(url: str, request: Json, body: bytes) -> Dialect | None:
    """`request` is the `body`, decoded. None for an API that has no dialect here."""
    spoken = wire.recognise(url)
    kind = _ON_THE_WIRE.get(spoken.NAME) if spoken else None
    if kind is None:
        return None
    named = model(request.get("model") or model_in_url(url))
    if kind is Dialect and (named.claude or b'cache_control":' in body):
        kind = OpenRouter
    dialect = kind(named)
    if dialect.takes_markers():
        # OpenAI's newer models mark the tail by themselves.
        dialect.marked = not kind.needs_markers or f'{kind.marker_key}":'.encode() in body
    return dialect
