"""Keeps the tool list still. It is read first, so a change to it loses the whole prompt."""

from cachewhy.layout.values import Json, digest, plain


def tool_name(tool: Json) -> str:
    spec = tool.get("function") or tool.get("custom") or tool.get("toolSpec") or tool
    return str(spec.get("name") or spec.get("server_label") or spec.get("type") or digest(spec))


def sort_tools(tools: list[Json]) -> list[Json]:
    """Sort by name. Deferred tools are outside the cached prefix, and go last."""
    return sorted(tools, key=lambda tool: (bool(tool.get("defer_loading")), tool_name(tool)))


def take_marker(tools: list[Json], key: str) -> Json | None:
    """Remove the markers from `tools` and return the last, which meant "all of the tools"."""
    markers = [marker for tool in tools if (marker := tool.pop(key, None))]
    tools[:] = filter(None, tools)  # On Bedrock a marker is a list item of its own.
    return markers[-1] if markers else None


def hold(held: dict[str, Json], offered: list[Json]) -> list[Json]:
    """Add `offered` to `held` and return them all, each as it was first spelled."""
    for tool in offered:
        if held.get(tool_name(tool)) != tool:  # Equality ignores the order of a schema's keys.
            held[tool_name(tool)] = plain(tool)
    return [plain(tool) for tool in held.values()]
