"""One prompt, spelled in each wire format."""

import json
from dataclasses import dataclass, field
from itertools import groupby


@dataclass(frozen=True)
class Part:
    """A block of kind system, user, file, assistant, thinking, call (in JSON) or result."""

    kind: str
    text: str
    call_id: str = ""
    tool: str = ""
    marked: bool = False

    @property
    def role(self):
        roles = {"system": "system", "user": "user", "file": "user", "result": "user"}
        return roles.get(self.kind, "assistant")


@dataclass
class Draft:
    """A request before it has a format. A `terse` one spells a lone text block as a string."""

    model: str
    tools: list[dict]
    system: list[Part]
    history: list[Part]
    ttl: str | None = None
    terse: bool = True
    settings: dict = field(default_factory=dict)

    def marker(self, kind):
        return {"type": kind, "ttl": self.ttl} if self.ttl else {"type": kind}

    def content(self, blocks):
        plain = len(blocks) == 1 and blocks[0].keys() == {"type", "text"}
        return blocks[0]["text"] if plain and self.terse else blocks

    def body(self, **fields):
        return {key: value for key, value in fields.items() if value} | self.settings


def turns(history):
    return groupby(history, lambda part: part.role)


def anthropic_block(draft, part):
    match part.kind:
        case "thinking":
            block = {"type": "thinking", "thinking": part.text, "signature": part.call_id}
        case "call":
            arguments = json.loads(part.text)
            block = {"type": "tool_use", "id": part.call_id, "name": part.tool, "input": arguments}
        case "result":
            block = {"type": "tool_result", "tool_use_id": part.call_id, "content": part.text}
        case "file":
            block = {"type": "document", "source": {"type": "base64", "data": part.text}}
        case _:
            block = {"type": "text", "text": part.text}
    return block | {"cache_control": draft.marker("ephemeral")} if part.marked else block


def messages(draft):
    def content(parts):
        return draft.content([anthropic_block(draft, part) for part in parts])

    return draft.body(
        model=draft.model,
        max_tokens=16_000,
        system=content(draft.system),
        messages=[{"role": r, "content": content(parts)} for r, parts in turns(draft.history)],
        tools=[renamed(tool, "input_schema") for tool in draft.tools],
    )


def messages_automatic(draft):
    """The newest block is marked by the top-level `cache_control`."""
    body = messages(draft)
    content = body["messages"][-1]["content"]
    if draft.history[-1].marked:
        body["cache_control"] = content[-1].pop("cache_control")
    return body


def converse_blocks(draft, parts):
    for part in parts:
        match part.kind:
            case "thinking":
                reasoning = {"text": part.text, "signature": part.call_id}
                yield {"reasoningContent": {"reasoningText": reasoning}}
            case "call":
                use = {"toolUseId": part.call_id, "name": part.tool, "input": json.loads(part.text)}
                yield {"toolUse": use}
            case "result":
                yield {"toolResult": {"toolUseId": part.call_id, "content": [{"text": part.text}]}}
            case _:
                yield {"text": part.text}
        if part.marked:
            yield {"cachePoint": draft.marker("default")}


def converse(draft):
    tools = [
        {"toolSpec": renamed(tool | {"schema": {"json": tool["schema"]}}, "inputSchema")}
        for tool in draft.tools
    ]
    return draft.body(
        system=list(converse_blocks(draft, draft.system)),
        messages=[
            {"role": role, "content": list(converse_blocks(draft, parts))}
            for role, parts in turns(draft.history)
        ],
        toolConfig=tools and {"tools": tools},
    )


def chat_message(draft, role, parts):
    message, texts = {"role": role}, []
    for part in parts:
        if part.kind == "thinking":
            message["reasoning_content"] = part.text
        elif part.kind == "call":
            function = {"name": part.tool, "arguments": part.text}
            call = {"id": part.call_id, "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(call)
        elif part.kind == "file":
            texts.append({"type": "file", "file": {"file_data": part.text}})
        else:
            texts.append(anthropic_block(draft, Part("text", part.text, marked=part.marked)))
            if part.kind == "result":
                message |= {"role": "tool", "tool_call_id": part.call_id}
    return message | {"content": draft.content(texts) or None}


def chat(draft):
    # Each tool result is a message of its own.
    groups = groupby(
        draft.system + draft.history,
        lambda part: (part.role, part.kind == "result" and part.call_id),
    )
    return draft.body(
        model=draft.model,
        messages=[chat_message(draft, role, parts) for (role, _), parts in groups],
        tools=[{"type": "function", "function": renamed(t, "parameters")} for t in draft.tools],
    )


def responses_item(draft, part):
    match part.kind:
        case "thinking":
            summary = [{"type": "summary_text", "text": part.text}]
            return {"type": "reasoning", "id": f"rs_{part.call_id}", "summary": summary}
        case "call":
            call = {"call_id": part.call_id, "name": part.tool, "arguments": part.text}
            return {"type": "function_call", **call}
        case "result":
            return {"type": "function_call_output", "call_id": part.call_id, "output": part.text}
    block = {"type": "output_text" if part.kind == "assistant" else "input_text", "text": part.text}
    # The provider marks the newest input by itself.
    if part.marked and part is not draft.history[-1]:
        block["prompt_cache_breakpoint"] = {"mode": "explicit"}
    role = "developer" if part.kind == "system" else part.role
    return {"role": role, "content": draft.content([block])}


def responses(draft):
    # `instructions` is one string, and cannot hold a marker.
    inline = any(part.marked for part in draft.system)
    parts = draft.system + draft.history if inline else draft.history
    return draft.body(
        model=draft.model,
        instructions=None if inline else "\n\n".join(part.text for part in draft.system),
        input=[responses_item(draft, part) for part in parts],
        tools=[{"type": "function", **renamed(tool, "parameters")} for tool in draft.tools],
    )


def renamed(tool, schema_key):
    return {schema_key if key == "schema" else key: value for key, value in tool.items()}
