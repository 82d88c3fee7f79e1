"""Anthropic Messages, also as Vertex and Bedrock's InvokeModel serve it."""

import re
from itertools import pairwise
from typing import Any

from cachewhy.formats import wire
from cachewhy.formats.body import Body
from cachewhy.formats.events import events
from cachewhy.formats.wire import Block, Blocks, Json, Reply, Request, dig
from cachewhy.model.call import Kind, Usage
from cachewhy.model.exchange import Exchange

NAME = "anthropic-messages"
# An ARN that does not say which model it stands for.
OPAQUE_MODEL = re.compile(r"application-inference-profile|provisioned-model")
PATH = re.compile(
    r"/v1/messages$|/anthropic/models/(?!count-tokens).+:(?:streamR|r)awPredict$"
    rf"|/model/.*(?:anthropic\.|{OPAQUE_MODEL.pattern}).*/invoke(?:-with-response-stream)?$"
)
_DIRECT = re.compile(r"https?://api\.anthropic\.com[:/]", re.IGNORECASE)
_ROLES = {"assistant": Kind.ASSISTANT, "system": Kind.SYSTEM}
BILLING_HEADER = "x-anthropic-billing-header"
_BILLING_LINE = f"{BILLING_HEADER}:"


def read_request(exchange: Exchange) -> Request:
    body, direct = Body(exchange.request_body), _DIRECT.match(exchange.url)
    header = exchange.request_headers.get("anthropic-beta", "")
    betas = body.take("anthropic_beta") or header.split(",")
    return Request(
        model=body.model() or wire.model_in_url(exchange.url),
        parts=[
            (_tools, body.raw("tools")),
            (_system_without_billing_line if direct else _system, body.raw("system")),
            *((_message, message) for message in body.items("messages")),
        ],
        final_mark=wire.mark(body.take("cache_control")),
        previous_response_id=dig(body.take("thread"), "previous_message_id"),
        settings=body.settings() | {"betas": sorted({b.strip() for b in betas} - {""}) or None},
    )


def read_reply(exchange: Exchange) -> Reply:
    reply = Reply()
    usage: Json = {}
    edits: list[Json] = []
    for event in events(exchange.response_body):
        message = event["message"] if isinstance(event.get("message"), dict) else event
        reply.id = message.get("id") or reply.id
        reply.model = message.get("model") or reply.model
        reply.failed |= event.get("type") == "error"
        reason = dig(message, "diagnostics", "cache_miss_reason", "type")
        reply.diagnosis = reason or reply.diagnosis
        edits = dig(message, "context_management", "applied_edits") or edits
        # Counts in a stream are running totals, and a later event may leave some out.
        usage |= {k: v for k, v in (message.get("usage") or {}).items() if v is not None}
    read, written = usage.get("cache_read_input_tokens"), usage.get("cache_creation_input_tokens")
    reply.usage = Usage(_prompt_tokens(usage), read, written, usage.get("output_tokens"))
    reply.writes = wire.writes(usage.get("cache_creation"))
    reply.tier = "fast" if usage.get("speed") == "fast" else usage.get("service_tier")
    reply.region = usage.get("inference_geo")
    cleared = sum(edit.get("cleared_input_tokens") or 0 for edit in edits)
    reply.cleared_tokens = cleared + _compacted_tokens(usage.get("iterations") or []) or None
    return reply


def _prompt_tokens(usage: Json) -> int | None:
    cached = usage.get("cache_read_input_tokens"), usage.get("cache_creation_input_tokens")
    return wire.total(usage.get("input_tokens"), *cached)


def _compacted_tokens(passes: list[Json]) -> int:
    """By how much each compaction shrank the prompt for the pass behind it."""
    return sum(
        max((_prompt_tokens(before) or 0) - (_prompt_tokens(after) or 0), 0)
        for before, after in pairwise(passes)
        if before.get("type") == "compaction"
    )


@wire.Each
def _tools(tool: Json) -> Blocks:
    if not tool.get("defer_loading"):  # Deferred tools stay outside the prefix.
        yield wire.tool(tool)
        yield from wire.marks(tool)


def _system(system: Any) -> Blocks:
    return wire.content(Kind.SYSTEM, system)


def _system_without_billing_line(system: Any) -> Blocks:
    """Anthropic's own API removes this block when it comes first. Other upstreams do not."""
    if system and isinstance(system, list) and system[0].get("text", "").startswith(_BILLING_LINE):
        system = system[1:]
    return _system(system)


def _message(message: Json) -> Blocks:
    kind = _ROLES.get(message["role"], Kind.USER)
    yield from wire.content(kind, message.get("content"), _block)
    if config := message.get("output_config"):
        yield Block(kind, wire.canonical(config), size=0)


def _block(block: Json) -> Blocks:
    match block.get("type", ""):
        case "tool_result":
            result = wire.content(Kind.TOOL_RESULT, block.get("content"))
            yield from wire.tool_result(block.get("tool_use_id"), result)
        case "thinking" | "redacted_thinking":
            yield Block(Kind.THINKING, wire.canonical(block), size=len(block.get("thinking", "")))
        case str(kind) if kind.endswith("tool_use"):
            fields = block.get("id"), block.get("name"), block.get("input")
            yield wire.tool_call(*fields, wire.canonical(block))
        case str(kind) if kind.endswith("_tool_result"):  # A server tool's, inside the reply.
            yield Block(Kind.ASSISTANT, wire.canonical(block))
        case _:
            yield wire.other(Kind.TOOL_RESULT, block)
