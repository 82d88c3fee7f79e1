"""Where each API keeps its tools, system prompt and history, and what may stand where."""

from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, ClassVar, Literal

from msgspec.json import encode

from cachewhy.layout.models import Model
from cachewhy.layout.values import Json

Api = Literal["anthropic", "bedrock", "openai-chat", "openai-responses", "openrouter"]

_THINKING = ("thinking", "redacted_thinking")
_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
# Where gateways keep Claude's signed thinking.
_CHAT_THINKING = ("reasoning_details", "thinking_blocks")


@dataclass
class Prompt:
    """A request's cacheable parts, free to be changed. The system prompt is held as messages."""

    tools: list[Json]
    system: list[Json]
    history: list[Json]
    # Those of Responses, which stand ahead of the system messages and can only be a string.
    instructions: list[Json] = field(default_factory=list)


@dataclass
class Format:
    """Chat Completions, from which the other formats differ in a few places each."""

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

    def read(self, request: Json) -> Prompt:
        messages = request[self.history_key]
        system = list(takewhile(is_system, messages))
        tools = list(request.get(_tools_key(request)) or ())
        return Prompt(tools, system, messages[len(system) :])

    def write(self, prompt: Prompt, request: Json) -> Json:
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
        return block.get("text") != "" and block.get("type") not in _THINKING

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


class OpenRouter(Format):
    marker_key = "cache_control"
    needs_markers = True
    marks_tools = True
    look_back_blocks = 20

    def takes_markers(self) -> bool:
        return True

    def automatic_marker(self, request: Json) -> Json | None:
        return setting(request, "cache_control")

    def stop_automatic_marker(self, request: Json) -> None:
        _holder(request, "cache_control").pop("cache_control", None)

    def marker(self, ttl: str) -> Json:
        return {"type": "ephemeral", **_lifetime(ttl)}


class Anthropic(OpenRouter):
    def read(self, request: Json) -> Prompt:
        content = request.get("system")
        system = [{"role": "system", "content": content}] if content else []
        return Prompt(list(request.get("tools") or ()), system, list(request["messages"]))

    def write(self, prompt: Prompt, request: Json) -> Json:
        tools = {"tools": prompt.tools} if prompt.tools else {}
        request = {**request, **tools, "messages": prompt.history}
        return _with(request, "system", prompt.system[0]["content"] if prompt.system else None)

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
        return [b for b in blocks if b.get("type") in _THINKING or "reasoningContent" in b]

    def drop_thinking(self, message: Json) -> bool:
        if thinking := self.thinking(message):
            rest = [block for block in self.blocks(message) if block not in thinking]
            message["content"] = rest or [self.text_block("…")]  # An empty message is refused.
        return bool(thinking)

    def binds_thinking(self) -> bool:
        return self.model.binds_thinking

    def add_text(self, message: Json, text: str, *, first: bool = False) -> None:
        self._add_block(message, "content", text, first)


class Bedrock(Anthropic):
    """Converse. A block is marked like any other format's, and `write` splits the marker off."""

    marker_key = "cachePoint"
    # Nova refuses a marker among the tools.
    marks_tools = False

    def read(self, request: Json) -> Prompt:
        prompt = super().read({**request, "tools": request.get("toolConfig", {}).get("tools")})
        prompt.tools = _join_cache_points(prompt.tools)
        for message in prompt.system + prompt.history:
            message["content"] = _join_cache_points(message["content"])
        return prompt

    def write(self, prompt: Prompt, request: Json) -> Json:
        for message in prompt.system + prompt.history:
            message["content"] = _split_cache_points(message["content"])
        request = super().write(Prompt([], prompt.system, prompt.history), request)
        if prompt.tools:
            tools = _split_cache_points(prompt.tools)
            request["toolConfig"] = {**request.get("toolConfig", {}), "tools": tools}
        return request

    def takes_markers(self) -> bool:
        return self.model.claude or self.model.nova or not self.model.known

    def automatic_marker(self, request: Json) -> Json | None:
        return None

    def marker(self, ttl: str) -> Json:
        return {"type": "default", **({} if self.model.nova else _lifetime(ttl))}

    def can_mark(self, block: Json) -> bool:
        """Nova takes a marker only behind text, and a model that is not named may be Nova."""
        if "text" in block or not self.model.claude:
            return bool(block.get("text"))
        is_pdf = block.get("document", {}).get("format", "pdf") == "pdf"
        return is_pdf and "reasoningContent" not in block

    def is_result(self, block: Json) -> bool:
        return "toolResult" in block

    def text_block(self, text: str) -> Json:
        return {"text": text}


class Responses(Format):
    history_key = "input"
    system_role = "developer"

    def read(self, request: Json) -> Prompt:
        if isinstance(request["input"], str):
            request = {**request, "input": [{"role": "user", "content": request["input"]}]}
        prompt = super().read(request)
        if text := request.get("instructions"):
            prompt.instructions = [{"role": "system", "content": text}]
        return prompt

    def write(self, prompt: Prompt, request: Json) -> Json:
        text = prompt.instructions[0]["content"] if prompt.instructions else None
        return _with(super().write(prompt, request), "instructions", text)

    def text_block(self, text: str) -> Json:
        return {"type": "input_text", "text": text}

    def is_input(self, message: Json) -> bool:
        kind = message.get("type") or ""
        return message.get("role") == "user" or kind.endswith(("_output", "_approval_response"))

    def compacts(self, message: Json) -> bool:
        return message.get("type") == "compaction"

    def content_key(self, message: Json) -> str | None:
        if message.get("type") in ("function_call_output", "custom_tool_call_output"):
            return "output"
        return "content" if "role" in message else None


class Gemini(Format):
    """As it is on the wire, where each field has two spellings. It has no markers."""

    history_key = "contents"
    system_role = "user"
    blocks_key = "parts"

    def read(self, request: Json) -> Prompt:
        system = request.get(_spelling(request, "systemInstruction", "system_instruction"))
        messages = [system] if system else []
        return Prompt(_declarations(request), messages, list(request["contents"]))

    def write(self, prompt: Prompt, request: Json) -> Json:
        key = _spelling(request, "systemInstruction", "system_instruction")
        request = _with({**request, "contents": prompt.history}, key, next(iter(prompt.system), 0))
        # Compared as text, since the order of a schema's keys counts.
        if encode(prompt.tools) != encode(_declarations(request)):
            functions = [tool for tool in prompt.tools if "name" in tool]
            others = [tool for tool in prompt.tools if "name" not in tool]
            request["tools"] = [{"functionDeclarations": functions}] * bool(functions) + others
        return request

    def takes_markers(self) -> bool:
        return False

    def automatic_marker(self, request: Json) -> Json | None:
        return None

    def is_input(self, message: Json) -> bool:
        return message.get("role") != "model"

    def opens_turn(self, message: Json) -> bool:
        return self.is_input(message) and self.content_key(message) is not None

    def content_key(self, message: Json) -> str | None:
        """A turn that answers function calls must hold as many parts as there were calls."""
        parts = message["parts"]
        answers = any("functionResponse" in part or "function_response" in part for part in parts)
        return None if answers else "parts"

    def text_block(self, text: str) -> Json:
        return {"text": text}

    def add_text(self, message: Json, text: str, *, first: bool = False) -> None:
        self._add_block(message, "parts", text, first)


FORMATS: dict[str, type[Format]] = {
    "anthropic": Anthropic,
    "bedrock": Bedrock,
    "openai-chat": Format,
    "openai-responses": Responses,
    "openrouter": OpenRouter,
}


def is_system(message: Json) -> bool:
    return message.get("role") in ("system", "developer") and "content" in message


def held_history(request: Json) -> str | None:
    """The field by which the request goes on from a history that only the server has."""
    names = ("previous_response_id", "conversation", "thread")
    return next((name for name in names if setting(request, name)), None)


def setting(request: Json, name: str) -> Json | None:
    """A top-level field, which a client that does not know it is given through `extra_body`."""
    return (request.get("extra_body") or {}).get(name) or request.get(name) or None


def set_cache_option(request: Json, name: str, value: str) -> None:
    options = {**(setting(request, "prompt_cache_options") or {}), name: value}
    _holder(request, "prompt_cache_options")["prompt_cache_options"] = options


def _holder(request: Json, name: str) -> Json:
    """Where to change a top-level field. The caller's `extra_body` stays as it is."""
    if name in (request.get("extra_body") or {}):
        request.pop(name, None)
        request["extra_body"] = extra = dict(request["extra_body"])
        return extra
    return request


def _tools_key(request: Json) -> str:
    return "functions" if request.get("functions") and not request.get("tools") else "tools"


def _with(request: Json, key: str, value: object) -> Json:
    """Set a field, or take it away if all that it held has gone."""
    if value:
        request[key] = value
    elif request.get(key):
        del request[key]
    return request


def _lifetime(ttl: str) -> Json:
    # Models that have only the default lifetime refuse the field.
    return {} if ttl == "5m" else {"ttl": ttl}


def _join_cache_points(blocks: list[Json]) -> list[Json]:
    joined: list[Json] = []
    for block in blocks:
        if "cachePoint" in block and len(block) == 1 and joined:
            joined[-1] = joined[-1] | block
        else:
            joined.append(block)
    return joined


def _split_cache_points(blocks: list[Json]) -> list[Json]:
    split = []
    for block in blocks:
        point = block.pop("cachePoint", None)
        if block:
            split.append(block)
        if point:
            split.append({"cachePoint": point})
    return split


def _spelling(fields: Json, camel: str, snake: str) -> str:
    return snake if snake in fields else camel


def _declarations(request: Json) -> list[Json]:
    """Gemini's functions, out of their groups, and its other tools."""
    tools: list[Json] = []
    for group in request.get("tools") or ():
        key = _spelling(group, "functionDeclarations", "function_declarations")
        rest = {name: value for name, value in group.items() if name != key and value is not None}
        tools += [*(group.get(key) or ()), *[rest] * bool(rest)]
    return tools
