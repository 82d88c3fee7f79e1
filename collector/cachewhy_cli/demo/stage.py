"""Plays a service's conversations in simulated time, through the real SDK."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import count
from random import Random
from typing import Any, Literal
from unittest.mock import patch

import httpx2
from msgspec import json

import cachewhy
from cachewhy.capture import observation
from cachewhy_cli.demo.simulator import MarkerCache, PrefixCache, SimulatedProvider

Json = dict[str, Any]
# A generator: it makes its calls on the stage, and yields the seconds that pass before it goes on.
Conversation = Callable[["Stage"], Iterator[float]]

# A week passes in seconds, which would overflow the SDK's queue.
_CALLS_PER_FLUSH = 200
_FLUSH_SECONDS = 60


@dataclass(frozen=True, kw_only=True)
class Service:
    name: str
    cache: MarkerCache | PrefixCache
    # Each release by the time it went out, oldest first.
    releases: dict[float, str]
    # For each: when its conversations begin, and what they are.
    agents: list[tuple[Iterable[float], Conversation]]
    capture: Literal["names", "text"] = "names"


class Stage:
    def __init__(self, service: Service) -> None:
        self.now = 0.0
        self.release = ""
        self.random = Random(service.name)
        self._service = service
        self._provider = SimulatedProvider(service.cache)
        self._calls = 0
        # The transport answers in this process, so nothing connects to the URL.
        self._client = httpx2.Client(
            headers={"authorization": "Bearer dummy", "content-type": "application/json"},
            transport=httpx2.MockTransport(self._answer),
        )

    def play(self, until: float) -> None:
        order = count()
        agents = self._service.agents
        due = sorted(
            (at, next(order), converse(self)) for starts, converse in agents for at in starts
        )
        # The only thing that the demo changes in the SDK: the clocks that time a call.
        with patch.multiple(observation, time=lambda: self.now, perf_counter=lambda: self.now):
            while due and due[0][0] < until:
                self.now, _, conversation = heapq.heappop(due)
                self._deploy()
                if (pause := next(conversation, None)) is not None:
                    heapq.heappush(due, (self.now + pause, next(order), conversation))
        _flush()

    def ask(self, path: str, request: Json, reply: str) -> None:
        """Call the model, whose reply is scripted."""
        self._client.post(_url(path), content=json.encode(request), extensions={"reply": reply})
        self._calls += 1
        if self._calls % _CALLS_PER_FLUSH == 0:
            _flush()

    def _answer(self, request: httpx2.Request) -> httpx2.Response:
        body, reply = json.decode(request.content), request.extensions["reply"]
        response = self._provider.respond(str(request.url), body, self.now, reply)
        self.now += self.random.uniform(1.5, 5)
        return httpx2.Response(200, json=response)

    def _deploy(self) -> None:
        release = [name for at, name in self._service.releases.items() if at <= self.now][-1]
        if release != self.release:
            _flush()
            cachewhy.instrument(
                service=self._service.name,
                release=release,
                environment="simulated",
                capture=self._service.capture,
            )
            self.release = release


@cache
def _url(path: str) -> httpx2.URL:
    return httpx2.URL(f"http://127.0.0.1{path}")


def _flush() -> None:
    if not cachewhy.flush(_FLUSH_SECONDS):
        raise SystemExit("The demo's collector did not take the calls.")
