"""The real Anthropic client, answered in this process by a simulated prompt cache."""

import json
import time

import anthropic
import httpx2

from cachewhy_cli.demo.simulator import SimulatedProvider

_provider = SimulatedProvider(latency_seconds=0)


def _answer(request: httpx2.Request) -> httpx2.Response:
    body = json.loads(request.content)
    return httpx2.Response(200, json=_provider.respond(str(request.url), body, time.time()))


client = anthropic.Anthropic(
    api_key="dummy", http_client=httpx2.Client(transport=httpx2.MockTransport(_answer))
)
