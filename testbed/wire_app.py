"""An application that knows nothing of cachewhy, and writes its requests in one of five formats."""

import json
from itertools import count

from cachewhy.layout import validity
from cachewhy.layout.dialects import dialect_of

# The path of each, and its usual model.
APIS = {
    "anthropic": ("/v1/messages", "claude-sonnet-4-6"),
    "chat": ("/v1/chat/completions", "gpt-4.1"),
    "responses": ("/v1/responses", "gpt-5.1"),
    "converse": ("/model/{}/converse", "us.anthropic.claude-sonnet-4-6"),
    "gemini": ("/v1/models/{}:generateContent", "gemini-3-flash"),
}
RULES = "## Rules\nAnswer in one sentence.\nNever promise a refund."
MARKERS = ("cache_control", "cachePoint", "prompt_cache_breakpoint")
_ids = count()


class WireApp:
    def __init__(self, api, model=None):
        path, usual = APIS[api]
        self.api, self.model = api, model or usual
        self.path = path.format(self.model)
        self.url = f"http://127.0.0.1:1{self.path}"
        self.sections, self.tools, self.history, self.extra = {}, ["read", "edit"], [], {}

    @property
    def system(self):
        return "\n\n".join([RULES, *(f"## {n}\n{text}" for n, text in self.sections.items())])

    def say(self, role, text, thought=None):
        self.history.append(self._message(role, [*self._thinking(thought), self._text(text)]))
        if self.api in ("chat", "responses") or (self.api == "anthropic" and not thought):
            self.history[-1]["content"] = text

    def use_tool(self, result="Nothing found.", thought=None):
        id, thinking = f"call_{next(_ids)}", self._thinking(thought)
        function = {"name": "read", "arguments": "{}"}
        if self.api == "responses":
            self.history.append({"type": "function_call", "call_id": id, **function})
            self.history.append({"type": "function_call_output", "call_id": id, "output": result})
            return
        if self.api == "chat":
            calls = [{"id": id, "type": "function", "function": function}]
            self.history.append({"role": "assistant", "content": None, "tool_calls": calls})
            self.history.append({"role": "tool", "tool_call_id": id, "content": result})
            return
        call, answer = {
            "anthropic": (
                {"type": "tool_use", "id": id, "name": "read", "input": {}},
                {"type": "tool_result", "tool_use_id": id, "content": result},
            ),
            "converse": (
                {"toolUse": {"toolUseId": id, "name": "read", "input": {}}},
                {"toolResult": {"toolUseId": id, "content": [{"text": result}]}},
            ),
            "gemini": (
                {"functionCall": {"name": "read", "args": {}}, "thoughtSignature": id},
                {"functionResponse": {"name": "read", "response": {"output": result}}},
            ),
        }[self.api]
        self.history.append(self._message("assistant", [*thinking, call]))
        self.history.append(self._message("user", [answer]))

    def request(self):
        specs = [{"name": name, "description": f"Does {name}."} for name in self.tools]
        system, history, schema = self.system, self.history, {"type": "object"}
        match self.api:
            case "anthropic":
                tools = [spec | {"input_schema": schema} for spec in specs]
                request = {"system": system, "tools": tools, "messages": history}
            case "chat":
                tools = [{"type": "function", "function": spec} for spec in specs]
                messages = [{"role": "system", "content": system}, *history]
                request = {"tools": tools, "messages": messages}
            case "responses":
                tools = [{"type": "function", **spec} for spec in specs]
                request = {"instructions": system, "tools": tools, "input": history}
            case "converse":
                config = {
                    "tools": [{"toolSpec": s | {"inputSchema": {"json": schema}}} for s in specs]
                }
                request = {"system": [{"text": system}], "toolConfig": config, "messages": history}
            case _:
                request = {"systemInstruction": {"parts": [{"text": system}]}, "contents": history}
                request["tools"] = [{"functionDeclarations": specs}]
        named = {} if self.api in ("converse", "gemini") else {"model": self.model}
        return json.loads(json.dumps(named | request | self.extra))

    def through(self, fixer, request=None, **options):
        """The request as it goes out, which must be valid."""
        body = json.dumps(request or self.request()).encode()
        self.attempt = fixer.attempt(self.url, body, **options)
        self.sent = self.attempt.body or body
        fixed = json.loads(self.sent)
        self.format = dialect_of(self.url, fixed, self.sent)
        assert list(validity.problems(self.format, fixed)) == []
        return fixed

    def _message(self, role, blocks):
        if self.api == "gemini":
            return {"role": "model" if role == "assistant" else role, "parts": blocks}
        return {"role": role, "content": blocks}

    def _text(self, text):
        return {"type": "text", "text": text} if self.api == "anthropic" else {"text": text}

    def _thinking(self, signature):
        if signature and self.api == "anthropic":
            return [{"type": "thinking", "thinking": "", "signature": signature}]
        if signature and self.api == "converse":
            return [{"reasoningContent": {"reasoningText": {"text": "", "signature": signature}}}]
        return []


def strings(value):
    """Every string in it, in order, but for markers and the names of block types."""
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key not in (*MARKERS, "type")]
    if isinstance(value, list):
        return [text for item in value for text in strings(item)]
    return [value] if isinstance(value, str) else []


def parts(request):
    """Its tools, its system prompt and its history, each as one text."""
    messages = request.get("messages") or request.get("input") or request["contents"]
    opening = [m for m in messages[:2] if m.get("role") in ("system", "developer")]
    system = [request.get(key) for key in ("system", "instructions", "systemInstruction")]
    tools = request.get("toolConfig", request).get("tools")
    return ["\n\n".join(strings(p)) for p in (tools, system + opening, messages[len(opening) :])]


def read(request):
    return "\n\n".join(parts(request))
