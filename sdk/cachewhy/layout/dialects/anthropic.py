"""Anthropic's Messages, and Chat Completions with its markers, as gateways take them."""

from typing import Any

from cachewhy.layout.dialects.chat import THINKING, Dialect, PromptParts
from cachewhy.layout.dialects.fields import holder, lifetime, setting, with_field
from cachewhy.layout.values import Json

_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")


class OpenRouter(Dialect):
    marker_key = "cache_control"
    needs_markers = True
    marks_tools = True
    look_back_blocks = 20

    def takes_markers(self) -> bool:
        return True

    def automatic_marker(self, request: Json) -> Json | None:
        return setting(request, "cache_control")

    def stop_automatic_marker(self, request: Json) -> None:
        holder(request, "cache_control").pop("cache_control", None)

    def marker(self, ttl: str) -> Json:
        return {"type": "ephemeral", **lifetime(ttl)}


class Anthropic(OpenRouter):
    def read(self, request: Json) -> PromptParts:
        content = request.get("system")
        system = [{"role": "system", "content": content}] if content else []
        return PromptParts(list(request.get("tools") or ()), system, list(request["messages"]))

    def write(self, prompt: PromptParts, request: Json) -> Json:
        tools = {"tools": prompt.tools} if prompt.tools else {}
        request = {**request, **tools, "messages": prompt.history}
        return with_field(request, "system", prompt.system[0]["content"] if prompt.system else None)

    def opens_turn(self, message: Json) -> bool:
        return message.get("role") == "user" and not any(map(self.is_result, self.blocks(message)))

    def is_result(self, block: Json) -> bool:
        return block.get("type") == "tool_result"

    def awaits_results(self, reply: Json) -> bool:
        blocks = self.blocks(reply)
        calls = {block.get("id") for block in blocks if block.get("type") in _SERVER_CALLS}
        from_code = (
            block.get("type") == "tool_use" and (block.get("caller") or {}).get("tool_id")
            for block in blocks
        )
        return bool(calls - {block.get("tool_use_id") for block in blocks}) or any(from_code)

    def compacts(self, message: Json) -> bool:
        # One without content is a compaction that failed.
        return any(b.get("type") == "compaction" and b.get("content") for b in self.blocks(message))

    def thinking(self, message: Json) -> list[Any]:
        blocks = self.blocks(message)
        return [b for b in blocks if b.get("type") in THINKING or "reasoningContent" in b]

    def drop_thinking(self, message: Json) -> bool:
        if thinking := self.thinking(message):
            rest = [block for block in self.blocks(message) if block not in thinking]
            message["content"] = rest or [self.text_block("…")]  # An empty message is refused.
        return bool(thinking)

    def binds_thinking(self) -> bool:
        return self.model.binds_thinking

    def add_text(self, message: Json, text: str, *, first: bool = False) -> None:
        self._add_block(message, "content", text, first)
