"""Keeps each service's plan, and the states and prices of its findings."""

from collections.abc import Container, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Connection, select, update

from cachewhy.model.outline import FixClass
from cachewhy_collector.diagnosis.advice.findings import Finding
from cachewhy_collector.diagnosis.advice.listed import Listed
from cachewhy_collector.diagnosis.advice.offer import Offer
from cachewhy_collector.diagnosis.advice.plan import Plan
from cachewhy_collector.diagnosis.advice.resolution import QUIET_CALLS, FindingState
from cachewhy_collector.diagnosis.advice.results import Result
from cachewhy_collector.store.advice import choices
from cachewhy_collector.store.advice.choices import Choices
from cachewhy_collector.store.engines.bulk import insert_new
from cachewhy_collector.store.tables import REVIEW


class Standing(Struct, kw_only=True):
    state: FindingState = FindingState.OPEN
    first_release: str | None = None
    last_seen: float | None = None
    # The calls since then that could have shown it, and how many of them resolve it.
    clean_calls: int = 0
    needed_calls: int = QUIET_CALLS
    result: Result | None = None
    # The fix strings that have mended it on the wire since. The code still has the fault.
    fixed_by: list[str] = []


class Review(Struct):
    plan: Plan | None = None
    # By agent, if the service has several.
    agent_plans: dict[str, Plan] = {}
    standings: dict[str, Standing] = {}
    offers: dict[str, Offer] = {}
    listed: dict[str, Listed] = {}
    # What the user had chosen when it was made.
    choices: Choices = msgspec.field(default_factory=Choices)
    # That of the latest call that it knows.
    last_minute: int = 0


class _Ignored(Struct):
    choices: Choices

    def __contains__(self, finding: object) -> bool:
        return isinstance(finding, str) and self.choices.ignores(finding)


def stored(connection: Connection, service: str) -> Review:
    body = connection.scalar(select(REVIEW.c.body).where(REVIEW.c.service == service))
    return msgspec.msgpack.decode(body, type=Review) if body else Review()


def plan_of(connection: Connection, service: str, agent: str | None = None) -> Plan | None:
    return plan_in(stored(connection, service), connection, service, agent)


def plan_in(review: Review, connection: Connection, service: str, agent: str | None) -> Plan | None:
    """None until there is one that knows the user's latest choice."""
    if review.choices != choices.of(connection, service):
        return None
    return review.agent_plans.get(agent) if agent and review.agent_plans else review.plan


def standings_of(connection: Connection, findings: Sequence[Finding]) -> dict[str, Standing]:
    """By finding id. A review may be a little behind, so newer losses overrule it."""
    reviews = {s: stored(connection, s) for s in {finding.service for finding in findings}}
    ignoring = ignored(connection)
    standings = {}
    for finding in findings:
        standing = reviews[finding.service].standings.get(finding.id) or Standing()
        if (finding.last_shown or 0) > (standing.last_seen or 0):
            state = (
                FindingState.REGRESSED
                if standing.state is FindingState.RESOLVED
                else standing.state
            )
            standing = replace(standing, state=state, clean_calls=0, result=None, fixed_by=[])
        if finding.id in ignoring:
            standing = replace(standing, state=FindingState.IGNORED)
        standings[finding.id] = standing
    return standings


def ignored(connection: Connection) -> Container[str]:
    return _Ignored(choices.of(connection))


def set_ignored(connection: Connection, finding: Finding, ignored: bool) -> None:
    _choose(connection, finding, ignored=ignored)


def set_class(connection: Connection, finding: Finding, fix_class: FixClass | None) -> None:
    """None goes back to the class that the code declares or the evidence suggests."""
    _choose(connection, finding, fix_class=fix_class)


def set_stale(connection: Connection, service: str) -> None:
    blank = {"service": service, "stale": True, "body": b"", "changes": 0, "failed": False}
    insert_new(connection, REVIEW, [blank])
    own = update(REVIEW).where(REVIEW.c.service == service)
    connection.execute(own.values(stale=True, changes=REVIEW.c.changes + 1))


def stale_services(connection: Connection) -> Sequence[str]:
    return connection.scalars(select(REVIEW.c.service).where(REVIEW.c.stale)).all()


def changes_of(connection: Connection, service: str) -> int | None:
    changes = select(REVIEW.c.changes).where(REVIEW.c.service == service)
    return connection.execute(changes).scalar_one_or_none()


def save(connection: Connection, service: str, review: Review | None, changes: int | None) -> None:
    """None is a review that failed. It stays stale if it has changed since `changes` was read."""
    own = update(REVIEW).where(REVIEW.c.service == service)
    made = {"body": msgspec.msgpack.encode(review)} if review else {}
    connection.execute(own.values(stale=REVIEW.c.changes != changes, failed=not review, **made))


def _choose(connection: Connection, finding: Finding, **values: object) -> None:
    choice = replace(choices.of(connection, finding.service)[finding.id], **values)
    choices.save(connection, finding.service, finding.id, choice)
    set_stale(connection, finding.service)
