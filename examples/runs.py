"""Sends an example's requests to a cache, and keeps what was reported."""

import json
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

import openai

import cachewhy
from cachewhy_cli.demo.simulator import PrefixCache, SimulatedProvider
from cachewhy_collector.recordings.analysis import analyze
from examples.agent import after as agent_after
from examples.agent import before as agent_before
from examples.agent import script as agent
from examples.chat import after as chat_after
from examples.chat import before as chat_before
from examples.chat import script as chat
from testbed.otlp_sink import OtlpSink

Json = dict[str, Any]

# For spans that nobody will read.
_UNREAD: Json = {"capture": "hashes", "hash_key": "the examples' own key"}

# Each takes a function that sends one request.
EXAMPLES: dict[str, Callable[[Callable[[Json], object]], None]] = {
    "agent-before": partial(agent.play, agent_before.build),
    "agent-after": partial(agent.play, agent_after.build),
    "chat-before": partial(chat.play, chat_before.build),
    "chat-after": partial(chat.play, chat_after.build),
}


@dataclass
class Run:
    """One example's calls, as the lines of a recording."""

    records: list[Json]

    @property
    def system_prompts(self) -> list[str]:
        requests = [json.loads(record["request_body"]) for record in self.records]
        return [request["messages"][0]["content"] for request in requests]

    @property
    def tokens(self) -> list[tuple[int, int]]:
        """Each call's prompt tokens, and how many of them were read from the cache."""
        usages = [json.loads(record["response_body"])["usage"] for record in self.records]
        return [(u["prompt_tokens"], u["prompt_tokens_details"]["cached_tokens"]) for u in usages]

    @property
    def uncached_tokens(self) -> int:
        return sum(prompt - read for prompt, read in self.tokens)

    def hit_rate(self, skip: int = 0) -> float:
        tokens = self.tokens[skip:]
        return sum(read for _, read in tokens) / sum(prompt for prompt, _ in tokens)

    def save(self, path: Path) -> None:
        path.write_text("".join(f"{json.dumps(record)}\n" for record in self.records))


def run(name: str, base_url: str) -> Run:
    """Run one of `EXAMPLES` against the llama-server at `base_url`, from a cold cache."""
    displace_cached_prompt(base_url)
    records = []
    with openai.OpenAI(base_url=f"{base_url}/v1", api_key="dummy") as client:
        EXAMPLES[name](lambda request: records.append(_call(client, request)))
    return Run(records)


def strings_for(before: Run) -> list[str]:
    """The fix strings that the run's own findings show."""
    with TemporaryDirectory() as folder:
        before.save(path := Path(folder, "before.jsonl"))
        return [finding.apply for finding in analyze([path]).findings if finding.apply]


def run_with_strings(
    name: str, base_url: str, strings: list[str], endpoint: str | None = None
) -> Run:
    """Run the example unchanged, but for the one line that lists the strings."""
    with OtlpSink() as nowhere:
        settings: Json = (
            {"endpoint": endpoint} if endpoint else {"endpoint": nowhere.url, **_UNREAD}
        )
        cachewhy.instrument(fixes=strings, service=name.replace("before", "strings"), **settings)
        try:
            return run(name, base_url)
        finally:
            cachewhy.uninstrument()


def simulate(name: str, block_tokens: int) -> Run:
    """Run one of `EXAMPLES` against a simulated cache that reuses only whole blocks."""
    provider = SimulatedProvider(PrefixCache(block=block_tokens, minimum=0))
    records: list[Json] = []

    def send(request: Json) -> None:
        body, now = {"model": "simulated", **request}, 10 * len(records)
        response = provider.respond("/v1/chat/completions", body, now)
        records.append({"request_body": json.dumps(body), "response_body": json.dumps(response)})

    EXAMPLES[name](send)
    return Run(records)


def _call(client: openai.OpenAI, request: Json) -> Json:
    started = time.time()
    response = client.chat.completions.with_raw_response.create(model="tiny", **request)
    return {
        "time": datetime.fromtimestamp(started, UTC).isoformat(),
        "duration": time.time() - started,
        "method": "POST",
        "url": str(response.http_request.url),
        "request_headers": {"content-type": "application/json"},
        "request_body": response.http_request.content.decode(),
        "status": response.status_code,
        "response_headers": {"content-type": response.headers["content-type"]},
        "response_body": response.text,
    }


def displace_cached_prompt(base_url: str) -> None:
    # The engine keeps one prompt. This route is no chat API, so `instrument()` ignores the call.
    with closing(HTTPConnection(urlsplit(base_url).netloc, timeout=30)) as connection:
        connection.request("POST", "/completion", json.dumps({"prompt": ".", "n_predict": 1}))
        connection.getresponse().read()
