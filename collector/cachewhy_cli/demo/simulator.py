"""A simulated provider: it reads four wire formats and answers with its prompt cache's counts.

It shares no code with the SDK's request parsing, so that tests can hold one against the other.
"""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import unquote, urlsplit
from uuid import uuid4

from .prompt_cache import Block, MarkerCache, PrefixCache, Prompt, Usage, tokenize

__all__ = ["MarkerCache", "PrefixCache", "SimulatedProvider", "document"]

Json = dict[str, Any]

_MARKER_KEYS = ("cache_control", "prompt_cache_breakpoint")
_TTL_SECONDS = {"5m": 300, "30m": 1800, "1h": 3600, "12h": 43_200}
# A page of a PDF is read as text and as an image.
_PAGE_TOKENS = 2000
_UPLOADED = re.compile(r'"file_id": "file_\w+_(\d+)_pages"')
# A change to one of these loses the whole prompt.
_SCOPE_KEYS = (
    "model",
    "prompt_cache_key",
    "parallel_tool_calls",
    "reasoning",
    "reasoning_effort",
    "response_format",
    "text",
)
# A change to one of these leaves Claude its tools and system prompt.
_SETTING_KEYS = ("thinking", "tool_choice", "output_config", "additionalModelRequestFields")
# Roles, block types and Converse's block keys that name a kind of their own.
_KINDS = {
    "developer": "system",
    "tool_use": "call",
    "toolUse": "call",
    "function": "call",
    "function_call": "call",
    "tool_result": "result",
    "toolResult": "result",
    "function_call_output": "result",
}


@dataclass
class SimulatedProvider:
    """Answers Messages, Chat Completions, Responses and Converse requests, told apart by URL.

    What a request writes becomes readable `latency_seconds` after its start.
    """

    cache: MarkerCache | PrefixCache = field(default_factory=MarkerCache)
    latency_seconds: float = 1.0
    _histories: dict[str, list[Block]] = field(default_factory=dict, init=False, repr=False)

    def respond(self, url: str, request: Json, now: float, reply: str = "ok") -> Json:
        """The response body for a request that starts at `now`. Send requests in time order."""
        path = urlsplit(url).path
        if path.endswith("/messages"):
            prompt = _prompt(url, request, _read_messages(url, request))
            return _message(request, reply, self._serve(prompt, now))
        if path.endswith("/converse"):
            prompt = _prompt(url, request, _read_converse(request))
            return _converse(reply, self._serve(prompt, now))
        if path.endswith("/chat/completions"):
            prompt = _prompt(url, request, _read_chat(request))
            return _completion(request, reply, self._serve(prompt, now), now)
        if path.endswith("/responses"):
            return self._respond_with_history(url, request, now, reply)
        raise ValueError(f"the simulator does not serve {path}")

    def _respond_with_history(self, url: str, request: Json, now: float, reply: str) -> Json:
        previous = request.get("previous_response_id")
        history = [*(self._histories[previous] if previous else ()), *_read_input(request)]
        head = [*_tools(request), *_blocks("system", request.get("instructions"))]
        usage = self._serve(_prompt(url, request, head + history), now)
        response = _response(request, reply, usage, now)
        if request.get("store", True):
            self._histories[response["id"]] = [*history, Block("assistant", reply)]
        return response

    def _serve(self, prompt: Prompt, now: float) -> Usage:
        return self.cache.serve(prompt, now, now + self.latency_seconds)


def document(number: int, pages: int) -> Json:
    """A block that refers to an uploaded PDF. Its id tells the simulator how long it is."""
    source = {"type": "file", "file_id": f"file_{number:08x}_{pages}_pages"}
    return {"type": "document", "source": source}


def _prompt(url: str, request: Json, pieces: Iterable[Block]) -> Prompt:
    blocks: list[Block] = []
    for block in pieces:
        if block.kind != "marker":
            blocks.append(block)
        elif blocks:
            blocks[-1] = replace(blocks[-1], marked=True, ttl_seconds=block.ttl_seconds)
    # OpenAI's `tool_choice` is outside the prefix.
    claude = urlsplit(url).path.endswith(("/messages", "/converse"))
    return Prompt(
        blocks,
        scope=repr([unquote(url), *map(request.get, _SCOPE_KEYS)]),
        settings=repr([*map(request.get, _SETTING_KEYS)]) if claude else "",
        explicit_only=request.get("prompt_cache_options", {}).get("mode") == "explicit",
    )


def _read_messages(url: str, request: Json) -> Iterator[Block]:
    yield from _tools(request)
    system = list(_blocks("system", request.get("system")))
    billed = system and system[0].text.startswith("x-anthropic-billing-header:")
    yield from system[1:] if billed and urlsplit(url).hostname == "api.anthropic.com" else system
    for message in request["messages"]:
        yield from _blocks(message["role"], message["content"])
    yield from _markers(request)


def _read_converse(request: Json) -> Iterator[Block]:
    yield from _tools(request.get("toolConfig", {}))
    yield from _blocks("system", request.get("system"))
    for message in request["messages"]:
        yield from _blocks(message["role"], message["content"])


def _read_chat(request: Json) -> Iterator[Block]:
    yield from _tools(request)
    for message in request["messages"]:
        role = "result" if message["role"] == "tool" else message["role"]
        for key in ("reasoning_content", "content", "tool_calls"):
            yield from _blocks(role, message.get(key))
    yield from _markers(request)


def _read_input(request: Json) -> Iterator[Block]:
    items = request.get("input", [])
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        if "role" in item:
            yield from _blocks(item["role"], item["content"])
        elif isinstance(parts := item.get("output"), list) and parts and "text" in parts[0]:
            # A tool's output can be several parts, each with a marker of its own.
            yield from _blocks("result", [item | {"output": parts[0]["text"]}])
            yield from _markers(parts[0])
            yield from _blocks("result", parts[1:])
        else:
            yield from _blocks("assistant", [item])


def _tools(request: Json) -> Iterator[Block]:
    return _blocks("tool", [t for t in request.get("tools", ()) if not t.get("defer_loading")])


def _blocks(role: str, content: str | list[Json] | None) -> Iterator[Block]:
    """A block for each item, followed by one of kind `marker` where the item has a marker."""
    items: list[Json] = [{"text": content}] if isinstance(content, str) else content or []
    for item in items:
        if "cachePoint" not in item:
            bare = {key: value for key, value in item.items() if key not in _MARKER_KEYS}
            text = bare["text"] if "text" in bare else json.dumps(bare, ensure_ascii=False)
            pages = int(file[1]) if "source" in bare and (file := _UPLOADED.search(text)) else 0
            yield Block(_kind(role, bare), text, file_tokens=pages * _PAGE_TOKENS)
        yield from _markers(item)


def _kind(role: str, item: Json) -> str:
    if role == "tool":
        return role
    return _KINDS.get(item.get("type") or next(iter(item))) or _KINDS.get(role, role)


def _markers(item: Json) -> Iterator[Block]:
    for key in (*_MARKER_KEYS, "cachePoint"):
        if marker := item.get(key):
            yield Block("marker", "", ttl_seconds=_TTL_SECONDS.get(marker.get("ttl")))


def _uncached_tokens(usage: Usage) -> int:
    return usage.prompt_tokens - usage.read_tokens - (usage.write_tokens or 0)


def _cache_details(usage: Usage) -> Json:
    written = {} if usage.write_tokens is None else {"cache_write_tokens": usage.write_tokens}
    return {"cached_tokens": usage.read_tokens, **written}


def _message(request: Json, reply: str, usage: Usage) -> Json:
    return {
        "id": f"msg_{uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": [{"type": "text", "text": reply}],
        "stop_reason": "end_turn",
        "usage": {
            "input_tokens": _uncached_tokens(usage),
            "cache_read_input_tokens": usage.read_tokens,
            "cache_creation_input_tokens": usage.write_tokens or 0,
            "output_tokens": len(tokenize(reply)),
        },
    }


def _converse(reply: str, usage: Usage) -> Json:
    output_tokens = len(tokenize(reply))
    return {
        "output": {"message": {"role": "assistant", "content": [{"text": reply}]}},
        "stopReason": "end_turn",
        "usage": {
            "inputTokens": _uncached_tokens(usage),
            "cacheReadInputTokens": usage.read_tokens,
            "cacheWriteInputTokens": usage.write_tokens or 0,
            "outputTokens": output_tokens,
            "totalTokens": usage.prompt_tokens + output_tokens,
        },
    }


def _completion(request: Json, reply: str, usage: Usage, now: float) -> Json:
    output_tokens = len(tokenize(reply))
    message = {"role": "assistant", "content": reply}
    return {
        "id": f"chatcmpl-{uuid4().hex}",
        "object": "chat.completion",
        "created": int(now),
        "model": request["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {
            "prompt_tokens": usage.prompt_tokens,
            "prompt_tokens_details": _cache_details(usage),
            "completion_tokens": output_tokens,
            "total_tokens": usage.prompt_tokens + output_tokens,
        },
    }


def _response(request: Json, reply: str, usage: Usage, now: float) -> Json:
    output_tokens = len(tokenize(reply))
    message = {
        "id": f"msg_{uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "status": "completed",
        "content": [{"type": "output_text", "text": reply, "annotations": []}],
    }
    return {
        "id": f"resp_{uuid4().hex}",
        "object": "response",
        "created_at": int(now),
        "status": "completed",
        "model": request["model"],
        "previous_response_id": request.get("previous_response_id"),
        "output": [message],
        "parallel_tool_calls": request.get("parallel_tool_calls", True),
        "tool_choice": request.get("tool_choice", "auto"),
        "tools": [],
        "usage": {
            "input_tokens": usage.prompt_tokens,
            "input_tokens_details": {"cache_write_tokens": 0, **_cache_details(usage)},
            "output_tokens": output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage.prompt_tokens + output_tokens,
        },
    }
