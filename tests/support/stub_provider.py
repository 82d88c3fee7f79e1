"""Answers the Messages, Chat Completions and Responses APIs with "Hello" and fixed counts."""

import gzip
import json
import zlib
from types import SimpleNamespace

from cachewhy.model.call import Usage
from testbed.loopback import LoopbackServer

USAGE = {
    "messages": Usage(1200, 1000, 150, 7),
    "chat": Usage(1200, 1000, None, 7),
    "responses": Usage(1200, 1000, None, 7),
}


def _messages():
    usage = {"input_tokens": 50, "cache_read_input_tokens": 1000, "output_tokens": 7}
    usage["cache_creation_input_tokens"] = 150
    text = {"type": "text", "text": "Hello"}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "stub"}
    opening = {**message, "content": [], "usage": {**usage, "output_tokens": 1}}
    events = [
        {"type": "message_start", "message": opening},
        {"type": "content_block_start", "index": 0, "content_block": {**text, "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {**text, "type": "text_delta"}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]
    return {**message, "content": [text], "usage": usage}, events


def _chat():
    usage = {"prompt_tokens": 1200, "completion_tokens": 7, "total_tokens": 1207}
    usage["prompt_tokens_details"] = {"cached_tokens": 1000}
    message = {"role": "assistant", "content": "Hello"}
    chunk = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "stub"}
    events = [
        {**chunk, "choices": [{"index": 0, "delta": message}]},
        {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
        {**chunk, "choices": [], "usage": usage},
        "[DONE]",
    ]
    choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
    return {**chunk, "object": "chat.completion", "choices": choices, "usage": usage}, events


def _responses():
    usage = {"input_tokens": 1200, "output_tokens": 7, "total_tokens": 1207}
    usage["input_tokens_details"] = {"cached_tokens": 1000}
    text = {"type": "output_text", "text": "Hello", "annotations": []}
    item = {"id": "msg_1", "type": "message", "role": "assistant", "content": [text]}
    opening = {"id": "resp_1", "object": "response", "model": "stub", "output": []}
    whole = {**opening, "status": "completed", "output": [item], "usage": usage}
    place = {"item_id": "msg_1", "output_index": 0, "content_index": 0, "sequence_number": 0}
    events = [
        {"type": "response.created", "response": opening},
        {"type": "response.output_item.added", **place, "item": {**item, "content": []}},
        {"type": "response.content_part.added", **place, "part": {**text, "text": ""}},
        {"type": "response.output_text.delta", **place, "delta": "Hello", "logprobs": []},
        {"type": "response.completed", "response": whole},
    ]
    return whole, events


def _encode(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


class StubProvider(LoopbackServer):
    """Set its attributes to change how it answers.

    gzip: compress every answer.
    statuses: fail this many requests first, with an error that quotes the request.
    hold_after: stall once this many events are out (0: before the headers), until `released`.
    cut_after: drop the connection once this many events are out.
    """

    def __init__(self):
        super().__init__()
        self.gzip = False
        self.statuses = []
        self.hold_after = None
        self.cut_after = None

    def serve(self, request):
        seen = SimpleNamespace(path=request.path, headers=dict(request.headers), body=request.body)
        self.requests.append(seen)
        headers = {"content-type": "application/json", "retry-after-ms": "1"}
        if self.statuses:
            quote = request.body.decode()
            error = {"type": "error", "error": {"type": quote, "code": quote, "message": quote}}
            return request.reply(self.statuses.pop(0), json.dumps(error).encode(), headers)
        if self.hold_after == 0:
            self.released.wait()
        name = request.path.partition("?")[0].rpartition("/")[2]
        whole, events = {"messages": _messages, "responses": _responses}.get(name, _chat)()
        if self.gzip:
            headers["content-encoding"] = "gzip"
        if json.loads(request.body or "{}").get("stream"):
            return self._stream(request, events, headers | {"content-type": "text/event-stream"})
        body = json.dumps(whole).encode()
        return request.reply(200, gzip.compress(body, mtime=0) if self.gzip else body, headers)

    def _stream(self, request, events, headers):
        request.begin(200, headers | {"transfer-encoding": "chunked"})
        packer = zlib.compressobj(wbits=31)
        for count, data in enumerate(map(_encode, events), 1):
            if self.gzip:
                data = packer.compress(data) + packer.flush(zlib.Z_SYNC_FLUSH)
            request.chunk(data)
            if count == self.hold_after:
                self.released.wait()
            if count == self.cut_after:
                request.close_connection = True
                return
        if self.gzip:
            request.chunk(packer.flush())
        request.chunk(b"")
