"""A stub that also speaks Bedrock's and Google's APIs. It says "Hello", with fixed counts."""

import base64
import gzip
import json
import struct
import zlib
from types import SimpleNamespace

from cachewhy.model.call import Usage
from tests.support.stub_provider import StubProvider

BEDROCK_USAGE = Usage(1200, 1000, 150, 7)
GEMINI_USAGE = Usage(1200, 1000, None, 7)

_CONVERSE = {"inputTokens": 50, "outputTokens": 7, "totalTokens": 1207}
_CONVERSE |= {"cacheReadInputTokens": 1000, "cacheWriteInputTokens": 150}
_NOVA = {"inputTokens": 50, "outputTokens": 7}
_NOVA |= {"cacheReadInputTokenCount": 1000, "cacheWriteInputTokenCount": 150}
_CLAUDE = {"input_tokens": 50, "output_tokens": 7}
_CLAUDE |= {"cache_read_input_tokens": 1000, "cache_creation_input_tokens": 150}
_METRICS = {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 50, "outputTokenCount": 7}}


def frame(name, payload, kind="event"):
    """One message of AWS's binary event stream."""
    fields = {f":{kind}-type": name, ":message-type": kind, ":content-type": "application/json"}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    body = json.dumps(payload).encode()
    message = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message += struct.pack(">I", zlib.crc32(message)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


def sse(*events):
    return [f"data: {e if isinstance(e, str) else json.dumps(e)}\r\n\r\n".encode() for e in events]


def _invoked(events):
    wrapped = (base64.b64encode(json.dumps(event).encode()).decode() for event in events)
    return [frame("chunk", {"bytes": text}) for text in wrapped]


def _converse_parts(usage):
    message = {"role": "assistant", "content": [{"text": "Hello"}]}
    totals = {"usage": usage, "metrics": {"latencyMs": 1}}
    events = {
        "messageStart": {"role": "assistant"},
        "contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": "Hello"}},
        "messageStop": {"stopReason": "end_turn"},
        "metadata": totals,
    }
    return {"output": {"message": message}, "stopReason": "end_turn", **totals}, events


def converse():
    whole, events = _converse_parts(_CONVERSE)
    return whole, [frame(*event) for event in events.items()]


def nova():
    whole, events = _converse_parts(_NOVA)
    *opening, last = [{name: event} for name, event in events.items()]
    return whole, _invoked([*opening, last | _METRICS])


def claude():
    text = {"type": "text", "text": "Hello"}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude"}
    opening = {**message, "content": [], "usage": _CLAUDE | {"output_tokens": 1}}
    events = [
        {"type": "message_start", "message": opening},
        {"type": "content_block_start", "index": 0, "content_block": {**text, "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {**text, "type": "text_delta"}},
        {"type": "message_delta", "delta": {}, "usage": {"output_tokens": 7}},
        {"type": "message_stop", **_METRICS},
    ]
    return {**message, "content": [text], "usage": _CLAUDE}, _invoked(events)


def gemini():
    def answer(text, **usage):
        candidate = {"content": {"role": "model", "parts": [{"text": text}]}}
        usage |= {"promptTokenCount": 1200}
        return {"candidates": [candidate], "usageMetadata": usage, "responseId": "r1"}

    usage = {"cachedContentTokenCount": 1000, "candidatesTokenCount": 2, "thoughtsTokenCount": 5}
    return answer("Hello", **usage), sse(answer("Hel"), answer("lo", **usage))


class Clouds(StubProvider):
    """`ending` replaces the last event of a Bedrock or Gemini stream."""

    ending = None

    def serve(self, request):
        path = request.path.lower()
        if self.statuses or not ("/model/" in path or "generatecontent" in path):
            return super().serve(request)
        self.requests.append(SimpleNamespace(path=request.path, body=request.body))
        apis = {"generatecontent": gemini, "/converse": converse, ".nova-": nova, "": claude}
        whole, events = next(api for word, api in apis.items() if word in path)()
        if "stream" in path:
            return self._send(request, [*events[:-1], self.ending or events[-1]])
        body, headers = json.dumps(whole).encode(), {"content-type": "application/json"}
        if self.gzip:
            body, headers["content-encoding"] = gzip.compress(body), "gzip"
        return request.reply(200, body, headers)

    def _send(self, request, events):
        binary = events[0].startswith(b"\0")
        kind = "application/vnd.amazon.eventstream" if binary else "text/event-stream"
        request.begin(200, {"content-type": kind, "transfer-encoding": "chunked"})
        for count, event in enumerate(events, 1):
            request.chunk(event)
            if count == self.hold_after:
                self.released.wait()
            if count == self.cut_after:
                request.close_connection = True
                return
        request.chunk(b"")
