"""Damaged bodies in every format, and damaged spans, against the real SDK and a real process."""

import json
import os
import random
import time
from contextlib import closing

import httpx2
import pytest

import cachewhy
from cachewhy import formats
from cachewhy.formats import openai_result
from cachewhy_collector.store.database import Database
from testbed.collector import (
    export_request,
    served,
    spans_of,
    stored_calls,
    wait_until_diagnosed,
)
from testbed.scenarios import CATALOGUE
from tests.sdk.formats.test_formats import ANSWERS, CHAT, HOST
from tests.support.databases import slow_on_postgres
from tests.support.mutations import SCALARS, mutant, mutate
from tests.support.sdk import PATIENCE_SECONDS

CALLS = int(os.environ.get("DAMAGED_CALLS", "400"))
ODD_VALUES = (*SCALARS, 10**400, "\ud800", None, [], {}, [[]], [{}], [None], {"type": 1})
GEMINI_REQUEST = {
    "systemInstruction": {"parts": [{"text": "## Rules\nBe brief."}]},
    "tools": [{"functionDeclarations": [{"name": "read", "parameters": {"type": "object"}}]}],
    "contents": [
        {"role": "user", "parts": [{"text": "Hi"}, {"inlineData": {"data": "AAAA"}}]},
        {"role": "model", "parts": [{"functionCall": {"name": "read", "args": {}}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "read", "response": {}}}]},
    ],
}
OLLAMA_REQUEST = {
    "model": "tiny",
    "options": {"num_ctx": 8192},
    "keep_alive": 60,
    "messages": [
        {"role": "user", "content": "Hi", "images": ["AAAA"]},
        {"role": "assistant", "tool_calls": [{"function": {"name": "read", "arguments": {}}}]},
        {"role": "tool", "tool_name": "read", "content": "Done"},
    ],
}
OTHER_REQUESTS = {
    "gemini": GEMINI_REQUEST,
    "ollama-chat": OLLAMA_REQUEST,
    "openai-completions": {"model": "tiny", "prompt": ["Once upon"], "suffix": "a time"},
}


@pytest.fixture(scope="module")
def records():
    return [record for name in sorted(CATALOGUE)[::4] for record in CATALOGUE[name](0).records[2:4]]


def damaged(rng, body):
    if body.startswith(b"{") and rng.random() < 0.8:
        tree = json.loads(body)
        mutate(rng, tree, ODD_VALUES)
        return json.dumps(tree).encode()
    at = rng.randrange(len(body))
    return body[:at] + rng.choice([b"", rng.randbytes(1) + body[at + 1 :]])


def damaged_exchanges(rng, records):
    requests = {name: [json.dumps(request)] for name, request in OTHER_REQUESTS.items()}
    for record in records:
        requests.setdefault(formats.recognise(record["url"]).NAME, []).append(
            record["request_body"]
        )
    answers = {}
    for path, whole, stream, _ in ANSWERS.values():
        answers.setdefault(path, []).extend([json.dumps(whole).encode(), b"".join(stream)])
    answers["/v1/completions"] = answers[CHAT]
    answers["/api/chat"] = [b'{"done": true, "prompt_eval_count": 9, "eval_count": 2}']
    assert {*requests, openai_result.NAME} == {format.NAME for format in formats.FORMATS}
    for _ in range(CALLS):
        path = rng.choice(sorted(answers))
        request = rng.choice(requests[formats.recognise(HOST + path).NAME]).encode()
        yield HOST + path, damaged(rng, request), damaged(rng, rng.choice(answers[path]))


def send_through_the_sdk(url, request, answer):
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, content=iter([answer])))
    client = httpx2.Client(transport=transport)
    with client, client.stream("POST", url, content=request) as response:
        assert response.read() == answer


@slow_on_postgres
def test_damage_harms_neither_the_application_nor_the_collector(records, new_location):
    rng, location = random.Random(0), new_location()
    timed = [record | {"time": time.time() - 3600 + n} for n, record in enumerate(records)]
    with served(location) as (process, url), closing(Database(location)) as database:
        cachewhy.instrument(service="damaged", endpoint=url)
        exchanges = list(damaged_exchanges(rng, records))
        for count, exchange in enumerate(exchanges, 1):
            send_through_the_sdk(*exchange)
            if count % 200 == 0 or count == CALLS:  # A burst would overflow the SDK's queue.
                cachewhy.flush(PATIENCE_SECONDS)
        cachewhy.uninstrument()
        body = export_request([mutant(rng, span) for span in spans_of(timed)]).SerializeToString()
        headers = {"content-type": "application/x-protobuf"}
        answer = httpx2.post(f"{url}/v1/traces", content=body, headers=headers, timeout=60)
        wait_until_diagnosed(database)
        observed, mutants = (stored_calls(database, service) for service in ("damaged", "shop"))
        process.terminate()
        log = process.stderr.read()

    assert (answer.status_code, "Traceback" in log) == (200, False)
    # On Ollama's path, damage can make an exchange pass for one with an application's own route.
    sure = sum(not url.endswith("/api/chat") for url, *_ in exchanges)
    assert sum(s.call.format != "ollama-chat" for s in observed) > 0.98 * sure, log
    assert any(s.call.format == "ollama-chat" for s in observed)
    assert mutants
    assert not [s for s in (*observed, *mutants) if s.verdict.set_aside]
