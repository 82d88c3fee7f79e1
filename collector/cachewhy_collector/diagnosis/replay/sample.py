"""Chooses the calls to replay, and works out once what the replay needs of each."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from msgspec import Struct

from cachewhy.model.call import Call
from cachewhy_collector.diagnosis.budget import UNCOUNTED
from cachewhy_collector.diagnosis.causes import markers
from cachewhy_collector.diagnosis.entry import Entry, common_prefix
from cachewhy_collector.diagnosis.rules import Rule
from cachewhy_collector.diagnosis.sums import Rates
from cachewhy_collector.diagnosis.tally import finding_of
from cachewhy_collector.diagnosis.verdict import Blame, Cause, Relation, Verdict

SAMPLE_CALLS, LEAST_CALLS = 2000, 300
# Pricing takes about as many runs as the square of the findings. So many get the whole sample.
_FEW_FINDINGS = 4

_Id = TypeVar("_Id")


class Sampled(Struct):
    call: Call
    verdict: Verdict
    rule: Rule
    rates: Rates | None


class PlayedChange(Struct):
    finding: str
    blame: Blame
    # What the call reads if this is the first change left.
    read: float


class Played:
    """A call, linked to the earlier one that it was compared with if the sample has that."""

    def __init__(self, sampled: Sampled, earlier: "Played | None") -> None:
        call, verdict = self.call, self.verdict = sampled.call, sampled.verdict
        self.rule, self.rates, self.earlier = sampled.rule, sampled.rates, earlier
        self.entry = entry = Entry(call, sampled.rule)
        self.prompt, self.read = entry.total, entry.read
        self.written = min(call.usage.cache_write_tokens or 0, self.prompt - self.read)
        self.per_byte = (self.prompt + (call.caching.cleared_tokens or 0)) / (entry.size or 1)
        self.marked = markers.uses_markers(entry)
        asked = [call.caching.ttl_seconds, *(m.ttl_seconds for m in call.caching.markers)]
        self.lives_long = bool(self.rule.long_ttl_seconds) and self.rule.long_ttl_seconds in asked
        self.follows = verdict.relation is Relation.PARENT
        self.parent = earlier if self.follows else None
        own = (verdict.blame, *verdict.further) if verdict.blame else verdict.further
        # What stands in the way besides the changes, by finding.
        self.obstacles = {finding_of(call, verdict, blame): blame for blame in own}
        self.changes = [
            PlayedChange(finding_of(call, verdict, blame), blame, self._read_up_to(blame))
            for blame in verdict.changes
        ]
        self.findings = {*self.obstacles, *(change.finding for change in self.changes)}
        # How many of the earlier call's segments it would open with, were its changes mended.
        self.shared = self._shared(earlier.entry) if earlier else 0

    def rounded(self, tokens: float) -> float:
        block = self.rule.block_tokens or 1
        return tokens // block * block * (tokens >= self.rule.minimum_tokens)

    def _read_up_to(self, change: Blame) -> float:
        old = self.earlier.entry if self.earlier else self.entry
        offset, first = change.offset, self.verdict.changes[0].offset
        if self.marked:
            sizes = [old.bytes_between(0, marker.end) for marker in markers.markers(old)]
            offset, first = (
                max((size for size in sizes if size <= at), default=0) for at in (offset, first)
            )
        # The real read is exact at the first change, unless something else kept it lower.
        if self.verdict.cause in (Cause.DRIFT, Cause.COMPACTION) and (self.read or offset == first):
            return max(self.rounded(self.read + (offset - first) * self.per_byte), self.read)
        return max(self.rounded(offset * self.per_byte), self.read)

    def _shared(self, old: Entry) -> int:
        new = self.entry
        if new.history_is_held:
            return len(old.kinds)
        if not self.changes:
            return old.shared_prefix(new)
        if any(change.blame.segment >= old.head for change in self.changes):
            return len(old.kinds) if self.follows else len(old.kinds) - 1
        return old.head + common_prefix(old.hashes[old.head :], new.hashes[new.head :])


class Chosen(NamedTuple, Generic[_Id]):
    ids: list[_Id]
    # Those that are there for their own sake, and not only for their conversation's.
    seeds: list[_Id]
    # The limit left some of the agent's calls out.
    is_cut: bool


def choose(
    leading: Callable[[int], Mapping[_Id, str]],
    within: Callable[[set[str]], Iterable[_Id]],
    limit: int,
) -> Chosen[_Id]:
    """Half of the limit goes to an agent's leading calls, and the rest to their conversations.

    `leading` gives the conversations of so many calls, by id, and `within` the ids of some
    conversations' calls. Both start with the most wanted.
    """
    seeds = leading(limit // 2)
    others = [id for id in within(set(seeds.values())) if id not in seeds]
    return Chosen([*seeds, *others][:limit], [*seeds], len(seeds) == limit // 2)


def played(sample: Iterable[Sampled]) -> list[Played]:
    """Those with usable counts. The sample is in the order that its calls started."""
    found: dict[str | None, Played] = {}
    for each in sample:
        if each.verdict.cause not in UNCOUNTED:
            found[each.call.id] = Played(each, found.get(each.verdict.earlier_call))
    return list(found.values())


def affordable(calls: Sequence[Played], findings: int) -> list[Played]:
    """The latest conversations, whole, and the fewer the more findings there are to price."""
    room = max(SAMPLE_CALLS * _FEW_FINDINGS**2 // max(findings, 1) ** 2, LEAST_CALLS)
    kept = set()
    for name, count in Counter(call.verdict.conversation for call in reversed(calls)).items():
        if room > 0:
            kept.add(name)
            room -= count
    return [call for call in calls if call.verdict.conversation in kept]
