"""Writes a fix's lines in the application's language, and with the replay's parameters."""

import json
from collections.abc import Mapping
from string import Template
from typing import Literal

from msgspec import Struct

from cachewhy_collector.diagnosis.diff.diffs import printable
from cachewhy_collector.diagnosis.replay.remedy import Remedy
from cachewhy_collector.diagnosis.rules import Rule
from cachewhy_collector.diagnosis.tally import Example

Language = Literal["python", "typescript", "shell", "yaml"]
Values = Mapping[str, int | str]

# For each wire format that `Layout` can arrange: its name there, and the prompt's arguments.
LAYOUTS = {
    "anthropic-messages": ("anthropic", "system=SYSTEM, tools=tools, messages=history"),
    "bedrock-converse": (
        "bedrock",
        "modelId=MODEL, system=SYSTEM, toolConfig=tool_config, messages=history",
    ),
    "openai-chat": ("openai-chat", "tools=tools, messages=[SYSTEM, *history]"),
    "openai-responses": ("openai-responses", "instructions=SYSTEM, tools=tools, input=history"),
}
_SCRIPTS = (".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs")
_SCRIPT_FRAMEWORKS = ("vercel-ai", "claude-code", "opencode")


class Snippet(Struct, frozen=True):
    """`$name` is the source's name in quotes. Other values come from the replay or the recipe."""

    python: str
    typescript: str


class Setup(Struct):
    """What a snippet is written for."""

    example: Example
    rule: Rule
    remedy: Remedy
    values: Values

    @property
    def name(self) -> str:
        return quoted(self.example.blame.name)

    def fill(self, code: Snippet, **values: object) -> str:
        template = Template(getattr(code, language(self.example)).strip())
        return template.substitute({"name": self.name, **self.values, **values})

    def placed(self, method: str) -> str:
        """With the source handed to this method of `Layout`."""
        return self.arranged(f"layout.{method}({self.name}, text)  # And not in SYSTEM or history.")

    def arranged(self, line: str) -> str:
        """With the whole request, and so its markers, left to `Layout`."""
        options = ", markers=True" * self.rule.implicit_marker
        options += f", unmarked={self.remedy.unmarked}" if self.remedy.unmarked else ""
        if "marker_ttl" in self.values and self.rule.needs_markers:
            options += f', ttl="{self.values["marker_ttl"]}"'
        return (
            "import cachewhy\n\n"
            f'layout = cachewhy.Layout("{self.api}", saved{options})\n'
            f"{line}\n"
            f"request = layout.arrange({LAYOUTS[self.example.format][1]})\n"
            "saved = layout.to_json()  # Store it with the history. At first it is None."
        )

    @property
    def api(self) -> str:
        api = LAYOUTS[self.example.format][0]
        return "openrouter" if api == "openai-chat" and self.rule.needs_markers else api

    def marker(self, ttl: object = None) -> str:
        ttl = ttl or self.values.get("marker_ttl")
        lifetime = {"ttl": ttl} if ttl else {}
        if self.example.format == "bedrock-converse":
            return json.dumps({"cachePoint": {"type": "default", **lifetime}})
        if self.rule.implicit_marker:
            return json.dumps({"prompt_cache_breakpoint": {"mode": "explicit"}})
        return json.dumps({"cache_control": {"type": "ephemeral", **lifetime}})

    def blocks(self) -> str:
        """The steady text with a marker behind it, and then the text that varies."""
        format, marker = self.example.format, self.marker()
        if format == "bedrock-converse":
            return f'[{{"text": STEADY_TEXT}}, {marker}, {{"text": text}}]'
        kind = f'"type": "{"input_text" if format == "openai-responses" else "text"}"'
        return f'[{{{kind}, "text": STEADY_TEXT, {marker[1:]}, {{{kind}, "text": text}}]'


def language(example: Example) -> Language:
    places = example.blame.locations or ([example.site] if example.site else [])
    in_script = any(place.file.endswith(_SCRIPTS) for place in places)
    return "typescript" if in_script or example.framework in _SCRIPT_FRAMEWORKS else "python"


def has_layout(example: Example) -> bool:
    """`Layout` needs Python, and the request that a framework keeps to itself."""
    return example.format in LAYOUTS and not example.framework and language(example) == "python"


def quoted(name: str) -> str:
    """A string in both languages, which cannot end a comment either."""
    return printable(json.dumps(name, ensure_ascii=False))
