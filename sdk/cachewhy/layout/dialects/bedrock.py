"""Amazon Bedrock's Converse."""

from cachewhy.layout.dialects.anthropic import Anthropic
from cachewhy.layout.dialects.chat import PromptParts
from cachewhy.layout.dialects.fields import lifetime
from cachewhy.layout.values import Json


class Bedrock(Anthropic):
    """A block is marked like any other dialect's, and `write` splits the marker off."""

    marker_key = "cachePoint"
    # Nova refuses a marker among the tools.
    marks_tools = False

    def read(self, request: Json) -> PromptParts:
        prompt = super().read({**request, "tools": request.get("toolConfig", {}).get("tools")})
        prompt.tools = _join_cache_points(prompt.tools)
        for message in prompt.system + prompt.history:
            message["content"] = _join_cache_points(message["content"])
        return prompt

    def write(self, prompt: PromptParts, request: Json) -> Json:
        for message in prompt.system + prompt.history:
            message["content"] = _split_cache_points(message["content"])
        request = super().write(PromptParts([], prompt.system, prompt.history), request)
        if prompt.tools:
            tools = _split_cache_points(prompt.tools)
            request["toolConfig"] = {**request.get("toolConfig", {}), "tools": tools}
        return request

    def takes_markers(self) -> bool:
        return self.model.claude or self.model.nova or not self.model.known

    def automatic_marker(self, request: Json) -> Json | None:
        return None

    def marker(self, ttl: str) -> Json:
        return {"type": "default", **({} if self.model.nova else lifetime(ttl))}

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
