"""The size of a cache's blocks: from its rule, or else from the reads that it has reported."""

from collections.abc import Iterable
from itertools import pairwise
from math import gcd

from cachewhy_collector.diagnosis.causes import markers
from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.verdict import Cause, Relation

# The blocks of vLLM, of most hosted caches, and of Gemini 3.
_SMALLEST_BLOCK, USUAL_BLOCK, _LARGEST_BLOCK = 16, 128, 4096
# The largest that an engine has been reported with, and what is assumed until a server has read.
REPORTED_BLOCK, _UNSEEN_BLOCK = 1600, 2000


def block(entry: Entry, past: Iterable[Entry]) -> tuple[int, int]:
    """The least and the most that it can be, given the server's latest calls."""
    if known := entry.rule.block_tokens or int(markers.uses_markers(entry)):
        return known, known
    past = list(past)
    levels = sorted({e.read for e in (entry, *past)} - {0})
    divisor = gcd(*levels)
    if len(levels) > 1 and divisor >= _SMALLEST_BLOCK:
        most = min(divisor, _LARGEST_BLOCK)
        # Two reads can share a large divisor by chance.
        return most if len(levels) > 2 else _least(most), most
    # A cache without blocks reads a whole prompt, less the few tokens that open its answer.
    ends = {e.total - closing for e in past for closing in range(_SMALLEST_BLOCK // 2)}
    whole = divisor % _SMALLEST_BLOCK and 2 * len(ends.intersection(levels)) >= len(levels)
    hits = [e.verdict for e in past if e.verdict.cause is Cause.HIT]
    short = [v.excused_tokens or 0 for v in hits if v.relation is Relation.PARENT]
    exact = len(levels) > 1 and 2 * sum(n <= entry.rule.slack_tokens for n in short) > len(short)
    # A read this short fills no large block, and fits no small one.
    short_and_odd = divisor % _SMALLEST_BLOCK and levels[0] < USUAL_BLOCK
    if whole or exact or short_and_odd:
        return 1, 1
    # Reads that jitter share no divisor, but still climb in steps. One level is only a plateau.
    steps = [b - a for a, b in pairwise([0, *levels]) if b - a > USUAL_BLOCK]
    most = min([_LARGEST_BLOCK if steps else _UNSEEN_BLOCK, *(n + USUAL_BLOCK for n in steps)])
    return most if min(len(steps), len(short)) > 2 else _least(divisor), most


def _least(divisor: int) -> int:
    """The usual size that a few reads suggest. An even number alone suggests none."""
    return size if (size := gcd(divisor, USUAL_BLOCK)) >= _SMALLEST_BLOCK else 1
