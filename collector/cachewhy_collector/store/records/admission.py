"""The limits that depend on what is stored already."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from sqlalchemy import Connection, bindparam, select

from cachewhy.model.call import Call
from cachewhy_collector.store import days, services
from cachewhy_collector.store.engines.bulk import upsert
from cachewhy_collector.store.tables import MODEL

MAX_MODELS = 500
_MODELS = select(MODEL.c.model, MODEL.c.used).where(MODEL.c.service == bindparam("service"))


def refusals(
    connection: Connection, calls: Sequence[Call], today: int
) -> Iterator[tuple[Call, str]]:
    """The calls that cannot be kept, each with the reason. Makes room for the others."""
    by_service = defaultdict(list)
    for call in calls:
        by_service[call.service].append(call)
    enrolled = services.enrol(connection, by_service)
    for service, own in sorted(by_service.items()):
        if service in enrolled:
            yield from _refusals_of(connection, service, own, today)
        else:
            reason = f"the limit of {services.MAX_SERVICES:,} services is reached"
            yield from ((call, reason) for call in own)


def _refusals_of(
    connection: Connection, service: str, calls: list[Call], today: int
) -> Iterator[tuple[Call, str]]:
    started = [days.day_of(call.started or 0) for call in calls]
    closed = days.note_arrival(connection, service, set(started), today)
    models = _models(connection, service, {call.served_model for call in calls}, today)
    for call, day in zip(calls, started, strict=True):
        if day in closed:
            yield call, "its day's calls have expired, so it cannot be told from a duplicate"
        elif call.served_model not in models:
            yield call, f"its service has reached the limit of {MAX_MODELS} models"


def _models(connection: Connection, service: str, names: set[str], today: int) -> set[str]:
    """Those that there is room for."""
    used = dict(connection.execute(_MODELS, {"service": service}).all())
    new = sorted(names - used.keys())[: max(MAX_MODELS - len(used), 0)]
    kept = names.intersection(used).union(new)
    due = [name for name in kept if used.get(name, 0) < today]
    upsert(connection, MODEL, [{"service": service, "model": name, "used": today} for name in due])
    return kept
