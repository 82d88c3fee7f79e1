"""The parts of a call's prompt, and what became of each in the cache."""

from enum import StrEnum
from itertools import accumulate

from msgspec import Struct

from cachewhy.model.outline import Section
from cachewhy_collector.diagnosis.budget import UNCOUNTED
from cachewhy_collector.diagnosis.diff.alignment import SYSTEM_PROMPT
from cachewhy_collector.diagnosis.diff.sources import name_of, position_of
from cachewhy_collector.diagnosis.entry import Entry, OutlineSource
from cachewhy_collector.diagnosis.verdict import Cause, Relation, Verdict

# Scaling tokens to bytes can be this far off with a real tokenizer.
_SCALING_ERROR = 0.15
# What a chat template may put around the tools and the system prompt.
_TEMPLATE_BYTES = 400
# The sizes of sections add up only nearly to that of their segment.
_SEAM_BYTES = 32


class Fate(StrEnum):
    """One letter each, so that a row of the drift timeline is a string."""

    CHANGED = "c"
    # The read stopped inside it, and the rest was lost.
    PARTLY = "p"
    LOST = "l"
    NEW = "n"
    READ = "r"
    UNKNOWN = "?"
    ABSENT = "."


class PromptPart(Struct, gc=False):
    """A section of the head, or a whole segment."""

    hash: int
    kind: str
    segment: int
    offset: int
    size: int
    section: Section | None = None
    # Its segment ends with it.
    is_last: bool = True

    @property
    def middle(self) -> float:
        return self.offset + self.size / 2


class Reading(Struct, frozen=True):
    """How far into a prompt the cache read, and how far it could have, in bytes.

    Providers report only a count of tokens, so these are estimates.
    """

    read: float | None
    reusable: float
    # What became of all that lies behind both.
    rest: Fate = Fate.NEW

    @classmethod
    def of(cls, entry: Entry, verdict: Verdict | None) -> "Reading":
        if verdict is None or verdict.cause in UNCOUNTED:
            return cls(None, 0)
        per_token = entry.size / (entry.call.usage.prompt_tokens or 1)
        read = entry.read * per_token
        if verdict.cause is Cause.UNKNOWN:
            return cls(read, read, Fate.UNKNOWN)
        reusable = read + verdict.lost_tokens * per_token
        if verdict.relation is Relation.PARENT and entry.has_reply and not entry.history_is_held:
            sent_before = entry.bytes_between(0, entry.last_reply)
            read = _snapped(read, sent_before) if verdict.cause is Cause.HIT else read
            reusable = _snapped(reusable, sent_before)
        if verdict.cause is Cause.DRIFT and verdict.changes and not entry.history_is_held:
            change = verdict.changes[0].offset
            if _is_past(change, entry, read):
                read = reusable * entry.read / (entry.read + verdict.lost_tokens)
            else:
                read = _read_ahead_of(change, entry, read)
        elif verdict.lost_tokens and (stops := _markers(entry)):
            read = _snapped(read, min(stops, key=lambda stop: abs(stop - read)))
        return cls(read, reusable if verdict.lost_tokens else read)

    def fate(self, offset: float) -> Fate:
        if self.read is None:
            return Fate.UNKNOWN
        return (
            Fate.READ if offset < self.read else Fate.LOST if offset < self.reusable else self.rest
        )

    def fate_between(self, start: int, end: int) -> Fate:
        if self.read is not None and start < self.read < min(end, self.reusable) - _SEAM_BYTES:
            return Fate.PARTLY if self.read > start + _SEAM_BYTES else Fate.LOST
        return self.fate((start + end) / 2)


def parts(entry: Entry, outlines: OutlineSource, segments: range) -> list[PromptPart]:
    """A segment of the head comes as its sections, if its outline has arrived."""
    found, offset = [], entry.bytes_between(0, segments.start)
    for index in segments:
        kind, size = entry.kinds[index], entry.sizes[index]
        outline = outlines.get(entry.hashes[index]) if index < entry.head else None
        if not outline:
            found.append(PromptPart(entry.hashes[index], kind, index, offset, size))
        else:
            starts = accumulate((section.size for section in outline), initial=offset)
            found += [
                PromptPart(section.hash, kind, index, start, section.size, section, is_last=False)
                for section, start in zip(outline, starts, strict=False)
            ]
            found[-1].is_last = True
        offset += size
    return found


def label(part: PromptPart, index: int) -> str:
    """What a finding would call a part of the system prompt, which has this index there."""
    if not part.section:
        return f"{SYSTEM_PROMPT}, part {index + 1}"
    return name_of(part.section, position_of(part.section, index, SYSTEM_PROMPT))


def _is_past(change: int, entry: Entry, estimate: float) -> bool:
    """By more than scaling explains. Another call's entry can serve a prompt that has changed."""
    slack = min(_SCALING_ERROR * change + _TEMPLATE_BYTES, max(entry.size - change, 0) / 2)
    return estimate > change + slack


def _read_ahead_of(change: int, entry: Entry, estimate: float) -> float:
    """A read stops at the change or at a marker ahead of it, which is surer than scaling."""
    stops = [end for end in _markers(entry) if end <= change] or [change]
    nearest = min(stops, key=lambda stop: abs(stop - estimate))
    return nearest if 2 * estimate >= nearest else estimate


def _markers(entry: Entry) -> list[int]:
    return [entry.bytes_between(0, marker.end) for marker in entry.call.caching.markers]


def _snapped(estimate: float, boundary: int) -> float:
    return boundary if abs(estimate - boundary) <= _SCALING_ERROR * boundary else estimate
