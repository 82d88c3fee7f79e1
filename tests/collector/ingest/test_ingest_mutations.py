"""Spans from a faulty sender must neither fail the endpoint nor jam the diagnosis."""

import json
import os
import random

import pytest
from google.protobuf import json_format

from testbed.collector import export_request, spans_of
from testbed.scenarios import CATALOGUE
from tests.support.mutations import SCALARS, mutant, mutate
from tests.support.sweeps import sweep

SEEDS = range(int(os.environ.get("MUTATION_SEEDS", "6")))


def some_spans(rng):
    scenes = [CATALOGUE[name](0) for name in rng.sample(sorted(CATALOGUE), 3)]
    return [span for scene in scenes for span in spans_of(scene.records)]


@pytest.mark.parametrize("seed", sweep(SEEDS, 1))
def test_whatever_is_accepted_gets_a_verdict(seed, collector):
    rng = random.Random(seed)
    spans = some_spans(rng)
    for _ in range(3):
        batch = [mutant(rng, span) if rng.random() < 0.5 else span for span in spans]
        assert collector.post(export_request(batch).SerializeToString()).status_code == 200
        collector.settle()
    stored = collector.calls()
    assert len(stored) > len(spans)
    assert all(call.verdict for call in stored)


@pytest.mark.parametrize("seed", sweep(SEEDS[::3], 1))
def test_a_damaged_request_is_taken_or_refused(seed, collector):
    rng = random.Random(seed)
    request, statuses = export_request(some_spans(rng)[:3]), set()
    for _ in range(40):
        body = bytearray(request.SerializeToString())
        body[rng.randrange(len(body))] = rng.randrange(256)
        document = json_format.MessageToDict(request)
        for span in document["resourceSpans"][0]["scopeSpans"][0]["spans"]:
            span.update(traceId=rng.randbytes(16).hex(), spanId=rng.randbytes(8).hex())
        mutate(rng, document, (*SCALARS, 10**400, "\ud800", None, [], {}))
        statuses.add(collector.post(bytes(body)).status_code)
        statuses.add(collector.post(json.dumps(document), "application/json").status_code)
    assert statuses == {200, 400}
    assert all(call.verdict for call in collector.settle().calls())
