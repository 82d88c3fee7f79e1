"""Keeps the tool list still. It is read first, so a change to it loses the whole prompt."""

from typing import Any

from cachewhy.layout.dialects.chat import Dialect, PromptParts
from cachewhy.layout.values import Json, digest

UNAVAILABLE = "Unavailable tools"


def tool_name(tool: Json) -> str:
    spec = tool.get("function") or tool.get("custom") or tool.get("toolSpec") or tool
    return str(spec.get("name") or spec.get("server_label") or spec.get("type") or digest(spec))


def arrange(
    dialect: Dialect, prompt: PromptParts, held: dict[str, Json] | None = None
) -> list[str]:
    """Sort the tools by name, with those in `held`, and give the names of any that are only held.

    `held` takes in the tools on offer, and keeps each as it was first spelled.
    """
    key, withdrawn = dialect.marker_key, []
    # The last marker among them meant "all of the tools".
    markers = [marker for tool in prompt.tools if (marker := tool.pop(key, None))]
    tools = list(filter(None, prompt.tools))
    if held is not None:
        offered = {tool_name(tool): tool for tool in tools}
        # Equality ignores the order of a schema's keys.
        held |= {name: tool for name, tool in offered.items() if held.get(name) != tool}
        withdrawn = sorted(held.keys() - offered.keys())
        tools = list(map(dict, held.values()))
    prompt.tools = sorted(tools, key=lambda tool: (is_deferred(tool), tool_name(tool)))
    if markers and (prefix := loaded(prompt)):
        prefix[-1][key] = markers[-1]
    return withdrawn


def loaded(prompt: PromptParts) -> list[Json]:
    return [tool for tool in prompt.tools if not is_deferred(tool)]


def sorted_inside(value: Any, key: str = "") -> Any:
    """With every object's keys in order, and the lists of a schema that are really sets."""
    if isinstance(value, dict):
        return {name: sorted_inside(value[name], name) for name in sorted(value)}
    if not isinstance(value, list):
        return value
    is_set = key in ("required", "enum") and all(isinstance(item, str) for item in value)
    return sorted(value) if is_set else list(map(sorted_inside, value))


def is_function(tool: Json) -> bool:
    """The application runs it, and not the provider."""
    if "type" in tool:
        return tool["type"] in ("function", "custom", None)
    return "name" in tool or "toolSpec" in tool


def is_deferred(tool: Json) -> bool:
    """Such a tool is outside the cached prefix."""
    return bool(tool.get("defer_loading"))
