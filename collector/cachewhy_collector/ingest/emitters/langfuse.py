"""Langfuse's generations, which keep their counts and their prompt as JSON of no fixed shape."""

import re
from typing import Any

import msgspec

from cachewhy.formats.wire import Json, dig, first
from cachewhy_collector.ingest.emitters.span import OtherSpan

MODEL, USAGE = "langfuse.observation.model.name", "langfuse.observation.usage_details"
# Langfuse's own counts are parts that do not overlap, under names that the sender chooses.
_OF_PROMPT = re.compile(r"^(?!input_priority).*input|^cache_(read|creation|write)|^cached_modality")
_READ = re.compile(r"(input|cache).*(cached|read)|cached_(input|modality)")
_WRITTEN = re.compile(r"cache_(creation|write)|ephemeral")
_OF_OUTPUT = re.compile(r"^(?!output_priority).*output")


def counts(span: OtherSpan) -> list[Any] | None:
    """The prompt, read, written and output tokens, if the span has Langfuse's."""
    if not (usage := _decoded(span.get(USAGE))):
        return None
    if not isinstance(usage, dict):
        raise ValueError(f"its {USAGE} is not an object")
    if "prompt_tokens" in usage or "input_tokens_details" in usage:  # As OpenAI sent them.
        details = first(usage.get("prompt_tokens_details"), usage.get("input_tokens_details"))
        return [
            first(usage.get("prompt_tokens"), usage.get("input_tokens")),
            dig(details, "cached_tokens"),
            dig(details, "cache_write_tokens"),
            first(usage.get("completion_tokens"), usage.get("output_tokens")),
        ]
    return [_sum(usage, names) for names in (_OF_PROMPT, _READ, _WRITTEN, _OF_OUTPUT)]


def request(span: OtherSpan) -> tuple[str, Json] | None:
    """The path and the body of a request with the span's prompt, if it seems to hold all of it."""
    given = str(span.get("langfuse.observation.input"))
    body = _decoded(given) if given.startswith(("[{", '{"')) else {}
    body = {"messages": body} if isinstance(body, list) else body
    items = first(body.get("messages"), body.get("input"))
    # An application chooses what to record, and often leaves out a system prompt that stands apart.
    if not isinstance(items, list) or dig(items[0], "role") not in ("system", "developer"):
        return None
    # The LangChain handler appends the tools to the messages.
    tools = first(body.get("tools"), body.get("functions")) or [
        item["content"] for item in items if _is_tool(item)
    ]
    items = [item for item in items if not _is_tool(item)]
    if "input_tokens_details" in str(span.get(USAGE)):
        return "/responses", {"input": items, "tools": tools}
    return "/chat/completions", {"messages": items, "tools": tools}


def _is_tool(item: Json) -> bool:
    return item.get("role") == "tool" and "tool_call_id" not in item


def _sum(usage: Json, names: re.Pattern[str]) -> int | None:
    parts = [n for name, n in usage.items() if isinstance(n, int) and names.search(name[:64])]
    return sum(parts) if parts else None


def _decoded(value: Any) -> Any:
    try:
        return msgspec.json.decode(value) if isinstance(value, str) else value
    except RecursionError as error:
        raise ValueError("its JSON is nested too deeply") from error
