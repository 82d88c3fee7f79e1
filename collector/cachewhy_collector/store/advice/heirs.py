"""A finding from before agents were told apart goes on as that of the first agent to show it."""

from sqlalchemy import Connection, func, select, update

from cachewhy_collector.diagnosis.tally import agent_of, fault_of
from cachewhy_collector.store import services
from cachewhy_collector.store.days import DAY_MINUTES
from cachewhy_collector.store.sums import resolutions
from cachewhy_collector.store.tables import LOSS

_c = LOSS.c


def due(connection: Connection, service: str) -> dict[str, str]:
    """The heirs of the findings that have one, and whose losses are still their own."""
    days = select(_c.finding).where(_c.service == service, _c.grain == DAY_MINUTES)
    ids = connection.scalars(days.group_by(_c.finding).order_by(func.min(_c.first_seen))).all()
    older = {id for id in ids if not agent_of(id)}
    return {fault_of(id): id for id in reversed(ids) if agent_of(id) and fault_of(id) in older}


def hand_over(connection: Connection, service: str, heirs: dict[str, str]) -> None:
    services.lock(connection, service)
    for finding, heir in heirs.items():
        own = _c.service == service, _c.finding == finding, _c.grain == 1
        ends = select(func.min(_c.minute), func.max(_c.minute)).where(*own)
        first, last = connection.execute(ends).one()
        if first is not None:
            connection.execute(update(LOSS).where(*own).values(finding=heir))
            resolutions.refresh(connection, service, first, last, [LOSS])


def current(connection: Connection, finding: str) -> str:
    """The id that a link leads to today."""
    if agent_of(finding):
        return finding
    own = _c.finding.between(finding, f"{finding}g"), _c.grain == DAY_MINUTES
    first = select(_c.finding).where(*own).order_by(_c.first_seen).limit(1)
    heir = connection.scalar(first)
    return heir if heir and fault_of(heir) == finding else finding
