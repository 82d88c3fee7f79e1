"""Chooses the format that a request on the wire is written in."""

from cachewhy import formats as wire
from cachewhy.formats.wire import model_in_url
from cachewhy.layout.formats import Anthropic, Bedrock, Format, Gemini, OpenRouter, Responses
from cachewhy.layout.models import model
from cachewhy.layout.values import Json

_FORMATS: dict[str, type[Format]] = {
    wire.anthropic.NAME: Anthropic,
    wire.bedrock.NAME: Bedrock,
    wire.gemini.NAME: Gemini,
    wire.openai_chat.NAME: Format,
    wire.openai_responses.NAME: Responses,
}


def dialect(url: str, request: Json, body: bytes) -> Format | None:
    """`request` is the `body`, decoded. None for an API that has no format here."""
    spoken = wire.recognise(url)
    kind = _FORMATS.get(spoken.NAME) if spoken else None
    if kind is None:
        return None
    named = model(request.get("model") or model_in_url(url))
    if kind is Format and (named.claude or b'cache_control":' in body):
        kind = OpenRouter
    format = kind(named)
    if format.takes_markers():
        # OpenAI's newer models mark the tail by themselves.
        format.marked = not kind.needs_markers or f'{kind.marker_key}":'.encode() in body
    return format
