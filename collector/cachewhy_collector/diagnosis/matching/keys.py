"""The keys that bring up candidates. They decide which calls are compared, never which is best."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from cachewhy.model.call import SYSTEM_KINDS, Kind
from cachewhy_collector.diagnosis.entry import Entry, Key, OutlineSource
from cachewhy_collector.diagnosis.matching.overlap import pieces
from cachewhy_collector.diagnosis.matching.relation import DISTINCTIVE_BYTES
from cachewhy_collector.diagnosis.verdict import Relation

# These bound the work for one call: the segments that it looks for, and its keys of other kinds.
_SEGMENT_KEYS, _FEW = 96, 3


def offered(entry: Entry, outlines: OutlineSource) -> Iterator[Key]:
    """What later calls may look for it under."""
    follows = entry.verdict.relation is Relation.PARENT
    yield "conversation", entry.verdict.conversation
    yield from identities(entry)
    if not entry.call.previous_response_id:
        yield from _openings(entry)
        yield from () if follows and entry.has_reply else chain(*_lines(entry, outlines))


def identities(entry: Entry) -> Iterator[Key]:
    """Those of them that tell it from other calls."""
    call = entry.call
    # Nothing can refer to a chat completion.
    response = None if call.format == "openai-chat" else call.response_id
    yield from (("held", id) for id in (response, call.caching.thread) if id)
    if not call.previous_response_id:
        newest = range(max(entry.last_reply, entry.last_turn - 1), entry.end)
        yield from _histories(entry, entry.end)
        yield from _segments(entry, {*newest[:_FEW], *newest[-_FEW:]})


def of_parent(entry: Entry) -> Iterator[Key]:
    """The identities of the call that gave its newest reply, if they were left as they were."""
    if entry.call.previous_response_id:
        yield "held", entry.call.previous_response_id
    elif entry.has_reply:
        yield from _histories(entry, entry.last_reply)
        ends = entry.last_reply - 1, entry.answered_turn - 1
        yield from _segments(entry, [i for i in ends if i >= entry.head])


def likely(entry: Entry, outlines: OutlineSource) -> list[Key]:
    """What a search usually takes, for an index that fetches ahead."""
    if entry.has_reply or entry.call.previous_response_id:
        return [_histories(entry, entry.end)[0], *islice(of_parent(entry), 2)]
    return possible(entry, outlines)


def possible(entry: Entry, outlines: OutlineSource) -> list[Key]:
    every = chain(wanted(entry, outlines), of_head(entry, outlines))
    return [key for key in every if key[-1] is not None]


def wanted(entry: Entry, outlines: OutlineSource) -> Iterator[Key]:
    """The likeliest first, since a search ends at a call that cannot be beaten."""
    yield _histories(entry, entry.end)[0]
    yield from _histories(entry, entry.last_reply) if entry.has_reply else ()
    yield from _segments(entry, range(entry.head, entry.end)[::-1][:_SEGMENT_KEYS])
    yield "conversation", entry.call.conversation
    yield from _openings(entry)
    yield from _lines(entry, outlines)[0]


def of_head(entry: Entry, outlines: OutlineSource) -> list[Key]:
    """They bring up calls whose tools or instructions are only like its own."""
    return _lines(entry, outlines)[1]


def _histories(entry: Entry, end: int) -> list[Key]:
    history = entry.history_up_to(end)
    first = _first(entry) if end > entry.head else 0
    return [("whole", first, entry.head_key, history), ("history", first, history)]


def _first(entry: Entry) -> int:
    return sum(entry.hashes[entry.head : entry.head + 1])


def _segments(entry: Entry, positions: Iterable[int]) -> Iterator[Key]:
    return (("segment", entry.hashes[i]) for i in positions if entry.sizes[i] >= DISTINCTIVE_BYTES)


def _openings(entry: Entry) -> Iterator[Key]:
    yield "opening", _first(entry), entry.head_key
    yield from (("head", entry.head_key, entry.cache), ("head", entry.head_key))


def _lines(entry: Entry, outlines: OutlineSource) -> tuple[list[Key], list[Key]]:
    """Of its user's text, and of its head."""
    if entry.line_keys is None:
        user, system = (_line_keys(entry, kinds, outlines) for kinds in (Kind.USER, SYSTEM_KINDS))
        entry.line_keys = user, [*system, ("tools", entry.hashes[0] if entry.tools else 0)]
    return entry.line_keys


def _line_keys(entry: Entry, kinds: str, outlines: OutlineSource) -> list[Key]:
    """Texts that share many lines are likely to share their ends, or those with the lowest hashes.

    A closing "Thanks!" would only bring up strangers.
    """
    lines = pieces(entry.sections(entry.positions(kinds)[:_FEW], outlines))
    telling = [line for line in lines if line.size >= DISTINCTIVE_BYTES]
    lowest = sorted([line.hash for line in telling])[:_FEW]
    ends = [line.masked_hash for line in lines[:1] + (telling or lines)[-2:]]
    return [("line", hash) for hash in lowest + ends]
