"""What a fix string moves or holds in each call, for the replay."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from cachewhy_collector.diagnosis.replay.sample import Played
from cachewhy_collector.diagnosis.verdict import Blame


class MovedSizes:
    """Only a change shows a source's size, so the calls around it are taken to have the same."""

    def __init__(self, finding: str, calls: Sequence[Played], *, narrow: bool) -> None:
        own = {call: c.blame for call in calls for c in call.changes if c.finding == finding}
        sizes = {call: _sizes(blame, narrow) for call, blame in own.items()}
        self.changed = own.keys()
        # Bytes from the start of the prompt.
        self.offset = min((blame.offset for blame in own.values()), default=0)
        self.sizes: dict[Played | None, float] = {call: now for call, (_, now) in sizes.items()}
        for call in calls:
            if call.parent in self.sizes:
                self.sizes.setdefault(call, self.sizes[call.parent])
        for call in reversed(calls):
            if call.parent and call in self.sizes:
                self.sizes.setdefault(
                    call.parent, sizes[call][0] if call in own else self.sizes[call]
                )
        usual = fmean([self.sizes[call] for call in calls if call in self.sizes] or [0])
        self.sizes = dict.fromkeys([None, *calls], usual) | self.sizes


def _sizes(blame: Blame, narrow: bool) -> tuple[int, int]:
    """Before and after."""
    if narrow or not blame.address:
        return blame.removed_bytes, blame.added_bytes
    return blame.address.earlier_size, blame.address.size


def held_tools(calls: Sequence[Played]) -> dict[Played | None, frozenset[tuple[int, int]]]:
    """For each call, the hashes and sizes of all the tools that its conversation has had."""
    held: dict[Played | None, frozenset[tuple[int, int]]] = {None: frozenset()}
    for call in calls:
        held[call] = held.get(call.parent, frozenset()).union(tools(call))
    return held


def tools(call: Played) -> Iterable[tuple[int, int]]:
    entry = call.entry
    return zip(entry.hashes[: entry.tools], entry.sizes[: entry.tools], strict=True)
