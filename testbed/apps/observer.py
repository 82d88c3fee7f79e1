"""Stands in for a provider's client: fingerprints each prompt, and prints them all at exit."""

import atexit
import sys

import msgspec

from cachewhy.fingerprint.fingerprinter import Fingerprinter
from cachewhy.model.exchange import Exchange
from cachewhy.model.outline import Capture
from cachewhy.source_index import CodeIndex

_code = CodeIndex()
_fingerprinter = Fingerprinter(b"k" * 32, Capture.NAMES, _code)
_history = [{"role": "user", "content": "hi " * 2000}]
_observed = []
atexit.register(lambda: sys.stdout.buffer.write(msgspec.json.encode(_observed)))


def send(system):
    turn = len(_observed)
    _history.append({"role": "assistant", "content": f"a{turn}"})
    _history.append({"role": "user", "content": f"u{turn}"})
    request = {"model": "gpt-4o", "messages": [{"role": "system", "content": system}, *_history]}
    usage = {"prompt_tokens": 2200 + 9 * turn, "prompt_tokens_details": {"cached_tokens": 0}}
    exchange = Exchange(
        url="http://127.0.0.1/v1/chat/completions",
        request_body=msgspec.json.encode(request),
        status=200,
        response_body=msgspec.json.encode({"usage": usage}),
        started=1e9 + 10 * turn,
        duration_seconds=1,
    )
    _code.refresh()
    call, outlines = _fingerprinter.call(exchange, id=str(turn))
    _observed.append((system, call, outlines))
