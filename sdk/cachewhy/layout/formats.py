"""Where each API keeps its tools, system prompt and history, and how it spells text."""

from dataclasses import dataclass
from itertools import takewhile
from typing import ClassVar, Literal

from cachewhy.layout.values import Json, plain

Api = Literal["anthropic", "bedrock", "openai-chat", "openai-responses", "openrouter"]


@dataclass
class Prompt:
    """A private copy of a request's cacheable parts. The system prompt is held as messages."""

    tools: list[Json]
    system: list[Json]
    history: list[Json]


@dataclass
class Format:
    """Chat Completions, from which the other formats differ in a few places each."""

    marked: bool

    marker_key: ClassVar[str] = "prompt_cache_breakpoint"
    # OpenAI's models before GPT-5.6 answer a marker with 400, and cache without one.
    needs_markers: ClassVar[bool] = False
    marks_tools: ClassVar[bool] = False
    history_key: ClassVar[str] = "messages"
    system_role: ClassVar[str] = "system"

    def read(self, request: Json) -> Prompt:
        messages = plain(list(request[self.history_key]))
        system = list(takewhile(is_system, messages))
        return Prompt(plain(list(request.get("tools") or ())), system, messages[len(system) :])

    def write(self, prompt: Prompt, request: Json) -> Json:
        tools = {"tools": prompt.tools} if prompt.tools else {}
        return {**request, **tools, self.history_key: prompt.system + prompt.history}

    def automatic_marker(self, request: Json) -> Json | None:
        """The marker that the provider itself puts on the tail, which takes one of the slots."""
        options = setting(request, "prompt_cache_options") or {}
        return None if options.get("mode") == "explicit" else {}

    def marker(self, ttl: str) -> Json:
        return {"mode": "explicit"}

    def text_block(self, text: str) -> Json:
        return {"type": "text", "text": text}

    def is_input(self, message: Json) -> bool:
        """Whether the model answers this message: it is the user's, or holds a tool's result."""
        return message.get("role") in ("user", "tool", "function")

    def opens_turn(self, message: Json) -> bool:
        return message.get("role") == "user"

    def content_key(self, message: Json) -> str | None:
        """The field that holds the message's text, if it can hold any."""
        return "content"

    def blocks(self, message: Json) -> list[Json]:
        key = self.content_key(message)
        content = message.get(key) if key else None
        return content if isinstance(content, list) else []

    def spell_as_blocks(self, message: Json) -> None:
        """Only a block can be marked, and a message must look the same once the marker moves on."""
        key = self.content_key(message)
        if key and message.get(key) and isinstance(message[key], str):
            message[key] = [self.text_block(message[key])]

    def add_text(self, message: Json, text: str, *, first: bool = False) -> None:
        key = self.content_key(message) or "content"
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


class OpenRouter(Format):
    marker_key = "cache_control"
    needs_markers = True
    marks_tools = True

    def automatic_marker(self, request: Json) -> Json | None:
        return setting(request, "cache_control")

    def marker(self, ttl: str) -> Json:
        return {"type": "ephemeral", **_lifetime(ttl)}


class Anthropic(OpenRouter):
    def read(self, request: Json) -> Prompt:
        content = plain(request.get("system"))
        system = [{"role": "system", "content": content}] if content else []
        tools = plain(list(request.get("tools") or ()))
        return Prompt(tools, system, plain(list(request["messages"])))

    def write(self, prompt: Prompt, request: Json) -> Json:
        tools = {"tools": prompt.tools} if prompt.tools else {}
        system = {"system": prompt.system[0]["content"]} if prompt.system else {}
        return {**request, **tools, **system, "messages": prompt.history}

    def opens_turn(self, message: Json) -> bool:
        return message.get("role") == "user" and not any(
            block.get("type") == "tool_result" or "toolResult" in block
            for block in self.blocks(message)
        )

    def add_text(self, message: Json, text: str, *, first: bool = False) -> None:
        self._add_block(message, "content", text, first)


class Bedrock(Anthropic):
    """Converse. A block is marked like any other format's, and `write` splits the marker off."""

    marker_key = "cachePoint"
    # Nova refuses a marker among the tools.
    marks_tools = False

    def read(self, request: Json) -> Prompt:
        return super().read({**request, "tools": request.get("toolConfig", {}).get("tools")})

    def write(self, prompt: Prompt, request: Json) -> Json:
        for message in prompt.system + prompt.history:
            message["content"] = _split_cache_points(message["content"])
        request = super().write(Prompt([], prompt.system, prompt.history), request)
        if prompt.tools:
            tools = _split_cache_points(prompt.tools)
            request["toolConfig"] = {**request.get("toolConfig", {}), "tools": tools}
        return request

    def automatic_marker(self, request: Json) -> Json | None:
        return None

    def marker(self, ttl: str) -> Json:
        return {"type": "default", **_lifetime(ttl)}

    def text_block(self, text: str) -> Json:
        return {"text": text}


class Responses(Format):
    history_key = "input"
    system_role = "developer"

    def read(self, request: Json) -> Prompt:
        if isinstance(request["input"], str):
            request = {**request, "input": [{"role": "user", "content": request["input"]}]}
        return super().read(request)

    def text_block(self, text: str) -> Json:
        return {"type": "input_text", "text": text}

    def is_input(self, message: Json) -> bool:
        kind = message.get("type") or ""
        return message.get("role") == "user" or kind.endswith(("_output", "_approval_response"))

    def content_key(self, message: Json) -> str | None:
        if message.get("type") in ("function_call_output", "custom_tool_call_output"):
            return "output"
        return "content" if "role" in message else None


FORMATS: dict[str, type[Format]] = {
    "anthropic": Anthropic,
    "bedrock": Bedrock,
    "openai-chat": Format,
    "openai-responses": Responses,
    "openrouter": OpenRouter,
}


def is_system(message: Json) -> bool:
    return message.get("role") in ("system", "developer") and "content" in message


def setting(request: Json, name: str) -> Json | None:
    """A top-level field, which a client that does not know it is given through `extra_body`."""
    return (request.get("extra_body") or {}).get(name) or request.get(name) or None


def _lifetime(ttl: str) -> Json:
    # Models that have only the default lifetime refuse the field.
    return {} if ttl == "5m" else {"ttl": ttl}


def _split_cache_points(blocks: list[Json]) -> list[Json]:
    split = []
    for block in blocks:
        point = block.pop("cachePoint", None)
        if block:
            split.append(block)
        if point:
            split.append({"cachePoint": point})
    return split
