"""Puts the steps of a service's agents in the order that saves most soonest."""

from collections.abc import Collection, Mapping, Sequence
from enum import StrEnum
from typing import Self

from msgspec import Struct

from cachewhy_collector.diagnosis.advice.findings import Finding
from cachewhy_collector.diagnosis.advice.pricing import Pricing
from cachewhy_collector.diagnosis.causes.wording import listed
from cachewhy_collector.diagnosis.fixes import RECIPES
from cachewhy_collector.diagnosis.replay.replay import Replay
from cachewhy_collector.diagnosis.replay.sample import Played, affordable
from cachewhy_collector.diagnosis.replay.totals import ReplayTotals
from cachewhy_collector.diagnosis.sums import Sums
from cachewhy_collector.diagnosis.verdict import Fix

# Less than this, in dollars, is left over from adding floats.
_NOISE = 1e-9


class Outcome(Struct):
    """The middle of a range. The ends differ where hashes cannot show what a fix would do."""

    hit_rate: float
    hit_rate_low: float
    hit_rate_high: float
    # Dollars saved, less what the fixes cost. None if the calls that they change have no price.
    saving: float | None
    saving_low: float | None
    saving_high: float | None
    # They also change calls that have no price.
    partly_priced: bool = False


class Applied(Struct):
    """What fix strings would do. Without memory of a conversation, they save a little less."""

    strings: list[str]
    # If one process sends all of a conversation's calls, and if they are spread over several.
    one_process: Outcome
    spread: Outcome


class Mended(Struct, kw_only=True):
    finding: str
    source: str
    fix: Fix


class Step(Mended, kw_only=True):
    agent: str
    agent_name: str
    # Further fixes, without which this one does not pay, nor they without it.
    along_with: list[Mended]
    alone: Outcome
    # With this step and all before it.
    cumulative: Outcome
    # The sources of earlier steps without which this one saves next to nothing.
    waits_for: list[str]
    # By its strings alone, if all of its findings have one.
    applied: Applied | None = None


class WhyNot(StrEnum):
    """Why a finding with a fix is in no step."""

    BLOCKED = "blocked"
    NO_SAVING = "no saving"
    COVERED = "covered"
    ONLY_AS_STRING = "only as a string"
    NOT_REPLAYED = "not replayed"


_REASONS = {
    WhyNot.NO_SAVING: "Its fix would cost as much as it saves.",
    WhyNot.COVERED: "The fix for another finding mends it too.",
    WhyNot.ONLY_AS_STRING: "Its fix pays only as a string, which keeps no old text in the prompt.",
    WhyNot.NOT_REPLAYED: "It is not among the dearest findings of its agent's latest calls.",
}


class Blocker(Struct):
    finding: str
    source: str
    ignored: bool


class LeftOut(Mended, kw_only=True):
    reason: WhyNot
    blocked_by: list[Blocker] = []

    @property
    def why(self) -> str:
        if not self.blocked_by:
            return _REASONS[self.reason]
        names = [f"“{b.source}”{', which you ignore,' * b.ignored}" for b in self.blocked_by]
        return f"It saves nothing while {listed(names)} {'go' if names[1:] else 'goes'} on."


class Plan(Struct, kw_only=True):
    service: str
    # What was replayed.
    calls: int
    conversations: int
    first_seen: float | None
    last_seen: float | None
    # The traffic as it is. The cost is that of its prompts, and None if they have no price.
    hit_rate: float
    cost: float | None
    # Every amount times this is a month's at the current rate. None if the traffic is too brief.
    to_month: float | None
    steps: list[Step]
    together: Outcome
    left_out: list[LeftOut]
    # By every string that is offered.
    applied: Applied | None = None


class PricedAgent(Struct, eq=False):
    pricing: Pricing
    # How many times its replayed calls fit into the traffic that the plan speaks for.
    weight: float

    @classmethod
    def priced(
        cls,
        calls: Sequence[Played],
        found: Sequence[Finding],
        traffic: Sums,
        limits: Sequence[str] | None,
        ignored: Collection[str] = (),
    ) -> Self | None:
        """`calls` are a sample of all its `traffic`. None if they have no usable counts."""
        replay = Replay(affordable(calls, len(found)), RECIPES)
        if not (replay.observed.prompt_tokens and traffic.prompt_tokens):
            return None
        weight = traffic.prompt_tokens / replay.observed.prompt_tokens
        return cls(Pricing(replay, found, ignored, limits), weight)


def plan(
    service: str,
    agents: Sequence[PricedAgent],
    open_findings: Sequence[Finding],
    ignored: Collection[str],
    rest: Sums,
    to_month: float | None,
) -> Plan | None:
    """`rest` is the traffic of the service's other agents. None if no call has usable counts."""
    calls = [call for agent in agents for call in agent.pricing.replay.calls]
    traffic = _Traffic(agents, ReplayTotals(rest.prompt_tokens, rest.read_tokens, rest.spend))
    if not (observed := traffic.totals({})).prompt_tokens:
        return None
    done: dict[PricedAgent, list[str]] = {agent: [] for agent in agents}
    waiting, steps = {agent: agent.pricing.steps.copy() for agent in agents}, []
    while ready := [agent for agent in agents if waiting[agent]]:
        agent = max(ready, key=lambda a: a.weight * a.pricing.gain(waiting[a][0], done[a]))
        ids = waiting[agent].pop(0)
        done[agent] += ids
        steps.append(_step(agent, ids, traffic.outcome({agent: ids}), traffic.outcome(done)))
        if agent.pricing.wiring.strings.keys() >= set(ids):
            steps[-1].applied = traffic.applied({agent: ids})
    times = [call.call.started for call in calls if call.entry.time is not None]
    planned = {id for ids in done.values() for id in ids}
    fixable = [f for f in open_findings if f.fix is not Fix.NONE and f.id not in ignored]
    return Plan(
        service=service,
        calls=len(calls),
        conversations=len({call.verdict.conversation for call in calls}),
        first_seen=min(filter(None, times), default=None),
        last_seen=max(filter(None, times), default=None),
        hit_rate=observed.hit_rate,
        cost=observed.dollars or None,
        to_month=to_month,
        steps=steps,
        together=traffic.outcome(done),
        left_out=[_left_out(f, agents, ignored) for f in fixable if f.id not in planned],
        applied=traffic.applied(
            {a: [id for id in a.pricing.wiring.strings if id not in ignored] for a in agents}
        ),
    )


def outcome(before: ReplayTotals, low: ReplayTotals, high: ReplayTotals) -> Outcome:
    rates = sorted((low.hit_rate, high.hit_rate))
    savings = sorted(before.dollars - totals.dollars for totals in (low, high))
    unpriced = abs(before.nominal - high.nominal) > _NOISE
    known = before.dollars and (not unpriced or any(abs(each) > _NOISE for each in savings))
    if not known:
        return Outcome(sum(rates) / 2, rates[0], rates[1], None, None, None)
    return Outcome(
        sum(rates) / 2, rates[0], rates[1], sum(savings) / 2, savings[0], savings[1], unpriced
    )


class _Traffic(Struct):
    agents: Sequence[PricedAgent]
    rest: ReplayTotals

    def totals(self, fixed: Mapping[PricedAgent, list[str]], hopeful: bool = True) -> ReplayTotals:
        parts = [
            (a.pricing.replay.run(a.pricing.of(fixed.get(a, ())), hopeful=hopeful), a.weight)
            for a in self.agents
        ]
        return ReplayTotals.of([*parts, (self.rest, 1)])

    def outcome(self, fixed: Mapping[PricedAgent, list[str]]) -> Outcome:
        return outcome(self.totals({}), self.totals(fixed, hopeful=False), self.totals(fixed))

    def applied(self, fixed: Mapping[PricedAgent, list[str]]) -> Applied | None:
        def after(spread: bool, hopeful: bool) -> ReplayTotals:
            own = [
                (
                    a.pricing.wiring.totals(fixed.get(a, ()), spread=spread, hopeful=hopeful),
                    a.weight,
                )
                for a in self.agents
            ]
            return ReplayTotals.of([*own, (self.rest, 1)])

        def predicted(*, spread: bool) -> Outcome:
            return outcome(self.totals({}), after(spread, False), after(spread, True))

        strings = [a.pricing.wiring.strings[id] for a, ids in fixed.items() for id in ids]
        if not strings:
            return None
        return Applied(
            list(dict.fromkeys(strings)), predicted(spread=False), predicted(spread=True)
        )


def _step(agent: PricedAgent, ids: list[str], alone: Outcome, cumulative: Outcome) -> Step:
    found, needs = agent.pricing.found, agent.pricing.needs
    first, *others = (found[id] for id in ids)
    earlier = dict.fromkeys(other for id in ids for other in needs[id] if other not in ids)
    return Step(
        finding=first.id,
        source=first.source,
        fix=first.fix,
        agent=first.agent,
        agent_name=first.agent_name,
        along_with=[Mended(finding=f.id, source=f.source, fix=f.fix) for f in others],
        alone=alone,
        cumulative=cumulative,
        waits_for=[found[id].source for id in earlier],
    )


def _left_out(finding: Finding, agents: Sequence[PricedAgent], ignored: Collection[str]) -> LeftOut:
    own = LeftOut(
        finding=finding.id, source=finding.source, fix=finding.fix, reason=WhyNot.NOT_REPLAYED
    )
    for pricing in (agent.pricing for agent in agents if finding.id in agent.pricing.needs):
        offer = pricing.offers()[finding.id]
        own.blocked_by = [
            Blocker(id, pricing.found[id].source, id in ignored) for id in offer.blocked_by
        ]
        unneeded = WhyNot.ONLY_AS_STRING if offer.apply else WhyNot.NO_SAVING
        unneeded = WhyNot.COVERED if offer.pays or offer.covered else unneeded
        own.reason = WhyNot.BLOCKED if offer.blocked_by else unneeded
    return own
