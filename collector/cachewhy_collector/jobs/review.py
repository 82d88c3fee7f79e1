"""Works out a service's plan and its findings' states. It is too slow for a page, so it is kept."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache

from msgspec.structs import replace
from sqlalchemy import Connection, func, select

from cachewhy_collector import prices
from cachewhy_collector.diagnosis.advice import resolution
from cachewhy_collector.diagnosis.advice.findings import Finding
from cachewhy_collector.diagnosis.advice.plan import SAMPLE_CALLS, outcome, plan
from cachewhy_collector.diagnosis.advice.resolution import State
from cachewhy_collector.diagnosis.advice.simulation import Sampled, Simulation
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.verdict import Fix
from cachewhy_collector.jobs import diagnosis_errors
from cachewhy_collector.store import calls, reviews
from cachewhy_collector.store.days import DAY_MINUTES
from cachewhy_collector.store.ids import first_id
from cachewhy_collector.store.queries import Scope, findings_in
from cachewhy_collector.store.reviews import Result, Review, Standing
from cachewhy_collector.store.tables import CALL, LOSS, TRAFFIC, VERDICT

_RESULTS = 5


def review(connection: Connection, service: str, rules: Rules) -> Review:
    scope = Scope(service=service)
    found = findings_in(connection, scope, rules)
    standings = _standings(connection, scope, found)
    resolved = [f for f in found if standings[f.id].state is State.RESOLVED]
    # A loss that happened once or twice and then stopped is no sign that anybody fixed it.
    fixed = [f for f in resolved if f.fix is not Fix.NONE and f.calls >= resolution.ESTABLISHED]
    for release, cohort in _cohorts(connection, scope, fixed):
        result = _result(connection, service, release, cohort, rules)
        for finding in cohort:
            standings[finding.id].result = result
    ignored = reviews.ignored(connection)
    to_fix = [f for f in found if f not in resolved and f.id not in ignored]
    # Traffic from before the last fix would be credited with losses that are gone.
    since = max((int(f.last_seen or 0) // 60 + 1 for f in fixed), default=0)
    sample = _sample(connection, Scope(service=service, first_minute=since), rules)
    return Review(plan(sample, to_fix), standings)


def _standings(connection: Connection, scope: Scope, found: list[Finding]) -> dict[str, Standing]:
    """Each finding is measured against the traffic of the models and environments it was in."""
    traffic: dict[tuple[str, str], Counter[int]] = defaultdict(Counter)
    losses: dict[str, Counter[int]] = defaultdict(Counter)
    places: dict[str, set[tuple[str, str]]] = defaultdict(set)
    releases: dict[str, str] = {}
    seen = select(TRAFFIC.c.environment, TRAFFIC.c.model, TRAFFIC.c.minute, TRAFFIC.c.calls)
    columns = LOSS.c.finding, LOSS.c.environment, LOSS.c.model, LOSS.c.release, LOSS.c.minute
    lost = select(*columns, LOSS.c.calls).order_by(LOSS.c.first_seen)
    for period, step in _periods(connection, scope):
        rows = connection.execute(seen.where(*period.conditions(TRAFFIC, step)))
        for environment, model, minute, count in rows:
            traffic[environment, model][minute] += count
        own = connection.execute(lost.where(*period.conditions(LOSS, step)))
        for finding, environment, model, release, minute, count in own:
            losses[finding][minute] += count
            places[finding].add((environment, model))
            releases.setdefault(finding, release)

    @cache
    def calls_in(where: frozenset[tuple[str, str]]) -> list[tuple[int, int]]:
        return sorted(sum((traffic[place] for place in where), Counter[int]()).items())

    standings = {}
    for f in found:
        lost_in = losses[f.id].get
        minutes = ((count, lost_in(m, 0)) for m, count in calls_in(frozenset(places[f.id])))
        standings[f.id] = Standing(
            state=resolution.state(minutes),
            first_release=releases[f.id] or None,
            last_seen=f.last_seen,
        )
    return standings


def _periods(connection: Connection, scope: Scope) -> list[tuple[Scope, int]]:
    """With the minutes in a step of each: the last day or two in full, and the rest by the hour."""
    last_day = connection.scalar(
        select(func.max(TRAFFIC.c.minute)).where(*scope.conditions(TRAFFIC))
    )
    recent = max((last_day or 0) // DAY_MINUTES - 1, 0) * DAY_MINUTES
    return [(replace(scope, last_minute=recent - 1), 60), (replace(scope, first_minute=recent), 1)]


def _cohorts(
    connection: Connection, scope: Scope, fixed: list[Finding]
) -> list[tuple[str | None, list[Finding]]]:
    """The latest groups of findings that one release ended. Without releases they are one group."""
    start = func.min(TRAFFIC.c.first_minute)
    starts = select(TRAFFIC.c.release, start).where(*scope.conditions(TRAFFIC))
    releases = connection.execute(starts.group_by(TRAFFIC.c.release).order_by(start)).all()[1:]
    cohorts: dict[str | None, list[Finding]] = defaultdict(list)
    for finding in sorted(fixed, key=lambda f: f.last_seen or 0):
        # Old and new instances overlap for a while in a rolling deploy.
        ended, began = (finding.last_seen or 0) // 60 - 15, (finding.first_seen or 0) // 60
        later = (name for name, minute in releases if minute >= ended and minute > began)
        cohorts[next(later, None)].append(finding)
    return list(cohorts.items())[-_RESULTS:]


def _result(
    connection: Connection,
    service: str,
    release: str | None,
    cohort: Sequence[Finding],
    rules: Rules,
) -> Result | None:
    fixed_at = cohort[-1].last_seen or 0
    minute = int(fixed_at // 60)
    simulation = Simulation(_sample(connection, Scope(service=service, last_minute=minute), rules))
    after = Scope(service=service, first_minute=minute + 1, release=release)
    sums = select(func.sum(TRAFFIC.c.read_tokens), func.sum(TRAFFIC.c.prompt_tokens))
    read, prompt = connection.execute(sums.where(*after.conditions(TRAFFIC))).one()
    if not prompt or not simulation.observed.prompt_tokens:
        return None
    return Result(
        fixed_at=fixed_at,
        release=release,
        sources=[finding.source for finding in cohort],
        before=simulation.observed.hit_rate,
        predicted=outcome(simulation, cohort),
        observed=int(read) / int(prompt),
    )


def _sample(connection: Connection, scope: Scope, rules: Rules) -> list[Sampled]:
    """The scope's latest conversations, whole as far as the bound allows."""
    service = scope.service or ""
    within = VERDICT.c.call_id.between(
        first_id(scope.first_minute * 60), first_id(min(scope.last_minute, 2**27) * 60 + 60)
    )
    latest = select(VERDICT.c.conversation).where(VERDICT.c.service == service, within)
    names = set(
        connection.scalars(latest.order_by(VERDICT.c.call_id.desc()).limit(SAMPLE_CALLS // 2))
    )
    whole = calls.query(service, VERDICT.c.conversation.in_(names), within)
    found = calls.load(connection, service, whole.order_by(CALL.c.id.desc()).limit(SAMPLE_CALLS))
    sample = []
    for stored in reversed(found):
        if stored.verdict and not stored.verdict.set_aside:
            try:
                sample.append(
                    Sampled(
                        stored.call,
                        stored.verdict,
                        rule := rules.of(stored.call),
                        prices.rates(stored.call, rule),
                    )
                )
            except Exception as error:
                diagnosis_errors.set_aside(stored.call, error)
    return sample
