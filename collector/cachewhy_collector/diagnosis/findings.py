"""Groups losses by service, cause and source, and picks each group's fix from all its evidence."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from hashlib import blake2b

from msgspec import Struct

from cachewhy.call import Call
from cachewhy.outline import FixClass
from cachewhy_collector.diagnosis.verdict import FIX_OF_CLASS, Blame, Cause, Fix, Verdict, labelled

_CLASS_OF_FIX = {fix: fix_class for fix_class, fix in FIX_OF_CLASS.items()}


class Example(Struct, array_like=True):
    """One occurrence of a finding."""

    call: str
    host: str
    model: str
    evidence: str
    blame: Blame


class Tally(Struct, kw_only=True):
    """Occurrences of one finding that point to the same fix."""

    finding: str
    service: str
    cause: Cause
    vote: Fix
    calls: int
    lost_tokens: int
    # The cost of the tokens that have a price, and how many have none.
    cost: float
    unpriced_tokens: int
    estimated: bool
    # The key or tool that changed, if it was the same one each time. Otherwise empty.
    detail: str
    first_seen: float | None
    last_seen: float | None
    latest: Example

    def absorb(self, later: "Tally") -> None:
        self.calls += later.calls
        self.lost_tokens += later.lost_tokens
        self.cost += later.cost
        self.unpriced_tokens += later.unpriced_tokens
        self.estimated |= later.estimated
        self.detail = self.detail if self.detail == later.detail else ""
        self.last_seen, self.latest = later.last_seen, later.latest


class Finding(Struct, kw_only=True):
    id: str
    service: str
    cause: Cause
    source: str
    fix: Fix
    fix_class: FixClass | None
    # The class was set by the user, not inferred.
    declared: bool
    votes: dict[Fix, int]
    calls: int
    lost_tokens: int
    # None if no lost token has a price.
    cost: float | None
    unpriced_tokens: int
    estimated: bool
    locations: list[str]
    first_seen: float | None
    last_seen: float | None
    example: Example


def finding_id(service: str, cause: Cause, source: str) -> str:
    return blake2b(f"{service}\n{cause}\n{source}".encode(), digest_size=8).hexdigest()


def tallies(call: Call, verdict: Verdict, token_cost: float | None) -> Iterator[Tally]:
    for blame in verdict.blames():
        yield Tally(
            finding=finding_id(call.service, verdict.cause, blame.source),
            service=call.service,
            cause=verdict.cause,
            vote=blame.fix,
            calls=1,
            lost_tokens=blame.lost_tokens,
            cost=blame.lost_tokens * (token_cost or 0),
            unpriced_tokens=blame.lost_tokens if token_cost is None else 0,
            estimated=verdict.estimated,
            detail=blame.detail or "",
            first_seen=call.started,
            last_seen=call.started,
            latest=Example(call.id, call.host, call.served_model, verdict.evidence, blame),
        )


def findings(found: Iterable[Tally], classes: Mapping[str, FixClass] = {}) -> list[Finding]:
    """The dearest first. `classes` holds the user's corrections, by finding id."""
    groups: dict[str, list[Tally]] = defaultdict(list)
    for tally in found:
        groups[tally.finding].append(tally)
    merged = (_finding(group, classes.get(id)) for id, group in groups.items())
    return sorted(merged, key=lambda f: (-(f.cost or 0), -f.lost_tokens, -f.calls, f.id))


def choose_fix(votes: Mapping[Fix, int]) -> Fix:
    """`votes` counts the occurrences that pointed to each fix."""
    tally = Counter(votes)
    # Content for one turn arrives looking like state, and shows what it is only when it leaves.
    arrivals = min(tally[Fix.ATTACH], tally[Fix.APPEND])
    tally.update({Fix.ATTACH: arrivals, Fix.APPEND: -arrivals})
    # A wrong freeze leaves the model with stale state, so every change must have been an echo.
    if votes.get(Fix.APPEND):
        tally[Fix.APPEND] += tally.pop(Fix.FREEZE, 0)
    return max(sorted(tally), key=tally.__getitem__)


def _finding(group: list[Tally], corrected: FixClass | None) -> Finding:
    group.sort(key=lambda tally: tally.last_seen or 0)
    votes: Counter[Fix] = Counter()
    for tally in group:
        votes[tally.vote] += tally.calls
    last, details = group[-1], {tally.detail for tally in group}
    blame = last.latest.blame
    declared = corrected or blame.fix_class
    fix = FIX_OF_CLASS[declared] if declared else choose_fix(votes)
    lost, unpriced = sum(t.lost_tokens for t in group), sum(t.unpriced_tokens for t in group)
    located = next((t.latest.blame for t in reversed(group) if t.latest.blame.locations), blame)
    return Finding(
        id=last.finding,
        service=last.service,
        cause=last.cause,
        source=labelled(blame.name, details.pop() if len(details) == 1 else None),
        fix=fix,
        fix_class=_CLASS_OF_FIX.get(fix),
        declared=declared is not None,
        votes=dict(votes),
        calls=sum(votes.values()),
        lost_tokens=lost,
        cost=sum(tally.cost for tally in group) if unpriced < lost else None,
        unpriced_tokens=unpriced,
        estimated=any(tally.estimated for tally in group),
        locations=[str(location) for location in located.locations],
        first_seen=min((t.first_seen for t in group if t.first_seen is not None), default=None),
        last_seen=last.last_seen,
        example=last.latest,
    )
