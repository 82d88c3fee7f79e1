"""Works out a service's plan and its findings' states. It is too slow for a page, so it is kept."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from msgspec.structs import replace
from sqlalchemy import Connection

from cachewhy_collector.diagnosis.advice.findings import Finding
from cachewhy_collector.diagnosis.advice.listed import LISTING_CALLS, listed
from cachewhy_collector.diagnosis.advice.plan import Plan, PricedAgent, plan
from cachewhy_collector.diagnosis.advice.resolution import ESTABLISHED, FindingState
from cachewhy_collector.diagnosis.agents import Sketch, limits
from cachewhy_collector.diagnosis.fixes import RECIPES
from cachewhy_collector.diagnosis.replay.sample import (
    LEAST_CALLS,
    SAMPLE_CALLS,
    Played,
    played,
)
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.sums import Sums
from cachewhy_collector.jobs.standings import Standings
from cachewhy_collector.store.advice import choices, reviews
from cachewhy_collector.store.advice.agents import sketches as sketches_of
from cachewhy_collector.store.advice.reviews import Review, Standing
from cachewhy_collector.store.records import calls as stored
from cachewhy_collector.store.records.samples import Sampler
from cachewhy_collector.store.sums import series
from cachewhy_collector.store.sums.queries import Scope, findings_in

# Traffic that loses this many times what it did before a fault began is no longer the same.
_WORSE = 1.5


def review(connection: Connection, service: str, rules: Rules) -> Review:
    made, previous = Review(), reviews.stored(connection, service)
    made.choices = choices.of(connection, service)
    if (last_minute := series.last_minute(connection, service)) is None:
        return made
    made.last_minute = last_minute
    found = findings_in(connection, Scope(service=service), rules, priced=False)
    ignored = {finding.id for finding in found if made.choices.ignores(finding.id)}
    made.offers = {f.id: previous.offers[f.id] for f in found if f.id in previous.offers}
    period = series.current(connection, service, last_minute)
    start = period.scope.first_minute * 60
    groups = _unsettled(found, previous, made, start)
    limit = max(SAMPLE_CALLS // max(len(groups), 1), LEAST_CALLS)
    traffic = {key[0]: sums for key, sums in series.by(connection, period.scope, "agent").items()}
    samples: dict[str, list[Played]] = {}
    for agent, own in groups.items():
        sampler = Sampler(connection, rules, service, agent, limit)
        standings = Standings(sampler, own, previous.standings, last_minute)
        made.standings |= standings.standings
        made.offers |= standings.offers
        # The rollups speak for an agent whose faults had all gone before the period.
        troubled = {f.agent for f in own if not _is_past(f, standings.standings[f.id], start)}
        for name in troubled & traffic.keys():
            calls = [c for c in played(standings.sample.calls) if c.verdict.agent == name]
            samples[name] = samples.get(name) or _as_it_is_now(calls, standings)
    made.listed = listed(stored.latest_fixes(connection, service, LISTING_CALLS), previous.listed)
    _credit_strings(made, found)
    still_open = [f for f in found if made.standings[f.id].state is not FindingState.RESOLVED]
    known = sketches_of(connection, [service])[service]
    sketches = {name: known.get(name, Sketch(())) for name in traffic}
    agents: dict[str, PricedAgent] = {}
    for name, calls in samples.items():
        own = [finding for finding in still_open if finding.agent == name]
        if priced := PricedAgent.priced(calls, own, traffic[name], limits(sketches, name), ignored):
            agents[name] = priced
            made.offers |= priced.pricing.offers()

    def plan_for(names: Collection[str]) -> Plan | None:
        rest = Sums.of(traffic[name] for name in names if name not in agents)
        own = [f for f in still_open if f.agent in names or len(names) == len(traffic)]
        replayed = [agents[name] for name in names if name in agents]
        return plan(service, replayed, own, ignored, rest, period.to_month)

    made.plan = plan_for(sorted(traffic))
    if len(traffic) > 1:
        made.agent_plans = {name: each for name in traffic if (each := plan_for([name]))}
    return made


def _credit_strings(made: Review, found: Sequence[Finding]) -> None:
    """Once a string is off the list, a finding that stays away was mended in the code."""
    for finding in found:
        standing = made.standings[finding.id]
        standing.fixed_by = [string for string in standing.fixed_by if string in made.listed]
        for string in standing.fixed_by if standing.state is FindingState.RESOLVED else ():
            made.listed[string].mends[finding.id] = finding.source


def _unsettled(
    found: Sequence[Finding], previous: Review, made: Review, start: float
) -> dict[str | None, list[Finding]]:
    """The findings by the agent whose calls judge them. Settled agents keep their standings."""
    groups = defaultdict[str | None, list[Finding]](list)
    for finding in found:
        shared = not finding.agent or RECIPES[finding.example.blame.fix].merges_agents
        groups[None if shared else finding.agent].append(finding)
    for agent, own in list(groups.items()):
        if all(_is_settled(finding, previous.standings.get(finding.id), start) for finding in own):
            made.standings |= {f.id: replace(previous.standings[f.id]) for f in groups.pop(agent)}
    # An agent's own sample is better than its share of everybody's.
    return dict(sorted(groups.items(), key=lambda group: group[0] is None))


def _is_past(finding: Finding, standing: Standing, start: float) -> bool:
    return standing.state is FindingState.RESOLVED and (finding.last_seen or 0) < start


def _is_settled(finding: Finding, standing: Standing | None, start: float) -> bool:
    if not standing or not _is_past(finding, standing, start):
        return False
    final = standing.result is None or standing.result.final
    return final and standing.last_seen == finding.last_shown


def _as_it_is_now(calls: list[Played], standings: Standings) -> list[Played]:
    """The calls since the last fix, and the conversations since a fault made things worse."""
    fixed = max((course.last for _, course in standings.fixed), default=0)
    calls = [call for call in calls if (call.call.started or 0) > fixed]
    lasting = [
        course.began
        for course in standings.courses.values()
        if course.state is not FindingState.RESOLVED and course.occurrences >= ESTABLISHED
    ]
    for began in sorted(lasting, reverse=True):
        current = {_part(call) for call in calls if (call.call.started or 0) >= began}
        since = [call for call in calls if _part(call) in current]
        before = [call for call in calls if _part(call) not in current]
        if since and before and _lost_share(since) > _WORSE * _lost_share(before):
            return since
    return calls


def _part(call: Played) -> tuple[str, str]:
    return call.verdict.conversation, call.call.release


def _lost_share(calls: list[Played]) -> float:
    return sum(call.verdict.lost_tokens for call in calls) / sum(call.prompt for call in calls)
