"""Runs diagnosed calls through a model of their cache, as if some fixes had been made.

Each call starts from what it really read. A fix removes its source's changes, so the read goes on
to the next change that is left. What a fix adds to the prompt is carried through the conversation.
"""

from collections.abc import Mapping, Sequence
from functools import cache

from msgspec import Struct

from cachewhy.model.call import Call
from cachewhy_collector.diagnosis.advice.recommender import is_suspicion
from cachewhy_collector.diagnosis.advice.tally import finding_of
from cachewhy_collector.diagnosis.budget import UNCOUNTED
from cachewhy_collector.diagnosis.causes import markers
from cachewhy_collector.diagnosis.causes.no_loss import UNREAD_WRITES
from cachewhy_collector.diagnosis.causes.obstacles import IMAGES
from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.rules import Rule
from cachewhy_collector.diagnosis.sums import Rates
from cachewhy_collector.diagnosis.verdict import Blame, Cause, Fix, How, Relation, Verdict

# The tags around a Layout's update or attachment, and a diff's context lines.
_WRAPPER_BYTES, _DIFF_CONTEXT_BYTES = 65, 200
# An age in buckets changes about once a week, where one in days changed daily.
_COARSE_SHARE = 1 / 7


class Sampled(Struct):
    call: Call
    verdict: Verdict
    rule: Rule
    rates: Rates | None


class Totals(Struct):
    prompt_tokens: float = 0
    read_tokens: float = 0
    # For ranking fixes: dollars, with a nominal price for calls that have none.
    spend: float = 0
    dollars: float | None = None

    @property
    def hit_rate(self) -> float:
        return self.read_tokens / self.prompt_tokens


class _Change(Struct):
    finding: str
    blame: Blame
    # What the call reads if this is the first change left.
    read: float
    # The hash of the segment, if it moved unchanged.
    moved: int | None


class _Simulated:
    """What a simulation needs of one call, worked out once."""

    def __init__(self, sampled: Sampled, earlier: Entry | None) -> None:
        call, verdict, self.rule = sampled.call, sampled.verdict, sampled.rule
        self.entry = entry = Entry(call, self.rule)
        self.verdict, self.rates = verdict, sampled.rates
        self.prompt, self.read = call.usage.prompt_tokens or 0, entry.read
        self.per_byte = self.prompt / (entry.size or 1)
        self.reusable = self.read + verdict.lost_tokens
        self.marked = markers.uses_markers(entry)
        self.parent = verdict.earlier_call if verdict.relation is Relation.PARENT else None
        # What stands in the way besides the changes, by finding.
        own = (verdict.blame, *verdict.further) if verdict.blame else verdict.further
        self.obstacles = {finding_of(call, verdict, b): b for b in own}
        self.wasted_write = bool(verdict.blame and verdict.blame.source == UNREAD_WRITES)
        self.changes = [
            _Change(
                finding_of(call, verdict, change),
                change,
                self._read_up_to(change, earlier or entry),
                earlier.hashes[change.segment] if earlier and change.how is How.MOVED else None,
            )
            for change in verdict.changes
        ]

    def _read_up_to(self, change: Blame, earlier: Entry) -> float:
        offset, first = change.offset, self.verdict.changes[0].offset
        if self.marked:
            ends = [marker.end for marker in markers.markers(earlier)]
            sizes = [earlier.bytes_between(0, end) for end in ends]
            offset, first = (
                max((s for s in sizes if s <= at), default=0) for at in (offset, first)
            )
        # The real read is exact at the first change, unless something else kept it lower.
        known = self.verdict.cause is Cause.DRIFT
        read = self.read + (offset - first) * self.per_byte if known else offset * self.per_byte
        block = self.rule.block_tokens or 1
        return min(max(read // block * block, self.read), self.reusable)


class Simulation:
    def __init__(self, sample: Sequence[Sampled]) -> None:
        self._calls: list[_Simulated] = []
        entries: dict[str | None, Entry] = {}
        for sampled in sample:
            if sampled.verdict.cause not in UNCOUNTED:
                self._calls.append(_Simulated(sampled, entries.get(sampled.verdict.earlier_call)))
                entries[sampled.call.id] = self._calls[-1].entry
        # The findings that these calls have a part in.
        self.findings = {change.finding for call in self._calls for change in call.changes}
        self.findings |= {finding for call in self._calls for finding in call.obstacles}
        # Their fix takes markers away, and so must not have other calls write more.
        self._unread = {f for call in self._calls if call.wasted_write for f in call.obstacles}
        self.run = cache(self._run)
        self.observed = self.run(frozenset(), hopeful=True)

    def beside(self, finding: str) -> set[str]:
        """The findings that stand in the way of every call that has this one."""
        own = (c for c in self._calls if finding in (*c.obstacles, *(x.finding for x in c.changes)))
        return set.intersection(*(set(call.obstacles) for call in own))

    def _run(self, fixed: frozenset[tuple[str, Fix]], *, hopeful: bool) -> Totals:
        fixes, totals = dict(fixed), Totals()
        kinds = {fix for finding, fix in fixed if finding not in self._unread}
        carried: dict[str | None, float] = {}
        pinned: dict[int, int] = {}
        static: dict[str, int] = {}
        for call in self._calls:
            mended = [change for change in call.changes if change.finding in fixes]
            if call.parent and call.verdict.cause is not Cause.COMPACTION:
                inherited = carried.get(call.parent, 0)
                grown = sum(_growth(change, fixes[change.finding]) for change in mended)
                extra = inherited + call.per_byte * grown
                read = _read(call, fixes, inherited, hopeful)
            else:
                extra = 0.0
                read = _opening_read(call, _read(call, fixes, 0, hopeful), pinned, static, hopeful)
            for change in mended:
                if change.moved is not None:
                    pinned[change.moved] = change.blame.size
                elif change.blame.segment < call.entry.head:
                    model = call.entry.call.model
                    static[model] = min(change.blame.offset, static.get(model, change.blame.offset))
            carried[call.entry.call.id] = extra
            prompt = max(call.prompt + extra, 1)
            unmarked = call.wasted_write and not call.obstacles.keys().isdisjoint(fixes)
            _add(totals, call, prompt, min(read, prompt), kinds, unmarked=unmarked)
        return totals


def _growth(change: _Change, fix: Fix) -> int:
    """How many bytes longer the prompt is from here on, for the fix."""
    blame = change.blame
    in_place = blame.added_bytes - blame.removed_bytes
    match fix:
        case Fix.APPEND:
            diff = blame.added_bytes + blame.removed_bytes + _DIFF_CONTEXT_BYTES
            return (diff if 2 * diff < blame.size else blame.size) + _WRAPPER_BYTES - in_place
        case Fix.ATTACH if blame.added_bytes:
            return blame.added_bytes + _WRAPPER_BYTES - in_place
        case Fix.BATCH_TRIM | Fix.REORDER:
            return 0
    return -in_place


def _read(call: _Simulated, fixes: Mapping[str, Fix], inherited: float, hopeful: bool) -> float:
    """The expected read. A fix that only makes a change rarer leaves a share of its loss."""
    if not call.verdict.lost_tokens or call.wasted_write:
        return call.read + inherited * bool(call.read)
    for finding, blame in call.obstacles.items():
        doubtful = is_suspicion(blame, call.rule) or blame.source == IMAGES
        if finding not in fixes or blame.fix is Fix.NONE or (doubtful and not hopeful):
            return call.read
    read, unspoilt = 0.0, 1.0
    for change in call.changes:
        share = unspoilt * _surviving(call, change, fixes.get(change.finding), hopeful)
        read, unspoilt = read + share * change.read, unspoilt - share
    attributed = call.obstacles or call.changes
    return read + unspoilt * (call.reusable + inherited) if attributed else call.read


def _surviving(call: _Simulated, change: _Change, fix: Fix | None, hopeful: bool) -> float:
    """The share of such changes that still happen."""
    if fix is Fix.COARSEN:
        return _COARSE_SHARE if "age" in change.blame.values and not hopeful else 0
    if fix is Fix.BATCH_TRIM:  # Cutting half of the history at a time.
        history = call.entry.history_size
        return min(1, 2 * change.blame.removed_bytes / max(history, 1))
    return 0 if fix else 1


def _opening_read(
    call: _Simulated,
    read: float,
    pinned: Mapping[int, int],
    static: Mapping[str, int],
    hopeful: bool,
) -> float:
    """A conversation that starts, or starts over, takes fresh snapshots that may differ."""
    if not call.verdict.earlier_call or call.verdict.lost_tokens:
        return read
    entry = call.entry
    if (offset := static.get(entry.call.model)) is not None:
        read = (max if hopeful else min)(read, offset * call.per_byte)
    ahead: float = read / call.per_byte if call.per_byte else 0
    for position, segment in enumerate(entry.hashes if pinned else ()):
        if segment in pinned and entry.bytes_between(0, position + 1) > ahead + pinned[segment] / 2:
            read += pinned[segment] * call.per_byte
    return read


def _add(
    totals: Totals, call: _Simulated, prompt: float, read: float, fixes: set[Fix], *, unmarked: bool
) -> None:
    rule, usage = call.rule, call.entry.call.usage
    rates = call.rates or Rates(1e-6, 1e-7, 1e-6 * rule.write_factor)
    # What lay behind the last marker stays plain input, and the rest of the unread is written.
    plain: float = call.prompt - call.read - (usage.cache_write_tokens or 0)
    if call.marked and Fix.PLACE_MARKER in fixes and prompt >= rule.minimum_tokens:
        plain = 0
    plain = min(plain, prompt - read) if call.marked and not unmarked else prompt - read
    longer = Fix.EXTEND_TTL in fixes and rule.long_ttl_seconds
    write_rate = rates.input * rule.long_write_factor if longer else rates.write
    cost = read * rates.read + plain * rates.input + (prompt - read - plain) * write_rate
    totals.prompt_tokens += prompt
    totals.read_tokens += read
    totals.spend += cost
    if call.rates:
        totals.dollars = (totals.dollars or 0) + cost
