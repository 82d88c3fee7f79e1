"""Gemini's generateContent, on the Gemini API and on Vertex."""

import re
from typing import Any

import msgspec
from msgspec import Raw

from cachewhy.formats import wire
from cachewhy.formats.body import Body
from cachewhy.formats.events import events
from cachewhy.formats.wire import Block, Blocks, Json, Reply, Request, dig
from cachewhy.model.call import Kind, Usage
from cachewhy.model.exchange import Exchange

NAME = "gemini"
PATH = re.compile(r"/(?:models|tunedModels|endpoints)/.+:(?:streamG|g)enerateContent$")
_SNAKE = re.compile(r"_([a-z])")


def read_request(exchange: Exchange) -> Request:
    body = Body(exchange.request_body)
    body.fields = _camel(body.fields)
    contents = body.fields.pop("contents")
    try:
        messages = msgspec.json.decode(contents, type=list[Raw])
    except msgspec.ValidationError:
        messages = [contents]
    return Request(
        model=wire.model_in_url(exchange.url),
        parts=[
            (_tools, body.raw("tools")),
            (_system, body.raw("systemInstruction")),
            *((_message, message) for message in messages),
        ],
        settings=body.settings(),
    )


def read_reply(exchange: Exchange) -> Reply:
    reply = Reply()
    for event in events(exchange.response_body):
        reply.id = event.get("responseId") or reply.id
        reply.model = event.get("modelVersion") or reply.model
        reply.failed |= bool(event.get("error"))
        usage = event.get("usageMetadata") or {}
        reply.tier = usage.get("serviceTier") or usage.get("trafficType") or reply.tier
        if (prompt := usage.get("promptTokenCount")) is not None:
            # Gemini leaves out every count that is zero.
            output = usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0)
            reply.usage = Usage(prompt, usage.get("cachedContentTokenCount", 0), None, output)
    return reply


def _camel(fields: Json) -> Json:
    """Google takes each field in two spellings. Deeper keys may be the user's, so they stay."""
    return {_SNAKE.sub(lambda m: m[1].upper(), key): value for key, value in fields.items()}


def _each(value: Any) -> list[Json]:
    """It also takes one object in place of a list."""
    return [_camel(item) for item in ([value] if isinstance(value, dict) else value or ())]


def _tools(tools: Any) -> Blocks:
    for tool in _each(tools):
        yield from map(wire.tool, _each(tool.get("functionDeclarations")) or [tool])


def _system(instruction: Json | None) -> Blocks:
    return _parts(Kind.SYSTEM, dig(instruction, "parts"))


def _message(message: Json) -> Blocks:
    kind = Kind.ASSISTANT if message.get("role") == "model" else Kind.USER
    return _parts(kind, message.get("parts"))


def _parts(kind: Kind, parts: Any) -> Blocks:
    for part in _each(parts):
        match part:
            case {"text": str(text)}:
                yield Block(Kind.THINKING if part.get("thought") else kind, text)
            case {"functionCall": dict(call)}:
                fields = call.get("id"), call.get("name"), call.get("args")
                yield wire.tool_call(*fields, wire.canonical(call))
            case {"functionResponse": dict(result)}:
                yield Block(Kind.TOOL_RESULT, wire.canonical(result))
            case {"inlineData": dict(data)} | {"fileData": dict(data)}:
                yield wire.media(_camel(data))
            case _:
                yield Block(kind, wire.canonical(part, "thoughtSignature"))
