"""OpenAI's Responses."""

from cachewhy.layout.dialects.chat import Dialect, PromptParts
from cachewhy.layout.dialects.fields import with_field
from cachewhy.layout.values import Json


class Responses(Dialect):
    history_key = "input"
    system_role = "developer"

    def read(self, request: Json) -> PromptParts:
        if isinstance(request["input"], str):
            request = {**request, "input": [{"role": "user", "content": request["input"]}]}
        prompt = super().read(request)
        if text := request.get("instructions"):
            prompt.instructions = [{"role": "system", "content": text}]
        return prompt

    def write(self, prompt: PromptParts, request: Json) -> Json:
        text = prompt.instructions[0]["content"] if prompt.instructions else None
        return with_field(super().write(prompt, request), "instructions", text)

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
