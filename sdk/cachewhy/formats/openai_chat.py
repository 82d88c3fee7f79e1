"""OpenAI Chat Completions, and the many hosts that copy it."""

import re

from cachewhy.formats import openai, wire
from cachewhy.formats.body import Body
from cachewhy.formats.events import events
from cachewhy.formats.wire import Block, Blocks, Json, Reply, Request, dig, first
from cachewhy.model.call import Kind, Usage
from cachewhy.model.exchange import Exchange

NAME = "openai-chat"
PATH = re.compile(r"/chat/completions$")
_ROLES = {"assistant": Kind.ASSISTANT, "system": Kind.SYSTEM, "developer": Kind.SYSTEM}


def read_request(exchange: Exchange) -> Request:
    body = Body(exchange.request_body)
    return openai.request(exchange, body, [(_message, m) for m in body.items("messages")])


def read_reply(exchange: Exchange) -> Reply:
    reply = Reply()
    for event in events(exchange.response_body):
        reply.id = event.get("id") or reply.id
        reply.model = event.get("model") or reply.model
        reply.upstream = event.get("provider") or reply.upstream
        reply.tier = event.get("service_tier") or reply.tier
        reply.failed |= bool(event.get("error"))
        usage = event.get("usage") or dig(event, "x_groq", "usage")
        if usage or (event.get("timings") and reply.usage.prompt_tokens is None):
            reply.usage = _usage(usage or {}, event.get("timings") or {})
            split = dig(usage, "prompt_tokens_details", "cache_creation_token_details")
            reply.writes = wire.writes(split or dig(usage, "cache_creation"))
    return reply


def _usage(usage: Json, timings: Json) -> Usage:
    """Each host's spelling of the same counts. `timings` is llama.cpp's."""
    details = usage.get("prompt_tokens_details") or {}
    read = first(
        details.get("cached_tokens"),
        usage.get("prompt_cache_hit_tokens"),
        usage.get("num_cached_tokens"),
        usage.get("cached_tokens"),
        usage.get("cache_read_input_tokens"),
        timings.get("cache_n"),
    )
    written = first(
        details.get("cache_write_tokens"),
        details.get("created_cache_tokens"),
        usage.get("cache_creation_input_tokens"),
    )
    prompt = first(usage.get("prompt_tokens"), wire.total(timings.get("prompt_n"), read))
    output = first(usage.get("completion_tokens"), timings.get("predicted_n"))
    reasoning = dig(usage, "completion_tokens_details", "reasoning_tokens")
    # xAI leaves reasoning out of the output count, which only its total gives away.
    if reasoning and wire.total(prompt, output, reasoning) == usage.get("total_tokens"):
        output = wire.total(output, reasoning)
    return Usage(prompt, read, written, output)


def _message(message: Json) -> Blocks:
    return wire.spoken_by(message.get("name"), _blocks(message))


def _blocks(message: Json) -> Blocks:
    if message["role"] in ("tool", "function"):
        result = wire.content(Kind.TOOL_RESULT, message.get("content"))
        yield from wire.tool_result(message.get("tool_call_id"), result)
    else:
        if reasoning := message.get("reasoning_content") or message.get("reasoning"):
            yield Block(Kind.THINKING, str(reasoning))
        yield from wire.content(_ROLES.get(message["role"], Kind.USER), message.get("content"))
        legacy = [{"function": message["function_call"]}] if message.get("function_call") else ()
        for call in message.get("tool_calls") or legacy:
            function = call.get("function") or call.get("custom") or {}
            arguments = first(function.get("arguments"), function.get("input"))
            yield wire.tool_call(call.get("id"), function.get("name"), arguments)
    yield from wire.marks(message)
