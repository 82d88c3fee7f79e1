"""Prices one agent's calls again, as if some remedies had been applied.

Each call starts from what it really read. A remedy removes its finding's changes, so the read goes
on to the next change that is left. What it adds to the prompt is carried through the conversation.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from msgspec import Struct

from cachewhy_collector.diagnosis.advice import moves
from cachewhy_collector.diagnosis.advice.recommender import is_suspicion
from cachewhy_collector.diagnosis.advice.remedies import Remedy
from cachewhy_collector.diagnosis.advice.sample import Change, Played
from cachewhy_collector.diagnosis.advice.trims import Trims
from cachewhy_collector.diagnosis.causes import markers
from cachewhy_collector.diagnosis.causes.no_loss import UNREAD_WRITES
from cachewhy_collector.diagnosis.causes.obstacles import IMAGES
from cachewhy_collector.diagnosis.diff.alignment import TOOLS
from cachewhy_collector.diagnosis.sums import Rates
from cachewhy_collector.diagnosis.verdict import FIX_OF_CLASS, Blame, Cause, Fix, How

# The tags around a Layout's update or attachment, and a diff's context lines.
_WRAPPER_BYTES, _DIFF_CONTEXT_BYTES = 65, 200
# An age in buckets changes about once a week, where one in days changed daily.
_COARSE_SHARE = 1 / 7
# The tags around the text that a fix string sends with every request.
_RIDING_BYTES = 23
# A saving under this share of the loss is within the replay's error.
WORTHWHILE = 0.05
# A schema may take this many times the tokens of as much prose.
_SCHEMA_DENSITY = 1.3
_DAY_SECONDS = 86_400
# Stands in for a price that is not known, only to compare remedies.
_NOMINAL = 1e-6
_SNAPSHOTS = (Fix.FREEZE, Fix.APPEND)

# By finding.
Remedies = Mapping[str, Remedy]


class Totals(Struct):
    prompt_tokens: float = 0
    read_tokens: float = 0
    # What the calls with a price cost, and the others at a nominal price.
    dollars: float = 0
    nominal: float = 0

    @classmethod
    def of(cls, weighted: Iterable[tuple["Totals", float]]) -> "Totals":
        parts = [[getattr(t, n) * weight for n in cls.__struct_fields__] for t, weight in weighted]
        return cls(*map(sum, zip(*parts, strict=True)))

    @property
    def hit_rate(self) -> float:
        return self.read_tokens / self.prompt_tokens

    @property
    def spend(self) -> float:
        return self.dollars + self.nominal


class Replay:
    def __init__(self, calls: Sequence[Played]) -> None:
        self.calls, self.trims = calls, Trims(calls)
        # What each finding cost these calls, in the units of `Totals.spend`.
        self.lost = defaultdict[str, float](float)
        for call in calls:
            rates = _rates(call)
            blames = {**{change.finding: change.blame for change in call.changes}, **call.obstacles}
            for finding, blame in blames.items():
                self.lost[finding] += blame.lost_tokens * (rates.input - rates.read)
        tools = {pair for call in calls for pair in moves.tools(call)}
        self.all_tools_bytes = sum(size for _, size in tools)
        self.moved = cache(lambda finding, narrow: moves.Moved(finding, calls, narrow=narrow))
        self.held_tools = cache(lambda: moves.held_tools(calls))
        self._run = cache(lambda fixed, hopeful: _Run(self, dict(fixed), hopeful).totals())
        self.observed = self.run({})

    def run(self, remedies: Remedies, *, hopeful: bool = True) -> Totals:
        """Where hashes cannot show what a remedy would do, `hopeful` takes the better case."""
        return self._run(frozenset(remedies.items()), hopeful)


class _After(NamedTuple):
    """What a call is like with the remedies."""

    # Tokens that stay in its conversation, and all that its prompt gained.
    kept: float
    gained: float
    rates: Rates | None


_AS_IT_WAS = _After(0, 0, None)


class _Run:
    def __init__(self, replay: Replay, remedies: Remedies, hopeful: bool) -> None:
        self._replay, self._remedies, self._hopeful = replay, remedies, hopeful
        fixes = {remedy.fix for remedy in remedies.values()}
        self._longer, self._holds_setting = Fix.EXTEND_TTL in fixes, Fix.HOLD_PARAMETER in fixes
        self._holds_tools = any(
            change.blame.source == TOOLS and self._fix(change) is Fix.HOLD_TOOLS
            for call in (replay.calls if Fix.HOLD_TOOLS in fixes else ())
            for change in call.changes
        )
        wired = {finding: remedy for finding, remedy in remedies.items() if remedy.moves}
        # A string holds only the tools that the conversation itself has had.
        self._held = (
            replay.held_tools() if Fix.HOLD_TOOLS in [r.fix for r in wired.values()] else {}
        )
        self._moved = [
            (replay.moved(finding, remedy.narrow), remedy)
            for finding, remedy in wired.items()
            if remedy.fix is not Fix.HOLD_TOOLS
        ]
        # A marker that a finding asks for wins over one that comes with another fix.
        placed = sorted(remedies.items(), key=lambda r: (r[1].fix is not Fix.PLACE_MARKER, r[0]))
        self._unmarked = next((r.unmarked for _, r in placed if r.unmarked is not None), None)
        # The tokens ahead of a marker that is put inside what is one block now.
        self._split = max((remedy.split for remedy in remedies.values()), default=0)
        self._after: dict[Played | None, _After] = {}
        # Blocks that moved, and now stand in the head: their sizes, by their hashes.
        self._pinned: dict[int, int] = {}
        # The sizes of the sources that were taken out of the head, by finding.
        self._state: dict[str, int] = {}

    def totals(self) -> Totals:
        totals = Totals()
        for call in self._replay.calls:
            before = self._after.get(call.parent, _AS_IT_WAS)
            mended = [change for change in call.changes if change.finding in self._remedies]
            after = self._after[call] = self._grown(call, before, mended)
            prompt = max(call.prompt + after.gained, 1)
            read = min(self._read(call, before, after, mended), prompt)
            riding = 0.0
            if self._moved:
                read, riding = self._short_of_moved(call, read), self._riding(call)
                prompt += _RIDING_BYTES * call.per_byte * bool(riding)
            cost = self._cost(call, after.rates, prompt, read, riding)
            totals.prompt_tokens += prompt
            totals.read_tokens += read
            totals.dollars += cost if after.rates else 0
            totals.nominal += 0 if after.rates else cost
        return totals

    def _riding(self, call: Played) -> float:
        """The tokens of moved text that stand behind the last marker, or end the request."""
        sizes = [moved.sizes[call] for moved, remedy in self._moved if _rides(call, moved, remedy)]
        return sum(sizes) * call.per_byte

    def _short_of_moved(self, call: Played, read: float) -> float:
        """Moved text is read only where it stays, and only by its own conversation."""
        old, unread = call.earlier, 0.0
        goes_on = call.follows and call.verdict.cause is not Cause.COMPACTION
        for moved, remedy in self._moved:
            if not goes_on or _rides(old or call, moved, remedy):
                size = moved.sizes.get(old, moved.sizes[None]) * call.per_byte
                unread += min(max(read - moved.offset * call.per_byte, 0), size)
        return call.rounded(max(read - unread, 0)) if unread else read

    def _fix(self, change: Change) -> Fix | None:
        return remedy.fix if (remedy := self._remedies.get(change.finding)) else None

    def _grown(self, call: Played, before: _After, mended: list[Change]) -> _After:
        kept = 0.0
        if call.follows and call.verdict.cause is not Cause.COMPACTION:
            grown = sum(
                [_growth(change.blame, self._remedies[change.finding]) for change in mended]
            )
            kept = before.kept + grown * call.per_byte
        if call.parent and any(self._fix(change) is Fix.INHERIT for change in mended):
            asked = call.entry.tokens_before(call.entry.last_reply).likely
            kept = before.gained + call.parent.prompt - asked
        gained, trims = kept + self._more_tools(call), self._replay.trims
        if (remedy := self._remedies.get(trims.finding(call))) and remedy.trim:
            gained += trims.growth(call, remedy.trim)
        for change in mended:
            blame = change.blame
            if call.earlier and blame.how is How.MOVED:
                self._pinned[call.earlier.entry.hashes[blame.segment]] = blame.size
            elif blame.segment < call.entry.head and self._fix(change) in FIX_OF_CLASS.values():
                self._state[change.finding] = blame.size
        return _After(kept, gained, self._held_rates(call, before))

    def _more_tools(self, call: Played) -> float:
        if not self._holds_tools:
            return 0
        own = call.entry.bytes_between(0, call.entry.tools)
        density = call.per_byte * (1 if self._hopeful else _SCHEMA_DENSITY)
        if self._held:
            return (sum(size for _, size in self._held[call]) - own) * density
        return (self._replay.all_tools_bytes - own) * density

    def _held_rates(self, call: Played, before: _After) -> Rates | None:
        """A conversation that keeps its first model keeps that model's price."""
        if not (self._holds_setting and call.parent and before.rates):
            return call.rates
        switched = any(
            blame.cause is Cause.PARAMETER and finding in self._remedies
            for finding, blame in call.obstacles.items()
        )
        return before.rates if switched or before.rates != call.parent.rates else call.rates

    def _read(self, call: Played, before: _After, after: _After, mended: list[Change]) -> float:
        # Steady text that is moved ahead gets a marker of its own.
        reordered = self._split > 0 or any(self._fix(c) is Fix.REORDER for c in mended)
        marks = reordered or self._unmarked is not None
        placed = marks and not reordered and call.marked and call.earlier is not None
        trims = self._replay.trims
        trim = remedy.trim if (remedy := self._remedies.get(trims.finding(call))) else None
        if not all(self._is_lifted(call, *each, marks) for each in call.obstacles.items()):
            return call.read
        if not (placed or mended or call.verdict.lost_tokens or call.obstacles):
            read = self._undisturbed(call, before)
        else:
            whole = (
                self._placed(call, before, None) if placed else self._whole(call, before, mended)
            )
            read, unspoilt = 0.0, 1.0
            for change in call.changes:
                share = unspoilt * self._surviving(call, change)
                reach = self._placed(call, before, change) if placed else change.read
                read, unspoilt = read + share * min(reach, whole), unspoilt - share
            read += unspoilt * whole
        cut = trims.read(call, trim) if trim else None
        return read if cut is None else min(read, cut)

    def _is_lifted(self, call: Played, finding: str, blame: Blame, marks: bool) -> bool:
        if (remedy := self._remedies.get(finding)) is None:
            return blame.fix is Fix.PLACE_MARKER and marks
        if remedy.fix is Fix.NONE:
            return True
        doubtful = is_suspicion(blame, call.rule) or blame.source == IMAGES
        return blame.fix is not Fix.NONE and (self._hopeful or not doubtful)

    def _undisturbed(self, call: Played, before: _After) -> float:
        """It reads what it did, and what the remedies added to that."""
        if call.parent and call.verdict.cause is not Cause.COMPACTION:
            return call.read + before.gained * bool(call.read)
        entry, read = call.entry, call.read + self._more_tools(call) * bool(call.read)
        ahead = call.read / call.per_byte if call.per_byte else 0
        for at, segment in enumerate(entry.hashes if self._pinned and call.earlier else ()):
            size = self._pinned.get(segment)
            if size and entry.bytes_between(0, at + 1) > ahead + size / 2:
                read += size * call.per_byte
        return read

    def _whole(self, call: Played, before: _After, mended: list[Change]) -> float:
        """What it reads with nothing in the way, under the application's own markers."""
        unread = any(blame.source == UNREAD_WRITES for blame in call.obstacles.values())
        attributed = (call.obstacles or call.changes) and not unread
        whole: float = call.read + call.verdict.lost_tokens * bool(attributed)
        if not call.parent:
            return whole + self._more_tools(call) * bool(whole)
        if mended:  # The source may have shrunk, and now stays as it was.
            old = call.parent.entry
            stored = markers.stored(old, call.shared)
            sent = old.tokens_before(call.shared).likely if stored is None else stored
            whole = max(whole, call.rounded(sent))
        return whole + before.gained * bool(whole)

    def _placed(self, call: Played, before: _After, change: Change | None) -> float:
        """What it reads up to a change, with a marker behind the head and one in the history."""
        old = (call.earlier or call).entry
        longer = self._longer or call.lives_long
        lifetime = call.rule.long_ttl_seconds if longer else call.rule.ttl_seconds
        if not call.read and lifetime and (call.verdict.idle_seconds or 0) > lifetime:
            return 0
        end = min(call.shared, change.blame.segment) if change else call.shared
        last = len(old.kinds) - (self._unmarked or 0)
        if old.head < last <= end:
            return call.rounded(old.tokens_before(last).likely + before.gained)
        if end < old.head and (call.changes or not (self._state and self._hopeful)):
            return min(call.read, old.tokens_before(end).high)
        head = old.tokens_before(old.head)
        if end >= old.head and not call.changes and head.is_near(call.read):
            return call.read + self._more_tools(call)
        # Another conversation's own state stands behind the steady text, which has its marker.
        apart = not call.follows and old.head_key != call.entry.head_key
        state = sum(self._state.values()) * call.per_byte * apart
        return call.rounded(head.likely - state + self._more_tools(call))

    def _surviving(self, call: Played, change: Change) -> float:
        """The share of such changes that still happen."""
        fix, times = self._fix(change), (call.call.started, call.verdict.idle_seconds)
        if fix is Fix.COARSEN and "age" in change.blame.values:
            return 0 if self._hopeful else _COARSE_SHARE
        if fix is Fix.COARSEN:
            now, idle = (time or 0 for time in times)
            return now // _DAY_SECONDS != (now - idle) // _DAY_SECONDS
        if fix is Fix.HOLD_TOOLS and self._held:
            return self._held[call] != self._held.get(call.parent)
        if fix is Fix.HOLD_TOOLS and call.earlier and not call.follows:
            return call.earlier.verdict.agent != call.verdict.agent  # Those tools are another's.
        if fix in _SNAPSHOTS and call.verdict.cause is Cause.COMPACTION:
            return 1  # It takes a fresh snapshot.
        return fix is None

    def _cost(
        self, call: Played, priced: Rates | None, prompt: float, read: float, riding: float
    ) -> float:
        rule, entry, rates = call.rule, call.entry, priced or _rates(call)
        # What lies behind the last marker is plain input, and the rest of the unread is written.
        plain: float = call.prompt - call.read - call.written
        if call.marked and self._split:
            plain = max(prompt - self._split, 0)
        elif call.marked and self._unmarked is not None:
            last = max(len(entry.kinds) - self._unmarked, entry.head)
            plain = call.prompt - entry.tokens_before(last).likely
            plain = plain if prompt - plain >= rule.minimum_tokens else prompt
        plain = min(plain + riding, prompt - read)
        longer = self._longer and rule.long_ttl_seconds
        write = max(rates.write, rates.input * rule.long_write_factor) if longer else rates.write
        return read * rates.read + plain * rates.input + (prompt - read - plain) * write


def _rides(call: Played, moved: moves.Moved, remedy: Remedy) -> bool:
    """Text that stays is still behind the marker of the request that brings it."""
    is_new = not call.follows or (remedy.fix is Fix.APPEND and call in moved.changed)
    return remedy.moves == "rides" or (call.marked and is_new)


def _growth(blame: Blame, remedy: Remedy) -> int:
    """How many bytes longer the prompt is from here on, for the fix."""
    in_place = blame.added_bytes - blame.removed_bytes
    match remedy.fix:
        case _ if remedy.moves == "rides":
            return 0
        case Fix.APPEND if remedy.moves:
            whole = blame.added_bytes if remedy.narrow or not blame.address else blame.address.size
            return whole + _WRAPPER_BYTES - in_place
        case Fix.APPEND:
            diff = blame.added_bytes + blame.removed_bytes + _DIFF_CONTEXT_BYTES
            return (diff if 2 * diff < blame.size else blame.size) + _WRAPPER_BYTES - in_place
        case Fix.ATTACH if blame.added_bytes:
            return blame.added_bytes + _WRAPPER_BYTES - in_place
        case Fix.BATCH_TRIM | Fix.REORDER | Fix.PLACE_MARKER | Fix.NONE:
            return 0
    return 0 if remedy.once else -in_place


def _rates(call: Played) -> Rates:
    return call.rates or Rates(1, 0.1, call.rule.write_factor).times(_NOMINAL)
