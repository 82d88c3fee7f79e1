"""Finds a few calls among many, always through an index."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from operator import itemgetter

import msgspec
from sqlalchemy import Connection, func, select

from cachewhy_collector.diagnosis.tally import Example
from cachewhy_collector.store import services
from cachewhy_collector.store.ids import digest, first_id, minute_of
from cachewhy_collector.store.records import calls
from cachewhy_collector.store.records.calls import Diagnosed
from cachewhy_collector.store.sums.queries import Scope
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


def conversation_ids(connection: Connection, service: str, digest: int) -> list[str]:
    c = VERDICT.c
    ids = select(c.call_id).where(c.service == service, c.conversation == digest)
    # Sorted here: asked for this order, SQLite walks all of the service's verdicts.
    return sorted(connection.scalars(ids))


def matching(connection: Connection, texts: Collection[str]) -> list[tuple[str, str]]:
    """The service and id of each call that has one of these ids, in the order they started.

    It may be the call's own id, or that of its trace, response or conversation.
    """
    names, own = services.names(connection), select(CALL.c.service, CALL.c.id)
    digests = [digest(text) for text in texts]
    searches = (
        own.where(CALL.c.service.in_(names), CALL.c.id.in_(texts)),
        own.where(CALL.c.trace.in_(digests)),
        own.where(CALL.c.response.in_(digests)),
        *(
            select(VERDICT.c.service, VERDICT.c.call_id).where(
                VERDICT.c.service.in_(names), VERDICT.c.conversation == each
            )
            for each in digests
        ),
    )
    keys = {(service, id) for search in searches for service, id in connection.execute(search)}
    return sorted(keys, key=itemgetter(1, 0))


def latest(connection: Connection, scope: Scope, limit: int) -> list[Diagnosed]:
    """The last calls of the scope's agent, in the order they started."""
    # The rollups know when the filters last matched, which may be long before the range ends.
    minutes = select(TRAFFIC.c.minute).where(*scope.conditions(TRAFFIC, 1))
    if (last := connection.scalar(minutes.order_by(TRAFFIC.c.minute.desc()).limit(1))) is None:
        return []
    c = VERDICT.c
    own = select(c.service, c.call_id).filter_by(
        service=scope.service, agent=int(scope.agent or "0", 16)
    )
    within = c.call_id.between(first_id(scope.first_minute * 60), first_id(last * 60 + 60))
    newest = own.where(within).order_by(c.call_id.desc()).limit(limit)
    return by_ids(connection, connection.execute(newest).all())


def examples(connection: Connection, scope: Scope, finding: str, limit: int) -> list[Example]:
    """A finding's last occurrence in each of its last minutes, newest first."""
    latest = select(LOSS.c.latest).where(*scope.conditions(LOSS, 1, [finding]))
    rows = connection.scalars(latest.order_by(LOSS.c.minute.desc()).limit(limit))
    return [msgspec.json.decode(row, type=Example) for row in rows]
