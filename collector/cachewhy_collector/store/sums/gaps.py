"""What the figures leave out: calls that were dropped, that cachewhy failed on, or that wait."""

from collections.abc import Iterable

from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, Table, case, func, select

from cachewhy.model.call import Call
from cachewhy_collector.store.engines.bulk import insert_new
from cachewhy_collector.store.records.pending import Urgency
from cachewhy_collector.store.tables import ASIDE, DROPPED, PENDING, REVIEW

_EXAMPLES = 3


class Gaps(Struct, kw_only=True):
    dropped_calls: int
    # They are stored and not yet diagnosed, whatever the range.
    waiting_calls: int
    set_aside_calls: int
    # The ids of the latest of them.
    set_aside_examples: list[str]
    # Services whose plan could not be worked out, and is the one from before.
    unreviewed_services: list[str]


def note_drops(connection: Connection, calls: Iterable[Call]) -> None:
    """Each span holds its sender's total so far, so no lost or repeated span falsifies it."""
    minutes = {
        (call.service, call.sender, call.dropped_calls): int(call.started or 0) // 60
        for call in calls
        if call.sender and call.dropped_calls
    }
    columns = "service", "sender", "total", "minute"
    rows = [dict(zip(columns, (*key, minute), strict=True)) for key, minute in minutes.items()]
    insert_new(connection, DROPPED, rows)


def within(connection: Connection, service: str | None, first: int, last: int) -> Gaps:
    """In a range of minutes, of one service or of all."""

    def own(table: Table) -> list[ColumnElement[bool]]:
        return [] if service is None else [table.c.service == service]

    c = DROPPED.c
    rise = func.max(c.total) - func.max(case((c.minute < first, c.total), else_=0))
    rises = select(rise).where(*own(DROPPED), c.minute <= last).group_by(c.service, c.sender)
    aside = *own(ASIDE), ASIDE.c.minute.between(first, last)
    examples = select(ASIDE.c.call_id).where(*aside).order_by(ASIDE.c.call_id.desc())
    failed = select(REVIEW.c.service).where(*own(REVIEW), REVIEW.c.failed)
    waiting = select(func.count()).where(*own(PENDING), PENDING.c.reason == Urgency.ARRIVED.value)
    return Gaps(
        waiting_calls=connection.execute(waiting).scalar_one(),
        dropped_calls=sum(connection.scalars(rises)),
        set_aside_calls=connection.execute(select(func.count()).where(*aside)).scalar_one(),
        set_aside_examples=list(connection.scalars(examples.limit(_EXAMPLES))),
        unreviewed_services=sorted(connection.scalars(failed)),
    )
