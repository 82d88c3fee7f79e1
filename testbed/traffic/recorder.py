"""Sends requests to a simulated provider and keeps each exchange as a record."""

import json
import random
from dataclasses import replace
from datetime import UTC, datetime

from cachewhy_cli.demo.simulator import SimulatedProvider

START = datetime(2026, 2, 10, 9, tzinfo=UTC).timestamp()


class Recorder:
    """`now` is the start of the latest request. `json_options` is how the client serialises."""

    def __init__(self, rng: random.Random, cache):
        self.rng = rng
        self.provider = SimulatedProvider(replace(cache), round(rng.uniform(1.5, 4), 2))
        self.now = START + rng.randrange(3600)
        self.release = "1.0.0"
        self.json_options = {"ensure_ascii": rng.random() < 0.5}
        self.records = []

    def wait(self, seconds=None):
        """By default, long enough for an answer and too short for an entry to expire."""
        self.now += self.rng.uniform(6, 20) if seconds is None else seconds

    def evict(self):
        self.provider.cache = replace(self.provider.cache)

    def answer(self, url, request, reply):
        return self.provider.respond(url, request, self.now, reply)

    def record(self, url, request, response, status=200):
        self.records.append(
            {
                "time": datetime.fromtimestamp(self.now, UTC).isoformat(),
                "duration": self.provider.latency_seconds if status == 200 else 0.2,
                "release": self.release,
                "method": "POST",
                "url": url,
                "request_headers": {"content-type": "application/json"},
                "request_body": json.dumps(request, **self.json_options),
                "status": status,
                "response_headers": {"content-type": "application/json"},
                "response_body": json.dumps(response),
            }
        )


def write_records(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def counts(response):
    """A response's whole prompt and its cache read, in tokens."""
    usage = response["usage"]
    if "totalTokens" in usage:
        return usage["totalTokens"] - usage["outputTokens"], usage["cacheReadInputTokens"]
    if "prompt_tokens" in usage:
        return usage["prompt_tokens"], usage["prompt_tokens_details"]["cached_tokens"]
    if "input_tokens_details" in usage:
        return usage["input_tokens"], usage["input_tokens_details"]["cached_tokens"]
    read = usage["cache_read_input_tokens"]
    return usage["input_tokens"] + usage["cache_creation_input_tokens"] + read, read
