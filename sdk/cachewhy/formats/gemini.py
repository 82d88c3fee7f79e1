"""Gemini's generateContent, on the Gemini API and on Vertex."""

import re
from typing import Any

import msgspec
from msgspec import Raw, Struct

from cachewhy.call import Kind, Usage
from cachewhy.exchange import Exchange
from cachewhy.formats import wire
from cachewhy.formats.events import events
from cachewhy.formats.wire import Block, Blocks, Json, Reply, Request, dig

NAME = "gemini"
PATH = re.compile(r"/models/.+:(?:streamG|g)enerateContent$")


class _Body(Struct, rename="camel"):
    contents: list[Raw]
    system_instruction: Raw = Raw(b"null")
    tools: Raw = Raw(b"null")
    tool_config: Any = None
    generation_config: Any = None
    cached_content: Any = None


def read_request(exchange: Exchange) -> Request:
    body = msgspec.json.decode(exchange.request_body, type=_Body)
    config = body.generation_config
    return Request(
        model=wire.model_in_url(exchange.url),
        parts=[
            (_tools, body.tools),
            (_system, body.system_instruction),
            *((_message, message) for message in body.contents),
        ],
        settings={
            "tool_choice": body.tool_config,
            "output_format": dig(config, "responseSchema") or dig(config, "responseJsonSchema"),
            "stored_prompt": body.cached_content,
        },
    )


def read_reply(exchange: Exchange) -> Reply:
    reply = Reply()
    for event in events(exchange.response_body):
        reply.id, reply.model = event.get("responseId"), event.get("modelVersion")
        reply.failed |= bool(event.get("error"))
        usage = event.get("usageMetadata") or {}
        if (prompt := usage.get("promptTokenCount")) is not None:
            # Gemini leaves out every count that is zero.
            output = usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0)
            reply.usage = Usage(prompt, usage.get("cachedContentTokenCount", 0), None, output)
    return reply


def _tools(tools: list[Json] | Json | None) -> Blocks:
    for tool in [tools] if isinstance(tools, dict) else tools or ():
        yield from map(wire.tool, tool.get("functionDeclarations") or [tool])


def _system(instruction: Json | None) -> Blocks:
    return _parts(Kind.SYSTEM, dig(instruction, "parts"))


def _message(message: Json) -> Blocks:
    return _parts(Kind.ASSISTANT if message.get("role") == "model" else Kind.USER, message["parts"])


def _parts(kind: Kind, parts: list[Json] | None) -> Blocks:
    for part in parts or ():
        match part:
            case {"text": str(text)}:
                yield Block(Kind.THINKING if part.get("thought") else kind, text)
            case {"functionCall": dict(call)}:
                yield Block(Kind.TOOL_CALL, wire.canonical(call))
            case {"functionResponse": dict(result)}:
                yield Block(Kind.TOOL_RESULT, wire.canonical(result))
            case {"inlineData": dict()} | {"fileData": dict()}:
                yield wire.media(part)
            case _:
                yield Block(kind, wire.canonical(part, "thoughtSignature"))
