"""Seeded damage to JSON trees and to spans."""

import base64

import msgspec

from cachewhy.model import span as codec
from testbed.collector import span_of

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
