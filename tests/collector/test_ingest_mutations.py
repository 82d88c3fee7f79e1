"""Spans from a faulty sender must neither fail the endpoint nor jam the diagnosis."""

import base64
import json
import os
import random

import msgspec
import pytest
from google.protobuf import json_format

from cachewhy import span as codec
from tests.support.collector import export_request, span_of, spans_of
from tests.support.scenarios import CATALOGUE

SEEDS = range(int(os.environ.get("MUTATION_SEEDS", "6")))
SCALARS = (
    0,
    1,
    -1,
    2**31 - 1,
    2**63 - 1,
    -(2**63),
    0.5,
    1e300,
    float("nan"),
    True,
    "",
    "é\0[*{",
    "é" * 3000,
)
VALUES = (*SCALARS, 2**64 - 1, None, [], {}, b"")


def places(tree):
    """Each container in a tree, with each of its keys."""
    keys = range(len(tree)) if isinstance(tree, list) else tree if isinstance(tree, dict) else ()
    for key in keys:
        yield tree, key
        yield from places(tree[key])


def mutate(rng, tree, values):
    """Drops a value, or replaces it by an odd one or by one of its type from elsewhere."""
    found = list(places(tree))
    # By depth and type, or the thousands of lines would leave no turn for anything else.
    kinds = {}
    for container, key in found:
        kinds.setdefault((min(len(container), 12), type(container[key])), []).append(
            (container, key)
        )
    container, key = rng.choice(rng.choice(list(kinds.values())))
    value = container[key]
    match rng.randrange(4):
        case 0:
            del container[key]
        case 1 if isinstance(value, bytes | str) and value:
            cut = rng.randrange(len(value))
            container[key] = value[cut:] + value[:cut]
        case 1 | 2 if not isinstance(value, list | dict):
            container[key] = rng.choice([c[k] for c, k in found if type(c[k]) is type(value)])
        case _:
            container[key] = rng.choice(values)


def mutant(rng, span):
    values = {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes}
    packed = rng.choice([None, *sorted(values.keys() & {codec.PROMPT, codec.OUTLINES})])
    if packed:
        tree = msgspec.msgpack.decode(base64.b64decode(values[packed][2:-1]))
        mutate(rng, tree, VALUES)
        values[packed] = f"1:{base64.b64encode(msgspec.msgpack.encode(tree)).decode()}."
    else:
        mutate(rng, values, SCALARS)
    return span_of(values, span.start_time_unix_nano / 1e9, rng.choice([1, 1, 0, -5, 1e9]))


def some_spans(rng):
    scenes = [CATALOGUE[name](0) for name in rng.sample(sorted(CATALOGUE), 3)]
    return [span for scene in scenes for span in spans_of(scene.records)]


@pytest.mark.parametrize("seed", SEEDS)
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


@pytest.mark.parametrize("seed", SEEDS[::3])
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
