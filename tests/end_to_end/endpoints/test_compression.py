"""The real openai client, over an HTTP client that compresses its requests."""

import gzip
import json
import threading

import httpx2
import msgspec
import openai
import pytest

from cachewhy.formats import compression
from cachewhy.model.call import Usage
from cachewhy_collector.recordings import recording
from testbed.loopback import LoopbackServer

try:
    from compression import zstd
except ImportError:
    from backports import zstd

PACKERS = {"gzip": gzip, "zstd": zstd}
RULES = "\n".join(f"Rule {number} is to stay calm and kind." for number in range(200))


class Packing(httpx2.Client):
    def __init__(self, encoding, damage=lambda body: body):
        super().__init__(verify=False)
        self.encoding, self.damage = encoding, damage

    def build_request(self, *args, **kwargs):
        plain = super().build_request(*args, **kwargs)
        body = self.damage(PACKERS[self.encoding].compress(plain.content))
        headers = {"content-encoding": self.encoding, "content-type": "application/json"}
        return httpx2.Request(plain.method, plain.url, headers=headers, content=body)


class Counting(LoopbackServer):
    """Reports each of `reads` in turn."""

    def __init__(self, *reads):
        super().__init__()
        self.reads = list(reads)

    def serve(self, request):
        self.requests.append(request.body)
        read = {"cached_tokens": self.reads.pop(0)}
        body = json.dumps({"usage": {"prompt_tokens": 1800, "prompt_tokens_details": read}})
        request.reply(200, body.encode(), {"content-type": "application/json"})


def chat(url, http_client, hours=(9,)):
    with openai.OpenAI(base_url=f"{url}/v1", http_client=http_client) as client:
        history = []
        for hour in hours:
            history.append({"role": "user", "content": f"Question {len(history)}"})
            system = {"role": "system", "content": f"It is {hour}:00.\n{RULES}"}
            client.chat.completions.create(model="stub", messages=[system, *history])
            history.append({"role": "assistant", "content": "ok"})


@pytest.mark.parametrize("encoding", PACKERS)
def test_a_compressed_request_is_read_and_sent_as_it_was(way, encoding):
    with Counting(0, 1790, 3) as server:
        chat(way.to(server.url), Packing(encoding), hours=(9, 9, 10))
        assert [cause for cause, _ in way.verdicts()] == ["cold", "hit", "drift"]
    assert b"It is 10:00" in PACKERS[encoding].decompress(server.requests[-1])


def test_the_applications_thread_unpacks_nothing(exported, monkeypatch):
    threads, unpack = [], gzip.open
    monkeypatch.setattr(gzip, "open", lambda f: threads.append(threading.get_ident()) or unpack(f))
    with Counting(0) as server:
        chat(server.url, Packing("gzip"))
    assert exported()[0].call.prompt.kinds == "SU"
    assert len(threads) == 1
    assert threads != [threading.get_ident()]


@pytest.mark.parametrize("encoding", PACKERS)
@pytest.mark.parametrize("fault", ["cut", "garbled", "too large"])
def test_a_request_that_cannot_be_unpacked_keeps_its_counts(encoding, fault, exported, monkeypatch):
    damage = {"cut": lambda body: body[:-20], "garbled": lambda body: body[:10] + b"\xff" * 99}
    if fault == "too large":
        monkeypatch.setattr(compression, "MAX_UNPACKED_BYTES", len(RULES))
    with Counting(5) as server:
        chat(server.url, Packing(encoding, damage.get(fault, bytes)))
    [received] = exported()
    assert (received.call.prompt.kinds, received.call.usage) == ("", Usage(1800, 5))


def test_a_record_that_unpacks_past_the_limit_is_refused():
    bomb = zstd.compress(bytes(compression.MAX_UNPACKED_BYTES + 1))
    with pytest.raises(ValueError, match="unpacks to over 64 MiB"):
        recording.parse(msgspec.json.encode({"request_body_base64": bomb}))
