"""A model on loopback with scripted answers, a simulated cache, and a bill."""

import json
import time
from random import Random
from types import SimpleNamespace

from cachewhy_cli.demo.simulator import MarkerCache, PrefixCache, SimulatedProvider
from testbed.loopback import LoopbackServer

# Dollars for a million tokens: plain, read and written.
_CLAUDE, _GPT = (3, 0.3, 3.75), (2, 0.5, 2)
_WORDS = "it left the depot today and should reach your door soon"
# Some frameworks run each turn on a new event loop, where a kept connection fails and is retried.
_CLOSE = {"connection": "close"}


class ScriptedModel(LoopbackServer):
    """Calls the tool `look_up` for the first `steps` answers of a conversation, and then talks."""

    def __init__(self, steps=0):
        super().__init__()
        self.steps = steps
        self._claude = SimulatedProvider(MarkerCache(), latency_seconds=0)
        self._gpt = SimulatedProvider(PrefixCache(), latency_seconds=0)

    def serve(self, request):
        body, random = json.loads(request.body), Random(len(self.requests))
        text, path = " ".join(random.choices(_WORDS.split(), k=150)), request.path.partition("?")[0]
        if path.endswith("/count_tokens"):  # Unanswered, it is retried with pauses.
            request.reply(
                200, json.dumps({"input_tokens": len(request.body) // 4}).encode(), _CLOSE
            )
            return
        is_claude = path.endswith("/messages")
        provider = self._claude if is_claude else self._gpt
        response = provider.respond(self.url + path, body, time.time(), text)
        plain, read, written = counts = _counts(response["usage"])
        prices = _CLAUDE if is_claude else _GPT
        dollars = sum(count * price for count, price in zip(counts, prices, strict=True)) / 1e6
        self.requests.append(
            SimpleNamespace(
                body=body, prompt=plain + read + written, read=read, written=written, spend=dollars
            )
        )
        if is_claude and (call := self._tool_call(body, random, text)):
            response |= {"content": [call], "stop_reason": "tool_use"}
        if body.get("stream"):
            request.reply(200, _stream(response), _CLOSE | {"content-type": "text/event-stream"})
        else:
            request.reply(
                200, json.dumps(response).encode(), _CLOSE | {"content-type": "application/json"}
            )

    def _tool_call(self, body, random, text):
        tools = {tool["name"] for tool in body.get("tools", ())}
        call = {"type": "tool_use", "id": f"toolu_{random.getrandbits(64):016x}"}
        if sum(message["role"] == "assistant" for message in body["messages"]) < self.steps:
            return call | {"name": "look_up", "input": {"order": str(random.getrandbits(32))}}
        if "final_answer" in tools:
            return call | {"name": "final_answer", "input": {"answer": text}}
        return None


def _counts(usage):
    if "cache_read_input_tokens" in usage:
        cached = usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"]
        return usage["input_tokens"], *cached
    name = "prompt_tokens" if "prompt_tokens" in usage else "input_tokens"
    read = usage[f"{name}_details"]["cached_tokens"]
    return usage[name] - read, read, 0


def _stream(message):
    """Only of Messages, and only of text."""
    [block] = message["content"]
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    events = {
        "message_start": {"message": message | {"content": [], "stop_reason": None}},
        "content_block_start": {"index": 0, "content_block": block | {"text": ""}},
        "content_block_delta": {"index": 0, "delta": block | {"type": "text_delta"}},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": ending, "usage": message["usage"]},
        "message_stop": {},
    }
    lines = (f"event: {n}\ndata: {json.dumps({'type': n, **e})}\n\n" for n, e in events.items())
    return "".join(lines).encode()
