"""OpenAI's Chat Completions, and the methods by which the other dialects differ from it."""

from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, ClassVar

from cachewhy.layout.dialects.fields import (
    is_system,
    set_cache_option,
    setting,
)
from cachewhy.layout.models import Model
from cachewhy.layout.values import Json

THINKING = ("thinking", "redacted_thinking")
# Where gateways keep Claude's signed thinking.
_CHAT_THINKING = ("reasoning_details", "thinking_blocks")


@dataclass
class PromptParts:
    """A request's cacheable parts, free to be changed. The system prompt is held as messages."""

    tools: list[Json]
    system: list[Json]
    history: list[Json]
    # Those of Responses, which stand ahead of the system messages and can only be a string.
    instructions: list[Json] = field(default_factory=list)


@dataclass
class Dialect:
    model: Model
    marked: bool = False

    marker_key: ClassVar[str] = "prompt_cache_breakpoint"
    # OpenAI's models before GPT-5.6 answer a marker with 400, and cache without one.
    needs_markers: ClassVar[bool] = False
    marks_tools: ClassVar[bool] = False
    # A marker finds an earlier entry only among this many blocks, its own included.
    look_back_blocks: ClassVar[int] = 1
    history_key: ClassVar[str] = "messages"
    system_role: ClassVar[str] = "system"
    blocks_key: ClassVar[str] = "content"

    def read(self, request: Json) -> PromptParts:
        messages = request[self.history_key]
        system = list(takewhile(is_system, messages))
        tools = list(request.get(_tools_key(request)) or ())
        return PromptParts(tools, system, messages[len(system) :])

    def write(self, prompt: PromptParts, request: Json) -> Json:
        tools = {_tools_key(request): prompt.tools} if prompt.tools else {}
        return {**request, **tools, self.history_key: prompt.system + prompt.history}

    # Markers

    def takes_markers(self) -> bool:
        return self.model.takes_breakpoints

    def automatic_marker(self, request: Json) -> Json | None:
        """The marker that the provider itself puts on the tail, which takes one of the slots."""
        options = setting(request, "prompt_cache_options") or {}
        return None if options.get("mode") == "explicit" else {}

    def stop_automatic_marker(self, request: Json) -> None:
        set_cache_option(request, "mode", "explicit")

    def marker(self, ttl: str) -> Json:
        return {"mode": "explicit"}

    def can_mark(self, block: Json) -> bool:
        return block.get("text") != "" and block.get("type") not in THINKING

    def segments(self, message: Json) -> list[Json | None]:
        """For each of the message's segments, the block on which a marker would end it, if any."""
        blocks = self.blocks(message)
        open = self.needs_markers or self.is_input(message) or is_system(message)
        marks = [block if open and self.can_mark(block) else None for block in blocks]
        if self.is_input(message) and message.get("role") != "user":
            return marks[-1:] or [None]
        calls: list[Json | None] = [None] * len(message.get("tool_calls") or ())
        return (marks or [None] * bool(message.get(self.blocks_key) or not calls)) + calls

    # Messages

    def is_input(self, message: Json) -> bool:
        """Whether the model answers this message: it is the user's, or holds a tool's result."""
        return message.get("role") in ("user", "tool", "function")

    def opens_turn(self, message: Json) -> bool:
        return message.get("role") == "user"

    def awaits_results(self, reply: Json) -> bool:
        """Whether the server is in the middle of a tool, so that only tool results may follow."""
        return False

    def compacts(self, message: Json) -> bool:
        """Whether it holds the server's summary, ahead of which the model sees no message."""
        return False

    def thinking(self, message: Json) -> list[Any]:
        return [block for key in _CHAT_THINKING for block in message.get(key) or ()]

    def drop_thinking(self, message: Json) -> bool:
        """Tells whether there was any."""
        return bool([key for key in _CHAT_THINKING if message.pop(key, None)])

    def binds_thinking(self) -> bool:
        return self.model.binds_thinking and self.model.claude

    # Text

    def text_block(self, text: str) -> Json:
        return {"type": "text", "text": text}

    def message(self, role: str) -> Json:
        return {"role": role, self.blocks_key: ""}

    def content_key(self, message: Json) -> str | None:
        """The field that holds the message's text, if it can hold any."""
        return self.blocks_key

    def blocks(self, message: Json) -> list[Json]:
        key = self.content_key(message)
        content = message.get(key) if key else None
        return content if isinstance(content, list) else []

    def spell_as_blocks(self, message: Json) -> None:
        """Only a block can be marked, and a message must look the same once the marker moves on."""
        key = self.content_key(message)
        if key and isinstance(text := message.get(key), str) and text:
            message[key] = [self.text_block(text)]

    def add_text(self, message: Json, text: str, *, first: bool = False) -> None:
        key = self.content_key(message) or self.blocks_key
        content = message.get(key) or ""
        if isinstance(content, str) and not self.marked:
            # Many chat templates and self-hosted servers take nothing but a string.
            message[key] = "\n\n".join(filter(None, (text, content) if first else (content, text)))
        else:
            self._add_block(message, key, text, first)

    def _add_block(self, message: Json, key: str, text: str, first: bool) -> None:
        self.spell_as_blocks(message)
        old, new = self.blocks(message), [self.text_block(text)]
        message[key] = new + old if first else old + new


def _tools_key(request: Json) -> str:
    return "functions" if request.get("functions") and not request.get("tools") else "tools"
