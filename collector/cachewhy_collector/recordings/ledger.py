"""Sums one service's calls as they are diagnosed, and keeps what its findings and plan need."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

from cachewhy.model.call import Call, Fixes, Unseen
from cachewhy_collector import prices
from cachewhy_collector.diagnosis import agents
from cachewhy_collector.diagnosis.advice.findings import Finding
from cachewhy_collector.diagnosis.advice.listed import LISTING_CALLS
from cachewhy_collector.diagnosis.advice.plan import PricedAgent
from cachewhy_collector.diagnosis.entry import Entry, OutlineSource
from cachewhy_collector.diagnosis.replay.sample import SAMPLE_CALLS, choose, played
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.sums import Sums, by_cause, cost_of_lost_token
from cachewhy_collector.diagnosis.tally import Tally, tallies
from cachewhy_collector.diagnosis.verdict import Fix, Verdict

# Sums wait in a list of this length, since adding many at once is quicker.
_BATCH = 256

_Judged = tuple[Call, Verdict]


class Ledger:
    def __init__(self, outlines: OutlineSource, rules: Rules) -> None:
        self._outlines, self._rules = outlines, rules
        self._latest = defaultdict[str, deque[_Judged]](lambda: deque(maxlen=3 * SAMPLE_CALLS))
        self._sketches: dict[str, agents.Sketch] = {}
        self._by_agent = defaultdict[str, list[Sums]](list)
        self._by_tag = defaultdict[tuple[str, str], list[Sums]](list)
        self.tallies: dict[tuple[str, Fix], Tally] = {}
        # The fix strings of its latest calls, the newest first.
        self.fixes = deque[Fixes](maxlen=LISTING_CALLS)
        # When the first call started and the last, if the calls have times.
        self.times: list[float] = []

    def count(self, call: Call, verdict: Verdict) -> None:
        agent, rates = verdict.agent, prices.rates(call, self._rules.of(call))
        if agent not in self._sketches:
            self._sketches[agent] = agents.sketch(Entry(call), self._outlines)
        self._latest[agent].append((call, verdict))
        self.fixes.appendleft(call.fixes)
        own = by_cause(call, verdict, rates).values()
        for sums in (self._by_agent[agent], *[self._by_tag[tag] for tag in call.tags.items()]):
            sums += own
            if len(sums) > _BATCH:
                sums[:] = [Sums.of(sums)]
        for tally in tallies(call, verdict, cost_of_lost_token(call, verdict, rates)):
            earlier = self.tallies.setdefault((tally.finding, tally.vote), tally)
            if earlier is not tally:
                earlier.absorb(tally)
        if call.started and Unseen.TIME not in call.unseen:
            self.times[1:] = [call.started]

    @property
    def names(self) -> dict[str, str]:
        return agents.names(self._sketches)

    @property
    def by_agent(self) -> dict[str, Sums]:
        return {agent: Sums.of(sums) for agent, sums in self._by_agent.items()}

    @property
    def by_tag(self) -> dict[tuple[str, str], Sums]:
        return {tag: Sums.of(sums) for tag, sums in self._by_tag.items()}

    def replayed(self, found: Sequence[Finding]) -> Iterator[tuple[str, PricedAgent]]:
        """The agents that have a finding with a fix, weighed up to all of their calls."""
        totals, kept = (
            self.by_agent,
            {c.id: (c, v) for own in self._latest.values() for c, v in own},
        )
        for name in dict.fromkeys(f.agent for f in found if f.fix is not Fix.NONE):
            own = self._sample(name)
            earlier = [kept[id] for _, verdict in own if (id := verdict.earlier_call or "") in kept]
            ids = {call.id for call, _ in own}
            outside = {call.id: (call, v) for call, v in earlier if call.id not in ids}
            sample = played(
                prices.sampled(*each, self._rules) for each in [*outside.values(), *own]
            )
            theirs = [finding for finding in found if finding.agent == name]
            calls, limits = (
                [c for c in sample if c.call.id in ids],
                agents.limits(self._sketches, name),
            )
            if agent := PricedAgent.priced(calls, theirs, totals[name], limits):
                yield name, agent

    def _sample(self, agent: str) -> list[_Judged]:
        newest = list(reversed(self._latest[agent]))
        names = [verdict.conversation for _, verdict in newest]
        chosen = choose(
            lambda count: dict(enumerate(names[:count])),
            lambda conversations: (n for n, name in enumerate(names) if name in conversations),
            SAMPLE_CALLS,
        )
        return [newest[n] for n in sorted(chosen.ids, reverse=True)]
