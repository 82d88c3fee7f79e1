"""OpenAI Responses."""

import re
from typing import Any

import msgspec
from msgspec import Raw

from cachewhy.formats import openai, wire
from cachewhy.formats.body import Body
from cachewhy.formats.events import events
from cachewhy.formats.wire import Block, Blocks, Json, Piece, Reply, Request, dig
from cachewhy.model.call import Kind, Usage
from cachewhy.model.exchange import Exchange
from cachewhy.model.outline import Field

NAME = "openai-responses"
PATH = re.compile(r"/responses(?:/compact)?$")
_ROLES = {"assistant": Kind.ASSISTANT, "system": Kind.DEVELOPER, "developer": Kind.DEVELOPER}
_INPUT = msgspec.json.Decoder(list[Raw] | str | None)


def read_request(exchange: Exchange) -> Request:
    body = Body(exchange.request_body)
    items = _INPUT.decode(body.raw("input")) or []
    if isinstance(items, str):
        items = [Raw(msgspec.json.encode({"role": "user", "content": items}))]
    parts = [(_instructions, body.raw("instructions")), *((_item, item) for item in items)]
    previous, conversation = body.take("previous_response_id"), body.take("conversation")
    truncates = body.take("truncation") == "auto"
    request = openai.request(exchange, body, parts)
    request.settings.setdefault("context_management", truncates or None)
    request.previous_response_id, request.thread = previous, dig(conversation, "id") or conversation
    return request


def read_reply(exchange: Exchange) -> Reply:
    reply = Reply()
    for event in events(exchange.response_body):
        response = event.get("response") or event
        usage, diagnostics = response.get("usage"), response.get("prompt_cache_diagnostics")
        reply = Reply(
            id=response.get("id"),
            model=response.get("model"),
            usage=Usage(
                dig(usage, "input_tokens"),
                dig(usage, "input_tokens_details", "cached_tokens"),
                dig(usage, "input_tokens_details", "cache_write_tokens"),
                dig(usage, "output_tokens"),
            ),
            writes=wire.writes(dig(usage, "input_tokens_details", "cache_write_tokens_details")),
            diagnosis=dig(diagnostics, "reason") or dig(diagnostics, "type"),
            tier=response.get("service_tier"),
            failed=bool(response.get("error")),
        )
    return reply


def _instructions(instructions: Any) -> Blocks:
    return wire.content(Kind.SYSTEM, instructions)


def _item(item: Json) -> Blocks:
    match item.get("type") or "message":
        case "message" if "role" in item:
            content = wire.content(_ROLES.get(item["role"], Kind.USER), item.get("content"))
            yield from wire.spoken_by(item.get("name"), content)
        case "function_call":
            yield wire.tool_call(item.get("call_id"), item.get("name"), item.get("arguments"))
        case "reasoning":
            size = len(wire.canonical(item, "encrypted_content"))
            yield Block(Kind.THINKING, wire.canonical(item, "status"), size=size)
        case str(kind) if kind.endswith("_call"):
            text = wire.canonical(item, "id", "status")
            arguments = wire.canonical(item, "id", "status", "call_id", "name")
            yield wire.tool_call(item.get("call_id"), item.get("name"), arguments, text)
        case _ if "tools" in item:  # Definitions that a search found, or that the caller added.
            call = Piece(Field.ID, str(item.get("call_id")))
            found = Piece(Field.TOOLS, wire.canonical(item, "id", "status", "call_id"))
            yield Block(Kind.TOOL_RESULT, f"{call.text}\n{found.text}", pieces=[call, found])
        case str(kind) if kind.endswith("_output") and "output" in item:
            result = wire.content(Kind.TOOL_RESULT, item["output"])
            yield from wire.tool_result(item.get("call_id"), result)
        case _:
            yield Block(Kind.TOOL_RESULT, wire.canonical(item, "status"))
    yield from wire.marks(item)
