"""Stores prompts as runs of segments, or a long conversation would grow quadratically."""

from itertools import pairwise

import msgspec
from msgspec.structs import astuple
from sqlalchemy import Connection

from cachewhy.model.call import Prompt
from cachewhy.model.span import PackedPrompt
from cachewhy_collector.store.records.pieces import Pieces, load, share

_RUN_SEGMENTS = 16
_FOLDED_RUNS = 16
# A stretch of a prompt: segments, or the keys of pieces that hold more of it.
Runs = list[int | PackedPrompt]

_decode_runs = msgspec.msgpack.Decoder(Runs).decode


def split(prompt: Prompt, pieces: Pieces) -> Runs:
    """Adds the prompt's shared runs to `pieces`.

    Runs start over behind the tools and behind the head, so that drift there shifts nothing.
    """
    packed, head, length = PackedPrompt.of(prompt), prompt.head, len(prompt.kinds)

    def run(start: int, end: int) -> Runs:
        hashes, sizes = packed.hashes[8 * start : 8 * end], packed.sizes[4 * start : 4 * end]
        return [PackedPrompt(hashes, packed.kinds[start:end], sizes)] if start < end else []

    tools = prompt.tools
    cuts = range(head, length + 1, _RUN_SEGMENTS)
    history = [share(run(start, end), pieces) for start, end in pairwise(cuts)]
    # Folded into one key, so that a call takes no more room as its history grows.
    while len(history) > 1:
        history[:_FOLDED_RUNS] = [share(history[:_FOLDED_RUNS], pieces)]
    shared_tools = [share(run(0, tools), pieces)] if tools else []
    return [*shared_tools, *run(tools, head), *history, *run(cuts[-1], length)]


def joined(connection: Connection, service: str, all_runs: list[Runs]) -> list[PackedPrompt]:
    keys = {run for runs in all_runs for run in runs if isinstance(run, int)}
    shared = {}
    if bodies := load(connection, service, keys):
        inner = joined(connection, service, [_decode_runs(body) for body in bodies.values()])
        shared = dict(zip(bodies, inner, strict=True))
    return [
        _join([shared[run] if isinstance(run, int) else run for run in runs]) for runs in all_runs
    ]


def _join(parts: list[PackedPrompt]) -> PackedPrompt:
    hashes, kinds, sizes = zip(*map(astuple, parts), strict=True) if parts else ((), (), ())
    return PackedPrompt(b"".join(hashes), "".join(kinds), b"".join(sizes))
