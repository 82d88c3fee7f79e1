"""Plays recorded traffic through the real SDK, at the times when it was recorded."""

from datetime import datetime
from itertools import groupby
from unittest.mock import patch

import httpx2

import cachewhy
from cachewhy.capture import observation
from tests.support.sdk import PATIENCE_SECONDS


def play(records, service, endpoint):
    """The transport answers from the records, so their URLs are never contacted."""
    now = 0.0

    def answer(request):
        nonlocal now
        now += record.get("duration") or 0
        return httpx2.Response(record["status"], content=record["response_body"])

    client = httpx2.Client(transport=httpx2.MockTransport(answer))
    with client, patch.multiple(observation, time=lambda: now, perf_counter=lambda: now):
        for release, group in groupby(records, key=lambda record: record.get("release")):
            cachewhy.instrument(service=service, release=release, endpoint=endpoint)
            for record in group:
                now = datetime.fromisoformat(record["time"]).timestamp()
                headers = record.get("request_headers")
                client.post(record["url"], content=record["request_body"], headers=headers)
            assert cachewhy.flush(PATIENCE_SECONDS)
