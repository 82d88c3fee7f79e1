"""A finding: the losses of one service, cause and source, with the fix for them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from msgspec import Struct

from cachewhy.model.outline import FixClass
from cachewhy_collector.diagnosis.advice.recommender import recommend
from cachewhy_collector.diagnosis.advice.tally import Example, Tally, agent_of
from cachewhy_collector.diagnosis.advice.texts import Advice, advise
from cachewhy_collector.diagnosis.causes.no_loss import SEVERAL_KEYS
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.verdict import FIX_OF_CLASS, Cause, Fix, labelled

_CLASS_OF_FIX = {fix: fix_class for fix_class, fix in FIX_OF_CLASS.items()}


class Finding(Struct, kw_only=True):
    id: str
    service: str
    # The agent's id and name. Both are empty for a finding of the whole service.
    agent: str
    agent_name: str
    cause: Cause
    source: str
    fix: Fix
    fix_class: FixClass | None
    # The class was set by the user, not inferred.
    declared: bool
    advice: Advice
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

    @property
    def is_several_keys(self) -> bool:
        return self.example.blame.source == SEVERAL_KEYS


def findings(
    tallies: Iterable[Tally],
    rules: Rules,
    written: Mapping[tuple[str, str], int],
    classes: Mapping[str, FixClass] = {},
    names: Mapping[tuple[str, str], str] = {},
) -> list[Finding]:
    """The dearest first.

    `written` has the tokens written to the cache, by service and model, and `classes` the user's
    corrections, by finding id.
    """
    groups: dict[str, list[Tally]] = defaultdict(list)
    for tally in tallies:
        groups[tally.finding].append(tally)
    merged = [_finding(group, rules, written, classes.get(id)) for id, group in groups.items()]
    for finding in merged:
        finding.agent_name = names.get((finding.service, finding.agent), "")
    return sorted(merged, key=lambda f: (-(f.cost or 0), -f.lost_tokens, -f.calls, f.id))


def _finding(
    group: list[Tally],
    rules: Rules,
    written: Mapping[tuple[str, str], int],
    corrected: FixClass | None,
) -> Finding:
    group.sort(key=lambda tally: (tally.last_seen or 0, tally.latest.call))
    last, details = group[-1], {tally.detail for tally in group}
    # An occurrence that points to a fix says more than one that points to none.
    example = next((t for t in reversed(group) if t.vote is not Fix.NONE), last).latest
    blame = example.blame
    rule = rules.find(example.host, example.model, example.format)
    votes: Counter[Fix] = Counter()
    losses: Counter[Fix] = Counter()
    for tally in group:
        votes[tally.vote] += tally.calls
        losses[tally.vote] += tally.lost_tokens
    declared = corrected or blame.fix_class
    chosen = recommend(votes, losses, written.get((last.service, example.model), 0), rule, declared)
    source = labelled(blame.name, details.pop() if len(details) == 1 else None)
    lost, unpriced = losses.total(), sum(tally.unpriced_tokens for tally in group)
    located = next((t.latest.blame for t in reversed(group) if t.latest.blame.locations), blame)
    return Finding(
        id=last.finding,
        service=last.service,
        agent=agent_of(last.finding),
        agent_name="",
        cause=last.cause,
        source=source,
        fix=chosen.fix,
        fix_class=_CLASS_OF_FIX.get(chosen.fix),
        declared=declared is not None,
        advice=advise(chosen, last.cause, source, example, rule),
        calls=votes.total(),
        lost_tokens=lost,
        cost=sum(tally.cost for tally in group) if unpriced < lost else None,
        unpriced_tokens=unpriced,
        estimated=any(tally.estimated for tally in group),
        locations=[str(place) for place in located.locations or [example.site] if place],
        first_seen=min((t.first_seen for t in group if t.first_seen is not None), default=None),
        last_seen=last.last_seen,
        example=example,
    )
