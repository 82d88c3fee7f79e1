"""The two rules that keep a prefix cached: within a conversation, and across conversations."""

from collections.abc import Collection, Iterator, Sequence

from cachewhy.model.call import Kind
from cachewhy.model.outline import Section
from cachewhy_collector.diagnosis.diff.alignment import Alignment
from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.matching.overlap import Overlap
from cachewhy_collector.diagnosis.verdict import Blame
from cachewhy_collector.pytest_plugin.faults import Fault, of_change
from cachewhy_collector.pytest_plugin.requests import SentRequest

# Layout opens a conversation's own part of the system prompt with this.
_LAYOUT_CONTEXT = '<context name="'
_OWN_HEAD = (
    "Move it to a last system block of its own, behind a marker if you use them, or to Layout.pin. "
    "If these are different agents: prompt_cache.allow(heads={heads})"
)


def broken_extensions(
    requests: Sequence[SentRequest], resets: int, tails: Collection[str]
) -> Iterator[Fault]:
    breaks = [
        (request.parent, request, changes)
        for request in requests
        if request.parent and (changes := _changes(request.parent, request, tails))
    ]
    if len(breaks) <= resets:
        return
    # With too many breaks, the declared resets are most likely those that cut history.
    cuts = [new.number for _, new, changes in breaks if any(c.is_cut for c in changes)]
    for old, new, changes in breaks:
        if new.number not in cuts[:resets]:
            rule = f"Request {new.number} does not extend request {old.number}"
            for change in changes:
                hint = _hint(old.entry, change, tails, len(cuts))
                yield of_change(rule, old, new, change, hint)


def unshared_heads(requests: Sequence[SentRequest], heads: int) -> Iterator[Fault]:
    distinct: list[SentRequest] = []
    for new in requests:
        opens = new.parent is None and new.entry.hashes and not new.entry.history_is_held
        if opens and not any(_opens_as(old, new) and _opens_as(new, old) for old in distinct):
            distinct.append(new)
    pairs = [_closest(new, distinct[:index]) for index, new in enumerate(distinct) if index]
    # The declared heads are taken to be those least alike.
    pairs.sort(key=lambda pair: pair[0])
    for _, old, new in pairs[max(heads - 1, 0) :]:
        rule = f"Request {new.number} opens a conversation without the head of request {old.number}"
        changes = Alignment(old.entry, new.entry, new.outlines).of_sibling()
        end = _shared_segments(old.entry)
        hint = _OWN_HEAD.format(heads=len(distinct))
        for change in [change for change in changes if change.segment < end] or changes:
            yield of_change(rule, old, new, change, hint)


def _changes(old: SentRequest, new: SentRequest, tails: Collection[str]) -> list[Blame]:
    changes = Alignment(old.entry, new.entry, new.outlines).of_parent()
    return [
        change
        for change in changes
        if not (_is_named(change, tails) and _is_tail(old.entry, change))
        or _is_marked(old.entry, change)
    ]


def _is_named(change: Blame, tails: Collection[str]) -> bool:
    return any(name in tails for name in (change.name, change.detail, change.label))


def _is_tail(old: Entry, change: Blame) -> bool:
    # In a first request, a system message that rides on the turn looks like the end of the head.
    rides = not old.has_reply and old.head - old.kinds.count(Kind.TOOL) > 1
    return change.segment >= old.last_turn - rides


def _is_marked(old: Entry, change: Blame) -> bool:
    return any(marker.end > change.segment for marker in old.call.caching.markers)


def _hint(old: Entry, change: Blame, tails: Collection[str], cuts: int) -> str:
    if change.is_cut:
        return f"If this is a compaction or a rare trim: prompt_cache.allow(resets={cuts})"
    if not _is_tail(old, change):
        declared = _is_named(change, tails)
        return "It is declared as a tail, but stands ahead of the newest turn." if declared else ""
    if _is_marked(old, change):
        return "Send it again unchanged. A throwaway tail must stand behind the last cache marker."
    return f"Send it again in the same place, or declare: prompt_cache.allow(tail={change.name!r})"


def _shared_segments(entry: Entry) -> int:
    """Up to the first marker in the system prompt or, in a request with none, its last block."""
    tools, markers = entry.kinds.count(Kind.TOOL), entry.call.caching.markers
    if markers:
        return min((m.end for m in markers if tools < m.end <= entry.head), default=entry.head)
    return entry.head - 1 if entry.head > tools + 1 else entry.head


def _opens_as(request: SentRequest, other: SentRequest) -> bool:
    """Its head begins with all that `other` has to share."""
    shared = [section.hash for section in _sections(other, _shared_segments(other.entry))]
    own = [section.hash for section in _sections(request, request.entry.head)]
    return own[: len(shared)] == shared


def _sections(request: SentRequest, end: int) -> Iterator[Section]:
    for segment in request.entry.hashes[:end]:
        for section in request.outlines[segment]:
            if any((line.text or "").startswith(_LAYOUT_CONTEXT) for line in section.lines[:1]):
                return
            yield section


def _closest(
    new: SentRequest, earlier: Sequence[SentRequest]
) -> tuple[float, SentRequest, SentRequest]:
    scored = (
        (Overlap(old.entry, new.entry, new.outlines).head_likeness, old, new) for old in earlier
    )
    return max(scored, key=lambda score: score[0])
