"""A finding: the losses of one agent, cause and source, with the fix for them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping

from msgspec import Struct

from cachewhy.model.outline import FixClass
from cachewhy_collector.diagnosis.advice.offer import Offer
from cachewhy_collector.diagnosis.advice.recommender import recommend
from cachewhy_collector.diagnosis.advice.texts import Advice, advise
from cachewhy_collector.diagnosis.causes.no_loss import SEVERAL_KEYS
from cachewhy_collector.diagnosis.fixes import RECIPES
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.tally import OF_TWO_CALLS, Example, Tally, agent_of
from cachewhy_collector.diagnosis.verdict import Cause, Fix, labelled


class Finding(Struct, kw_only=True):
    id: str
    service: str
    # The agent's id and name. Both are empty for a finding of the whole service.
    agent: str
    agent_name: str
    cause: Cause
    source: str
    # What would stop the loss. It is not offered if the replay shows that it saves nothing.
    fix: Fix
    offered: bool
    # The string that has the SDK or the proxy make the fix, if there is one that pays.
    apply: str | None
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
    # The line that wrote the text, or else the one that made the call.
    locations: list[str]
    # That one, where a library wrote the text.
    called_from: str | None
    # No line was found to have written it, so its location is where the call is made.
    is_at_call_site: bool
    first_seen: float | None
    last_seen: float | None
    # A change between two releases is a loss, but may be the fix itself: it has no clue in it.
    needs_a_clue: bool
    # The last occurrence that shows the fault to be there still.
    last_shown: float | None
    example: Example

    @property
    def is_several_keys(self) -> bool:
        return self.example.blame.source == SEVERAL_KEYS


def findings(
    tallies: Iterable[Tally],
    rules: Rules,
    names: Mapping[tuple[str, str], str],
    offers: Mapping[str, Offer] = {},
    corrected: Callable[[str], FixClass | None] = lambda _: None,
) -> list[Finding]:
    """The dearest first.

    `names` has the agents' by service and id. The replay's offers and the classes that the user
    corrected go by the finding's id.
    """
    groups: dict[str, list[Tally]] = defaultdict(list)
    for tally in tallies:
        groups[tally.finding].append(tally)
    merged = [_finding(own, rules, offers.get(id), corrected(id)) for id, own in groups.items()]
    for finding in merged:
        finding.agent_name = names.get((finding.service, finding.agent), "")
    return sorted(merged, key=lambda f: (-(f.cost or 0), -f.lost_tokens, -f.calls, f.id))


def _finding(
    group: list[Tally], rules: Rules, offer: Offer | None, corrected: FixClass | None
) -> Finding:
    group.sort(key=lambda tally: (tally.last_seen or 0, tally.latest.call))
    last, details = group[-1], {tally.detail for tally in group}
    # An occurrence that points to a fix says more than one that points to none.
    clued = [tally for tally in group if tally.vote is not Fix.NONE]
    example, needs_a_clue = (clued or group)[-1].latest, bool(clued) and last.cause in OF_TWO_CALLS
    blame = example.blame
    rule = rules.find(example.host, example.model, example.format)
    votes: Counter[Fix] = Counter()
    for tally in group:
        votes[tally.vote] += tally.calls
    declared = corrected or blame.fix_class
    chosen = recommend(votes, declared)
    offer = offer if offer and offer.fix is chosen.fix else None
    withheld = offer is not None and offer.is_withheld
    fix = Fix.NONE if withheld and RECIPES[chosen.fix].is_optional else chosen.fix
    source = labelled(blame.name, details.pop() if len(details) == 1 else None)
    lost, unpriced = sum(t.lost_tokens for t in group), sum(t.unpriced_tokens for t in group)
    located = next((t.latest.blame for t in reversed(group) if t.latest.blame.locations), blame)
    by_library = any(place.library for place in located.locations)
    return Finding(
        id=last.finding,
        service=last.service,
        agent=agent_of(last.finding),
        agent_name="",
        cause=last.cause,
        source=source,
        fix=fix,
        offered=fix is not Fix.NONE and not withheld,
        apply=offer.apply if offer else None,
        fix_class=RECIPES[chosen.fix].fix_class,
        declared=declared is not None,
        advice=advise(chosen, source, example, rule, offer),
        calls=votes.total(),
        lost_tokens=lost,
        cost=sum(tally.cost for tally in group) if unpriced < lost else None,
        unpriced_tokens=unpriced,
        estimated=any(tally.estimated for tally in group),
        locations=[str(place) for place in located.locations or [example.site] if place],
        called_from=str(example.site) if example.site and by_library else None,
        is_at_call_site=not located.locations and bool(example.site),
        first_seen=min((t.first_seen for t in group if t.first_seen is not None), default=None),
        last_seen=last.last_seen,
        last_shown=(clued[-1] if needs_a_clue else last).last_seen,
        needs_a_clue=needs_a_clue,
        example=example,
    )
