"""The real ollama client, against a stub that answers as Ollama does."""

import json

import httpx2
import ollama
import pytest

from cachewhy.fingerprint.fingerprinter import Fingerprinter
from cachewhy.formats.events import ResponseBuffer
from cachewhy.model.call import Usage
from cachewhy.model.exchange import Exchange
from cachewhy.model.outline import Capture
from testbed.loopback import LoopbackServer

RULES = "\n".join(f"Rule {number} is to stay calm and kind." for number in range(200))
WORD = {"model": "tiny", "message": {"role": "assistant", "content": "ok"}, "done": False}


def lines(*events):
    return [json.dumps(event, separators=(",", ":")).encode() + b"\n" for event in events]


class Ollama(LoopbackServer):
    """Each call is answered with the next of `endings`."""

    def __init__(self, *endings):
        super().__init__()
        self.endings = list(endings)

    def serve(self, request):
        last = WORD | {"done": True, "done_reason": "stop"} | self.endings.pop(0)
        if not json.loads(request.body).get("stream", True):
            return request.reply(200, lines(last)[0], {"content-type": "application/json"})
        request.begin(200, {"content-type": "application/x-ndjson", "transfer-encoding": "chunked"})
        for line in [*lines(WORD, WORD, last), b""]:
            request.chunk(line)
        return None


def counts(prompt, read=None):
    cached = {} if read is None else {"prompt_eval_cached_count": read}
    return {"prompt_eval_count": prompt, "eval_count": 2} | cached


def test_a_conversation_is_diagnosed_with_the_counts_that_were_reported(way):
    endings = counts(1800, 0), counts(1810, 1800), counts(1820, 3), counts(1830)
    with Ollama({"done_reason": "load"}, *endings) as server:
        client, history = ollama.Client(way.to(server.url)), []
        client.chat("tiny")
        for turn, hour in enumerate([9, 9, 10, 10]):
            history.append({"role": "user", "content": f"Question {turn}"})
            messages = [{"role": "system", "content": f"It is {hour}:00.\n{RULES}"}, *history]
            if turn % 2:
                assert len(list(client.chat("tiny", messages, stream=True))) == 3
            else:
                assert client.chat("tiny", messages).message.content == "ok"
            history.append(WORD["message"])
        assert way.verdicts() == [
            ("cold", Usage(1800, 0, None, 2)),
            ("hit", Usage(1810, 1800, None, 2)),
            ("drift", Usage(1820, 3, None, 2)),
            ("unreported", Usage(1830, None, None, 2)),
        ]


def test_an_applications_own_chat_route_is_no_call(stub_provider, exported):
    body = {"model": "tiny", "messages": [{"role": "user", "content": "Hi"}]}
    for stream in (False, True):
        url = f"{stub_provider.url}/api/chat"
        assert httpx2.post(url, json=body | {"stream": stream}, verify=False).is_success
    assert exported() == []


def read(response=b"", **request):
    body = json.dumps({"model": "tiny", "messages": []} | request).encode()
    exchange = Exchange(url="http://host/api/chat", request_body=body, response_body=response)
    return Fingerprinter(b"key", Capture.NAMES).call(exchange)[0]


def test_tools_images_and_thinking_are_segments(exported):
    def look_up(name: str):
        """Finds an order."""

    use = {"function": {"name": "look_up", "arguments": {"name": "Ada"}}}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Whose is this?", "images": [b"picture"]},
        {"role": "assistant", "thinking": "Perhaps Ada's.", "tool_calls": [use]},
        {"role": "tool", "tool_name": "look_up", "content": "Order 7"},
    ]
    options = {"num_ctx": 8192, "temperature": 0.2}
    with Ollama(counts(9)) as server:
        client = ollama.Client(server.url)
        client.chat("tiny", messages, tools=[look_up], think=True, options=options, keep_alive=60)
    [call] = [received.call for received in exported()]
    assert (call.format, call.prompt.kinds, call.streamed) == ("ollama-chat", "TSMUKCR", False)
    assert (set(call.caching.settings), call.caching.ttl_seconds) == ({"num_ctx", "thinking"}, 60)


def test_a_stream_that_is_left_at_its_last_line_is_whole(exported):
    with Ollama(counts(9), counts(9)) as server:
        for taken in (1, 3):
            stream = ollama.Client(server.url).chat("tiny", [WORD["message"]], stream=True)
            assert [next(stream).done for _ in range(taken)][-1] is (taken == 3)
            stream.close()
    assert [(s.call.abandoned, s.call.usage.prompt_tokens) for s in exported()][1] == (False, 9)


def test_a_stream_cut_at_any_byte_gives_no_wrong_count():
    body = b"".join(lines(WORD, WORD, WORD | {"done": True} | counts(1234, 1200)))
    found = {read(body[:end]).usage for end in range(len(body) + 1)}
    assert found == {Usage(), Usage(1234, 1200, None, 2)}


def test_an_error_in_a_stream_fails_the_call():
    assert read(b"".join(lines(WORD, {"error": "out of memory"}))).error == "provider_error"


@pytest.mark.parametrize("chunk_bytes", [997, 300_000, 10**7])
def test_a_long_stream_is_not_kept(chunk_bytes):
    body = b"".join(lines(*[WORD] * 20_000, WORD | {"done": True} | counts(1234)))
    buffer = ResponseBuffer()
    for start in range(0, len(body), chunk_bytes):
        buffer.add(body[start : start + chunk_bytes])
    call = read(buffer.body())
    assert (call.usage.prompt_tokens, call.streamed) == (1234, True)
    assert len(buffer.body()) < len(body) / 4
