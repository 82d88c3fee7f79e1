"""Rebuilds a request from a span's attributes, so that the SDK's own readers can take it.

A prompt with a piece missing would look like drift, so it is used whole or not at all.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from cachewhy.formats.wire import Json, dig, first
from cachewhy.model.exchange import Exchange
from cachewhy_collector.ingest.emitters import langfuse
from cachewhy_collector.ingest.emitters.span import Attributes, OtherSpan

_CLIENT_INSTRUMENTATION = re.compile(r"openinference.instrumentation.(openai|anthropic)$")
_FLATTENED = re.compile(r"(llm\.(input_messages|tools|request\.functions)|gen_ai\.prompt)\.\d+\.")
# What emitters put in the place of a text.
_WITHHELD = re.compile(
    rb'"(?:content|text|system|instructions|input)": ?"'
    rb"(?:[\W_]{0,2}(?:redacted(?:-by-\w+)?|scrubbed due to [^\]]{1,80})[\W_]{0,2})\"",
    re.IGNORECASE,
)
_CUT_MARK = re.compile(r"(\[|\(|<|\.\.\. ?)truncated[^\n]{0,40}$", re.IGNORECASE)
_SHORTEST_LIMIT = 100
# OpenLLMetry records Bedrock's marker as a text, which would drift whenever the marker moves.
_CACHE_POINT = '{"cachePoint":'
_VERCELS_TYPES = {"tool-call": "tool_call", "tool-result": "tool_call_response", "file": "blob"}
_VERCELS_KEYS = {
    "type": "type", "text": "content", "data": "content", "toolCallId": "id", "toolName": "name",
    "input": "arguments", "output": "response",
}  # fmt: skip


class Incomplete(ValueError):
    """The span holds only a part of the prompt."""


def as_sent(span: OtherSpan) -> Exchange | None:
    """The very bodies, markers and settings included, which OpenInference keeps for two clients."""
    if not (client := _CLIENT_INSTRUMENTATION.search(span.scope)):
        return None
    request = str(span.get("input.value") or "").encode()
    try:
        names = msgspec.json.decode(request, type=dict[str, msgspec.Raw])
    except (ValueError, RecursionError):
        return None
    if "messages" in names:
        path = "/v1/messages" if client[1] == "anthropic" else "/chat/completions"
    elif "input" in names:
        path = "/responses"
    else:
        return None
    response = str(span.get("output.value") or "").encode()
    return Exchange(url=path, request_body=_unredacted(request), response_body=response)


def rebuilt(span: OtherSpan) -> Exchange | None:
    """A request with the span's messages and tools, or None if it has none."""
    if not (found := langfuse.request(span) or _chat(span.attributes)):
        return None
    if span.dropped_attributes:
        raise Incomplete
    path, body = found
    return Exchange(url=path, request_body=_unredacted(msgspec.json.encode(body)))


def _chat(attributes: Attributes) -> tuple[str, Json] | None:
    flat = {name: value for name, value in attributes.items() if _FLATTENED.match(name)}
    if "gen_ai.input.messages" in attributes:
        system = {"role": "system", "parts": _json(attributes, "gen_ai.system_instructions")}
        given = [system, *_json(attributes, "gen_ai.input.messages")]
        messages = [message for whole in given for message in _of_parts(whole)]
    elif "ai.prompt.messages" in attributes:
        given = [_of_vercel(message) for message in _json(attributes, "ai.prompt.messages")]
        messages = [message for whole in given for message in _of_parts(whole)]
    else:
        messages = [_of_openinference(m["message"]) for m in _listed(flat, "llm.input_messages.")]
        messages = messages or [_of_openllmetry(m) for m in _listed(flat, "gen_ai.prompt.")]
    if not messages:
        if attributes.get("input.value") == "__REDACTED__":
            raise Incomplete
        return None
    if _reaches_limit(flat, attributes) or any(map(_is_marked_as_cut, messages)):
        raise Incomplete
    tools = (
        _json(attributes, "gen_ai.tool.definitions")
        or [_json(tool["tool"], "json_schema") for tool in _listed(flat, "llm.tools.")]
        or [msgspec.json.decode(tool) for tool in attributes.get("ai.prompt.tools", ())]
        or _listed(flat, "llm.request.functions.")
    )
    return "/chat/completions", {"messages": messages, "tools": tools}


def _of_parts(message: Json) -> Iterator[Json]:
    """One chat message for each part, which keeps the parts in their order."""
    for part in message["parts"]:
        match part.get("type"):
            case "text" if str(part["content"]).startswith(_CACHE_POINT):
                continue
            case "text":
                yield {"role": message["role"], "content": [_text(part["content"])]}
            case "reasoning" | "thinking":
                yield {"role": "assistant", "reasoning": part.get("content")}
            case "tool_call":
                yield {"role": "assistant", "tool_calls": [_tool_call(part, part.get("id"))]}
            case "tool_call_response":
                result = _content(first(part.get("response"), part.get("result")))
                yield {"role": "tool", "tool_call_id": part.get("id"), "content": result}
            case "blob" | "uri":
                yield {"role": message["role"], "content": [part | {"type": "file"}]}
            case _:
                yield {"role": message["role"], "content": [part]}


def _of_vercel(message: Json) -> Json:
    """The message as the conventions have it. Its markers, in `providerOptions`, stay behind."""
    content = message["content"]
    given = [_text(content)] if isinstance(content, str) else content
    parts = [
        {_VERCELS_KEYS[key]: part[key] for key in _VERCELS_KEYS if key in part} for part in given
    ]
    for part in parts:
        part["type"] = _VERCELS_TYPES.get(part["type"], part["type"])
    return {"role": message["role"], "parts": parts}


def _of_openinference(message: Json) -> Json:
    parts = [part.get("message_content", {}) for part in _numbered(message.get("contents"))]
    calls = [call["tool_call"] for call in _numbered(message.get("tool_calls"))]
    return {
        "role": message["role"],
        "tool_call_id": message.get("tool_call_id"),
        # A tool call among the contents is among the tool calls too.
        "content": _content(message.get("content"))
        or [part for part in parts if part.get("type") != "tool_use"],
        "tool_calls": [_tool_call(call.get("function", {}), call.get("id")) for call in calls],
    }


def _of_openllmetry(message: Json) -> Json:
    return {
        "role": message["role"],
        "tool_call_id": message.get("tool_call_id"),
        "content": _content(message.get("content")),
        "tool_calls": [_tool_call(c, c.get("id")) for c in _numbered(message.get("tool_calls"))],
    }


def _text(text: Any) -> Json:
    return {"type": "text", "text": text}


def _tool_call(function: Json, id: Any) -> Json:
    return {"id": id, "function": {key: function.get(key) for key in ("name", "arguments")}}


def _content(value: Any) -> Any:
    """Blocks that were saved as JSON become blocks again, or a marker on them would be content."""
    blocks = value
    if isinstance(value, str) and value.startswith("[{"):
        with suppress(ValueError):
            blocks = msgspec.json.decode(value)
    if isinstance(blocks, list) and all(dig(block, "type") for block in blocks):
        return blocks
    return value if isinstance(value, str | None) else msgspec.json.encode(value).decode()


def _json(attributes: Attributes, name: str) -> Any:
    value = attributes.get(name, [])
    return msgspec.json.decode(value) if isinstance(value, str) else value


def _listed(flat: Attributes, prefix: str) -> list[Json]:
    """The list that was flattened into `prefix0.a.b`, `prefix1.a.b` and so on."""
    tree: Json = {}
    for name, value in flat.items():
        if name.startswith(prefix):
            *path, leaf = name.removeprefix(prefix).split(".")
            branch = tree
            for step in path:
                branch = branch.setdefault(step, {})
            branch[leaf] = value
    if tree.keys() != set(map(str, range(len(tree)))):
        raise Incomplete
    return _numbered(tree)


def _numbered(tree: Json | None) -> list[Json]:
    return [tree[number] for number in sorted(tree, key=int)] if tree else []


def _reaches_limit(flat: Attributes, attributes: Attributes) -> bool:
    """A length limit leaves no mark. It shows as a longest text of a round or a repeated length."""
    texts = {value for value in attributes.values() if isinstance(value, str)}
    limit = max(map(len, texts), default=0)
    longest = [text for text in texts if len(text) == limit]
    is_round = limit % 500 == 0 or limit.bit_count() == 1 or (limit + 1).bit_count() == 1
    suspect = limit >= _SHORTEST_LIMIT and (is_round or len(longest) > 1)
    return suspect and any(value in longest for value in flat.values())


def _is_marked_as_cut(message: Json) -> bool:
    """Applications shorten tool results themselves, and then the mark is what the model saw."""
    content = message.get("content") if message["role"] != "tool" else None
    texts = [dig(part, "text") for part in content] if isinstance(content, list) else [content]
    return any(isinstance(text, str) and _CUT_MARK.search(text[-60:]) for text in texts)


def _unredacted(body: bytes) -> bytes:
    if _WITHHELD.search(body):
        raise Incomplete
    return body
