"""A remedy is a fix with its parameters. The candidates come from the traffic."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from cachewhy_collector.diagnosis.replay.sample import Played
from cachewhy_collector.diagnosis.replay.trims import Trim, Trims
from cachewhy_collector.diagnosis.tally import Example
from cachewhy_collector.diagnosis.verdict import Blame, Fix

_MARKER_POSITIONS = 3


class Remedy(Struct, frozen=True, omit_defaults=True):
    """With no fix, the finding is only imagined away, to see what it holds up."""

    fix: Fix
    # So many blocks stay behind the last marker. None leaves the application's markers alone.
    unmarked: int | None = None
    # The steady tokens that get a block of their own, with the last marker behind it.
    split: int = 0
    trim: Trim | None = None
    # The text that each turn brings is always the same, so one copy in the head will do.
    once: bool = False
    # A fix string takes the source to the end of a request, where it rides on each one or stays.
    moves: Literal["", "rides", "stays"] = ""
    # It takes only the lines that change.
    narrow: bool = False


class Case(Struct):
    """A finding, among the calls of its agent that are replayed."""

    id: str
    source: str
    example: Example
    calls: Sequence[Played]
    trims: Trims

    @property
    def changes(self) -> list[Blame]:
        return [c.blame for call in self.calls for c in call.changes if c.finding == self.id]

    @property
    def is_marked(self) -> bool:
        return any(call.marked for call in self.calls)

    @property
    def history_is_held(self) -> bool:
        return any(call.entry.history_is_held for call in self.calls)


def with_markers(remedy: Remedy, calls: Sequence[Played]) -> list[Remedy]:
    """At the very end, wherever later calls tend to part from earlier ones, or on the head."""
    ends = [(c.earlier.entry, c.shared) for c in calls if c.earlier]
    unshared = Counter(len(old.kinds) - shared for old, shared in ends if shared > old.head)
    usual = (blocks for blocks, _ in unshared.most_common(_MARKER_POSITIONS))
    return [replace(remedy, unmarked=blocks) for blocks in sorted({0, *usual, _longest(calls)})]


def values(
    finding: str, remedy: Remedy, calls: Sequence[Played], trims: Trims, *, longer: bool
) -> dict[str, int | str]:
    """Its parameters, for snippets and settings. Another step may make lifetimes `longer`."""
    if remedy.trim:
        return {**trims.values(finding, remedy.trim)}
    found: dict[str, int | str] = {}
    if remedy.unmarked:
        found["unmarked"] = "history" if remedy.unmarked == _longest(calls) else remedy.unmarked
    if longer or 2 * sum(call.lives_long for call in calls) > len(calls):
        found["marker_ttl"] = "1h"
    return found


def _longest(calls: Sequence[Played]) -> int:
    return max(len(call.entry.kinds) - call.entry.head for call in calls)
