"""Gemini's generateContent."""

from msgspec.json import encode

from cachewhy.layout.dialects.chat import Dialect, PromptParts
from cachewhy.layout.dialects.fields import with_field
from cachewhy.layout.values import Json


class Gemini(Dialect):
    """As it is on the wire, where each field has two spellings. It has no markers."""

    history_key = "contents"
    system_role = "user"
    blocks_key = "parts"

    def read(self, request: Json) -> PromptParts:
        system = request.get(_spelling(request, "systemInstruction", "system_instruction"))
        messages = [system] if system else []
        return PromptParts(_declarations(request), messages, list(request["contents"]))

    def write(self, prompt: PromptParts, request: Json) -> Json:
        key = _spelling(request, "systemInstruction", "system_instruction")
        request = with_field(
            {**request, "contents": prompt.history}, key, next(iter(prompt.system), 0)
        )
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
