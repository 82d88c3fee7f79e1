"""How each API spells a conversation and its answer."""

import json
import os
from typing import Any, NamedTuple

Json = dict[str, Any]
WORDS = [f" word{n}" for n in range(200)]
ANSWER = "".join(WORDS[:40])
_MARKER = {"cache_control": {"type": "ephemeral"}}


class Usage(NamedTuple):
    prompt_tokens: int
    read_tokens: int


class Chat:
    NAME, PATH, MODEL = "OpenAI Chat Completions", "/v1/chat/completions", "gpt-4.1"

    @staticmethod
    def read_after_drift(tool_tokens: int, head_tokens: int) -> int:
        """What is still read when the last line of the system prompt changes."""
        return head_tokens

    @staticmethod
    def tool(name: str, description: str, schema: Json) -> Json:
        function = {"name": name, "description": description, "parameters": schema}
        return {"type": "function", "function": function}

    @staticmethod
    def user(text: str) -> Json:
        return {"role": "user", "content": text}

    @staticmethod
    def assistant(text: str) -> Json:
        return {"role": "assistant", "content": text}

    @staticmethod
    def tool_turn(id: str, name: str, arguments: Json, result: str) -> list[Json]:
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"id": id, "type": "function", "function": function}
        answer = {"role": "tool", "tool_call_id": id, "content": result}
        return [{"role": "assistant", "tool_calls": [call]}, answer]

    @classmethod
    def request(cls, system: str, tools: list[Json], history: list[Json]) -> Json:
        messages = [{"role": "system", "content": system}, *history]
        return {"model": cls.MODEL, "messages": messages} | ({"tools": tools} if tools else {})

    @classmethod
    def response(cls, usage: Usage) -> Json:
        choice = {"index": 0, "message": cls.assistant(ANSWER), "finish_reason": "stop"}
        counts = {
            "prompt_tokens": usage.prompt_tokens,
            "completion_tokens": 40,
            "total_tokens": usage.prompt_tokens + 40,
            "prompt_tokens_details": {"cached_tokens": usage.read_tokens // 128 * 128},
        }
        head = {"id": _id("chatcmpl-"), "object": "chat.completion", "created": 1}
        return head | {"model": cls.MODEL, "choices": [choice], "usage": counts}

    @classmethod
    def stream(cls, usage: Usage) -> list[bytes]:
        whole = cls.response(usage) | {"object": "chat.completion.chunk"}
        deltas = [{"role": "assistant", "content": ""}, *({"content": word} for word in WORDS)]
        choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
        choices.append({"index": 0, "delta": {}, "finish_reason": "stop"})
        chunks = [whole | {"choices": [choice], "usage": None} for choice in choices]
        return [*map(_event, [*chunks, whole | {"choices": []}]), b"data: [DONE]\n\n"]


class Messages(Chat):
    NAME, PATH, MODEL = "Anthropic Messages", "/v1/messages", "claude-sonnet-4-6"

    @staticmethod
    def read_after_drift(tool_tokens: int, head_tokens: int) -> int:
        return tool_tokens

    @staticmethod
    def tool(name: str, description: str, schema: Json) -> Json:
        return {"name": name, "description": description, "input_schema": schema}

    @staticmethod
    def user(text: str) -> Json:
        return {"role": "user", "content": [{"type": "text", "text": text}]}

    @staticmethod
    def assistant(text: str) -> Json:
        return {"role": "assistant", "content": [{"type": "text", "text": text}]}

    @staticmethod
    def tool_turn(id: str, name: str, arguments: Json, result: str) -> list[Json]:
        call = {"type": "tool_use", "id": id, "name": name, "input": arguments}
        answer = {"type": "tool_result", "tool_use_id": id, "content": result}
        return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [answer]}]

    @classmethod
    def request(cls, system: str, tools: list[Json], history: list[Json]) -> Json:
        """Marks the tools, the system prompt and the newest message, as agents do."""
        *earlier, newest = history
        return {
            "model": cls.MODEL,
            "max_tokens": 1024,
            "system": _marked([{"type": "text", "text": system}]),
            "messages": [*earlier, newest | {"content": _marked(newest["content"])}],
        } | ({"tools": _marked(tools)} if tools else {})

    @classmethod
    def response(cls, usage: Usage) -> Json:
        written = usage.prompt_tokens - usage.read_tokens if usage.prompt_tokens >= 1024 else 0
        counts = {
            "input_tokens": usage.prompt_tokens - usage.read_tokens - written,
            "cache_read_input_tokens": usage.read_tokens,
            "cache_creation_input_tokens": written,
            "output_tokens": 40,
        }
        head = {"id": _id("msg_"), "type": "message", "model": cls.MODEL}
        return head | cls.assistant(ANSWER) | {"stop_reason": "end_turn", "usage": counts}

    @classmethod
    def stream(cls, usage: Usage) -> list[bytes]:
        message = cls.response(usage) | {"content": [], "stop_reason": None}
        deltas = [{"type": "text_delta", "text": word} for word in WORDS]
        block, end = {"type": "text", "text": ""}, {"stop_reason": "end_turn"}
        events = [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": end, "usage": {"output_tokens": len(WORDS)}},
            {"type": "message_stop"},
        ]
        return [f"event: {event['type']}\n".encode() + _event(event) for event in events]


class Responses(Chat):
    NAME, PATH = "OpenAI Responses", "/v1/responses"

    @staticmethod
    def tool(name: str, description: str, schema: Json) -> Json:
        return {"type": "function", **Chat.tool(name, description, schema)["function"]}

    @staticmethod
    def tool_turn(id: str, name: str, arguments: Json, result: str) -> list[Json]:
        call = {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}
        answer = {"type": "function_call_output", "output": result}
        return [call | {"call_id": id}, answer | {"call_id": id}]

    @classmethod
    def request(cls, system: str, tools: list[Json], history: list[Json]) -> Json:
        return {"model": cls.MODEL, "instructions": system, "tools": tools, "input": [*history]}

    @classmethod
    def response(cls, usage: Usage) -> Json:
        details = {"input_tokens_details": {"cached_tokens": usage.read_tokens}}
        counts = {"input_tokens": usage.prompt_tokens, "output_tokens": 40} | details
        return {"id": _id("resp_"), "output": [cls.assistant(ANSWER)], "usage": counts}


class Gemini(Chat):
    NAME, PATH = "Gemini", "/v1beta/models/gemini-2.5-pro:generateContent"

    @staticmethod
    def tool(name: str, description: str, schema: Json) -> Json:
        return Chat.tool(name, description, schema)["function"]

    @staticmethod
    def user(text: str) -> Json:
        return {"role": "user", "parts": [{"text": text}]}

    @staticmethod
    def assistant(text: str) -> Json:
        return {"role": "model", "parts": [{"text": text}]}

    @staticmethod
    def tool_turn(id: str, name: str, arguments: Json, result: str) -> list[Json]:
        call = {"functionCall": {"id": id, "name": name, "args": arguments}}
        answer = {"functionResponse": {"id": id, "name": name, "response": {"output": result}}}
        return [{"role": "model", "parts": [call]}, {"role": "user", "parts": [answer]}]

    @classmethod
    def request(cls, system: str, tools: list[Json], history: list[Json]) -> Json:
        head = {"systemInstruction": cls.user(system), "tools": [{"functionDeclarations": tools}]}
        return head | {"contents": [*history]}

    @classmethod
    def response(cls, usage: Usage) -> Json:
        prompt, read = usage
        counts = {"promptTokenCount": prompt, "cachedContentTokenCount": read}
        return {"candidates": [{"content": cls.assistant(ANSWER)}], "usageMetadata": counts}


class Converse(Messages):
    NAME, PATH = "Bedrock Converse", "/model/anthropic.claude-sonnet-4-6/converse"

    @staticmethod
    def tool(name: str, description: str, schema: Json) -> Json:
        spec = {"name": name, "description": description, "inputSchema": {"json": schema}}
        return {"toolSpec": spec}

    @staticmethod
    def user(text: str) -> Json:
        return {"role": "user", "content": [{"text": text}]}

    @staticmethod
    def assistant(text: str) -> Json:
        return {"role": "assistant", "content": [{"text": text}]}

    @staticmethod
    def tool_turn(id: str, name: str, arguments: Json, result: str) -> list[Json]:
        call = {"toolUse": {"toolUseId": id, "name": name, "input": arguments}}
        answer = {"toolResult": {"toolUseId": id, "content": [{"text": result}]}}
        return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [answer]}]

    @classmethod
    def request(cls, system: str, tools: list[Json], history: list[Json]) -> Json:
        (*earlier, newest), point = history, {"cachePoint": {"type": "default"}}
        return {
            "toolConfig": {"tools": [*tools, point]},
            "system": [{"text": system}, point],
            "messages": [*earlier, newest | {"content": [*newest["content"], point]}],
        }

    @classmethod
    def response(cls, usage: Usage) -> Json:
        prompt, read = usage
        cached = {"cacheReadInputTokens": read, "cacheWriteInputTokens": prompt - read}
        counts = {"inputTokens": 0, "outputTokens": 40} | cached
        return {"output": {"message": cls.assistant(ANSWER)}, "usage": counts}


# Only the first two can also stream.
ALL = (Chat, Messages, Responses, Gemini, Converse)
Wire = type[Chat]


def _marked(blocks: list[Json]) -> list[Json]:
    return [*blocks[:-1], blocks[-1] | _MARKER]


def _event(data: Json) -> bytes:
    return f"data: {json.dumps(data, separators=(',', ':'))}\n\n".encode()


def _id(prefix: str) -> str:
    return prefix + os.urandom(12).hex()
