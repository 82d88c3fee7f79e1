"""Finds a few calls among many, always through an index."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, func, select

from cachewhy_collector.diagnosis.advice.tally import Example
from cachewhy_collector.store import calls, services
from cachewhy_collector.store.calls import Diagnosed
from cachewhy_collector.store.ids import digest, minute_of
from cachewhy_collector.store.queries import Scope
from cachewhy_collector.store.tables import CALL, LOSS, PENDING, SERVICE, TRAFFIC, VERDICT


def extent(connection: Connection) -> tuple[int, int] | None:
    """The minutes of the first call and the last, or None if there is no call."""

    own = TRAFFIC.c.service == SERVICE.c.service, TRAFFIC.c.grain == 1
    ends = func.min, func.max
    seeks = (select(end(TRAFFIC.c.minute)).where(*own).scalar_subquery() for end in ends)
    summed = connection.execute(select(*seeks).select_from(SERVICE))
    minutes = [minute for row in summed for minute in row if minute is not None]
    # The newest calls have no rollups yet.
    waiting = connection.execute(select(*(end(PENDING.c.call_id) for end in ends))).one()
    minutes += [minute_of(id) for id in waiting if id]
    return (min(minutes), max(minutes)) if minutes else None


def by_ids(connection: Connection, keys: Iterable[tuple[str, str]]) -> list[Diagnosed]:
    """The calls with these services and ids, in the order they started."""
    wanted, found = defaultdict(list), []
    for service, id in keys:
        wanted[service].append(id)
    for service, ids in wanted.items():
        found += calls.by_id(connection, service, ids)
    return sorted(found, key=lambda stored: stored.call.id)


def call(connection: Connection, id: str) -> Diagnosed | None:
    keys = select(CALL.c.service, CALL.c.id).where(
        CALL.c.service.in_(services.names(connection)), CALL.c.id == id
    )
    return next(iter(by_ids(connection, connection.execute(keys).all())), None)


def conversation_ids(connection: Connection, service: str, conversation: str) -> list[str]:
    c = VERDICT.c
    ids = select(c.call_id).where(c.service == service, c.conversation == digest(conversation))
    # Sorted here: asked for this order, SQLite walks all of the service's verdicts.
    return sorted(connection.scalars(ids))


def matching(connection: Connection, text: str, limit: int) -> list[Diagnosed]:
    """Calls whose own id, or the id of whose trace, response or conversation, is `text`."""
    names, own = services.names(connection), select(CALL.c.service, CALL.c.id)
    searches = (
        own.where(CALL.c.service.in_(names), CALL.c.id == text),
        own.where(CALL.c.trace == digest(text.lower())),
        own.where(CALL.c.response == digest(text)),
        select(VERDICT.c.service, VERDICT.c.call_id).where(
            VERDICT.c.service.in_(names), VERDICT.c.conversation == digest(text)
        ),
    )
    keys = {(s, id) for search in searches for s, id in connection.execute(search.limit(limit))}
    return by_ids(connection, keys)[:limit]


def latest(connection: Connection, service: str, scope: Scope, limit: int) -> list[Diagnosed]:
    """Those of a service's last calls that are in the scope, in the order they started."""
    # The rollups know when the filters last matched, which may be long before the range ends.
    minutes = select(TRAFFIC.c.minute).where(
        *replace(scope, service=service).conditions(TRAFFIC, 1)
    )
    if (last := connection.scalar(minutes.order_by(TRAFFIC.c.minute.desc()).limit(1))) is None:
        return []
    within = calls.during(service, scope.first_minute * 60, last * 60 + 59)
    newest = within.order_by(CALL.c.id.desc()).limit(limit)
    return [
        stored
        for stored in reversed(calls.load(connection, service, newest))
        if scope.environment in (None, stored.call.environment)
        and scope.model in (None, stored.call.served_model)
        and scope.release in (None, stored.call.release)
        and scope.agent in (None, stored.verdict and stored.verdict.agent)
    ]


def examples(connection: Connection, scope: Scope, finding: str, limit: int) -> list[Example]:
    """A finding's last occurrence in each of its last minutes, newest first."""
    latest = select(LOSS.c.latest).where(*scope.conditions(LOSS, 1, [finding]))
    rows = connection.scalars(latest.order_by(LOSS.c.minute.desc()).limit(limit))
    return [msgspec.json.decode(row, type=Example) for row in rows]
