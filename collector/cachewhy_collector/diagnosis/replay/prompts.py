"""What each prompt becomes with some remedies. What they add is carried through a conversation."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from cachewhy_collector.diagnosis.diff.alignment import TOOLS
from cachewhy_collector.diagnosis.replay import moves
from cachewhy_collector.diagnosis.replay.behaviour import Behaviours, Effect
from cachewhy_collector.diagnosis.replay.remedy import Remedy
from cachewhy_collector.diagnosis.replay.sample import Played, PlayedChange
from cachewhy_collector.diagnosis.replay.trims import Trims
from cachewhy_collector.diagnosis.sums import Rates
from cachewhy_collector.diagnosis.verdict import Cause, How

# A schema may take this many times the tokens of as much prose.
_SCHEMA_DENSITY = 1.3

# By finding.
Remedies = Mapping[str, Remedy]


class Workload:
    """The calls, and what is worked out from them once for all sets of remedies."""

    def __init__(self, calls: Sequence[Played], behaviours: Behaviours) -> None:
        self.calls, self.behaviours, self.trims = calls, behaviours, Trims(calls)
        tools = {pair for call in calls for pair in moves.tools(call)}
        self.all_tools_bytes = sum(size for _, size in tools)
        self.moved = cache(lambda finding, narrow: moves.MovedSizes(finding, calls, narrow=narrow))
        self.held_tools = cache(lambda: moves.held_tools(calls))


class After(NamedTuple):
    """What a call is like with the remedies."""

    # Tokens that stay in its conversation, and all that its prompt gained.
    kept: float
    gained: float
    rates: Rates | None


class Prompts:
    """Takes the calls in order."""

    def __init__(self, workload: Workload, remedies: Remedies, hopeful: bool) -> None:
        self.workload, self.remedies, self.hopeful = workload, remedies, hopeful
        self.behaviours = workload.behaviours
        # By finding.
        self._effects = effects = {id: self.behaviours[r.fix].effect for id, r in remedies.items()}
        self.longer = Effect.LONG_LIFETIME in effects.values()
        self._holds_model = Effect.FIRST_MODEL in effects.values()
        self._holds_tools = any(
            change.blame.source == TOOLS and self.has(change, Effect.ALL_TOOLS)
            for call in (workload.calls if Effect.ALL_TOOLS in effects.values() else ())
            for change in call.changes
        )
        wired = {finding: remedy for finding, remedy in remedies.items() if remedy.moves}
        # A string holds only the tools that the conversation itself has had.
        self.held = workload.held_tools() if Effect.ALL_TOOLS in map(effects.get, wired) else {}
        self.moved = [
            (workload.moved(finding, remedy.narrow), remedy)
            for finding, remedy in wired.items()
            if effects[finding] is not Effect.ALL_TOOLS
        ]
        # A marker that a finding asks for wins over one that comes with another fix.
        placed = sorted(remedies.items(), key=lambda r: (effects[r[0]] is not Effect.MARKERS, r[0]))
        self.unmarked = next((r.unmarked for _, r in placed if r.unmarked is not None), None)
        # The tokens ahead of a marker that is put inside what is one block now.
        self.split = max((remedy.split for remedy in remedies.values()), default=0)
        # Blocks that moved, and now stand in the head: their sizes, by their hashes.
        self.pinned: dict[int, int] = {}
        # The sizes of the sources that were taken out of the head, by finding.
        self.state: dict[str, int] = {}

    def has(self, change: PlayedChange, effect: Effect) -> bool:
        return self._effects.get(change.finding) is effect

    def grown(self, call: Played, before: After, mended: list[PlayedChange]) -> After:
        kept = 0.0
        if call.follows and call.verdict.cause is not Cause.COMPACTION:
            grown = sum([self._growth(change) for change in mended])
            kept = before.kept + grown * call.per_byte
        if call.parent and any(self.has(change, Effect.WHOLE_PROMPT) for change in mended):
            asked = call.entry.tokens_before(call.entry.last_reply).likely
            kept = before.gained + call.parent.prompt - asked
        gained, trims = kept + self.more_tools(call), self.workload.trims
        if (remedy := self.remedies.get(trims.finding(call))) and remedy.trim:
            gained += trims.growth(call, remedy.trim)
        for change in mended:
            blame, fix = change.blame, self.remedies[change.finding].fix
            if call.earlier and blame.how is How.MOVED:
                self.pinned[call.earlier.entry.hashes[blame.segment]] = blame.size
            elif blame.segment < call.entry.head and self.behaviours[fix].fix_class:
                self.state[change.finding] = blame.size
        return After(kept, gained, self._held_rates(call, before))

    def more_tools(self, call: Played) -> float:
        if not self._holds_tools:
            return 0
        own = call.entry.bytes_between(0, call.entry.tools)
        density = call.per_byte * (1 if self.hopeful else _SCHEMA_DENSITY)
        if self.held:
            return (sum(size for _, size in self.held[call]) - own) * density
        return (self.workload.all_tools_bytes - own) * density

    def _held_rates(self, call: Played, before: After) -> Rates | None:
        """A conversation that keeps its first model keeps that model's price."""
        if not (self._holds_model and call.parent and before.rates):
            return call.rates
        switched = any(
            blame.cause is Cause.PARAMETER and finding in self.remedies
            for finding, blame in call.obstacles.items()
        )
        return before.rates if switched or before.rates != call.parent.rates else call.rates

    def riding(self, call: Played) -> float:
        """The tokens of moved text that stand behind the last marker, or end the request."""
        sizes = [moved.sizes[call] for moved, own in self.moved if self.rides(call, moved, own)]
        return sum(sizes) * call.per_byte

    def rides(self, call: Played, moved: moves.MovedSizes, remedy: Remedy) -> bool:
        """Text that stays is still behind the marker of the request that brings it."""
        is_update = self.behaviours[remedy.fix].fix_class == "B" and call in moved.changed
        return remedy.moves == "rides" or (call.marked and (is_update or not call.follows))

    def _growth(self, change: PlayedChange) -> int:
        if (remedy := self.remedies[change.finding]).moves == "rides":
            return 0
        return self.behaviours[remedy.fix].growth(change.blame, remedy)
