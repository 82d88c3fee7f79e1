"""Bedrock Converse, and Nova through InvokeModel, whose body has the same shape."""

import re

from cachewhy.formats import wire
from cachewhy.formats.body import Body
from cachewhy.formats.events import events
from cachewhy.formats.wire import Block, Blocks, Json, Mark, Reply, Request, dig, first
from cachewhy.model.call import Kind, Usage
from cachewhy.model.exchange import Exchange

NAME = "bedrock-converse"
PATH = re.compile(
    r"/model/.+/converse(?:-stream)?$"
    r"|/model/.*\.nova-(?!canvas|reel|.*embed).*/invoke(?:-with-response-stream)?$"
)
_ROLES = {"assistant": Kind.ASSISTANT, "system": Kind.SYSTEM}


def read_request(exchange: Exchange) -> Request:
    body = Body(exchange.request_body)
    tool_config = Body(body.raw("toolConfig"))
    return Request(
        model=wire.model_in_url(exchange.url),
        parts=[
            (_system, tool_config.raw("tools")),
            (_system, body.raw("system")),
            *((_message, message) for message in body.items("messages")),
        ],
        settings=body.settings() | tool_config.settings(),
    )


def read_reply(exchange: Exchange) -> Reply:
    reply = Reply()
    for event in events(exchange.response_body):
        reply.failed |= event.get("type") == "error"
        reply.tier = (event.get("metadata") or event).get("serviceTier") or reply.tier
        if usage := event.get("usage") or dig(event, "metadata", "usage"):
            read, written = (
                first(
                    usage.get(f"cache{verb}InputTokens"), usage.get(f"cache{verb}InputTokenCount")
                )
                for verb in ("Read", "Write")
            )
            prompt = wire.total(usage.get("inputTokens"), read, written)
            reply.usage = Usage(prompt, read, written, usage.get("outputTokens"))
            details = usage.get("cacheDetails") or ()
            reply.writes = wire.writes({str(d.get("ttl")): d.get("inputTokens") for d in details})
    return reply


@wire.Each
def _system(block: Json) -> Blocks:
    return _blocks(Kind.SYSTEM, [block])


def _message(message: Json) -> Blocks:
    return _blocks(_ROLES.get(message["role"], Kind.USER), message.get("content"))


def _blocks(kind: Kind, blocks: list[Json] | None) -> Blocks:
    for block in blocks or ():
        match block:
            case {"text": str(text)}:
                yield Block(kind, text)
            case {"toolSpec": spec}:
                yield wire.tool(spec)
            case {"toolUse": call}:
                fields = call.get("toolUseId"), call.get("name"), call.get("input")
                yield wire.tool_call(*fields, wire.canonical(call))
            case {"toolResult": result}:
                pieces = _blocks(Kind.TOOL_RESULT, result.get("content"))
                yield from wire.tool_result(result.get("toolUseId"), pieces)
            case {"reasoningContent": reasoning}:
                size = len(dig(reasoning, "reasoningText", "text") or "")
                yield Block(Kind.THINKING, wire.canonical(reasoning), size=size)
            case {"image": _} | {"document": _} | {"video": _} | {"audio": _}:
                yield wire.media(block)
            case _ if "cachePoint" not in block:
                yield Block(kind, wire.canonical(block))
        if point := block.get("cachePoint"):
            yield Mark(wire.seconds(point.get("ttl")))
