"""Finds the stored calls that may be one and the same, and removes those that are."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from sqlalchemy import ColumnElement, Connection, bindparam, delete, select

from cachewhy.model.call import Call
from cachewhy_collector.store.ids import digest, first_id, second_of
from cachewhy_collector.store.records import lookups, pending
from cachewhy_collector.store.tables import CALL

_IDS_AT_ONCE = 500


def related(
    connection: Connection, saved: Sequence[Call], seconds: int, ever: Collection[str | None]
) -> list[Call]:
    """Calls of any service that share a trace or a response with these.

    They started within `seconds` of them, or else are of the traces in `ever`.
    """
    starts = [second_of(call.id) for call in saved]
    near = CALL.c.id.between(first_id(min(starts) - seconds), first_id(max(starts) + seconds + 1))
    traces = {call.trace_id for call in saved}.difference(ever)
    responses = {call.response_id for call in saved}
    searches = [
        *_among(CALL.c.trace, ever),
        *(near & search for search in _among(CALL.c.trace, traces)),
        *(near & search for search in _among(CALL.c.response, responses)),
    ]
    return _found(connection, searches)


def with_response(connection: Connection, ids: Collection[str | None]) -> list[Call]:
    return _found(connection, _among(CALL.c.response, ids))


def _found(connection: Connection, searches: Iterable[ColumnElement[bool]]) -> list[Call]:
    own = select(CALL.c.service, CALL.c.id)
    keys = {(s, id) for search in searches for s, id in connection.execute(own.where(search))}
    return [stored.call for stored in lookups.by_ids(connection, sorted(keys))]


def remove(connection: Connection, removed: Sequence[Call]) -> None:
    """The diagnosis then takes out their verdicts, keys and sums, as if they had never come."""
    keys = [{"s": s, "i": id} for s, id in sorted((call.service, call.id) for call in removed)]
    own = CALL.c.service == bindparam("s"), CALL.c.id == bindparam("i")
    connection.execute(delete(CALL).where(*own), keys)
    pending.mark_changed(connection, removed)


def _among(
    column: ColumnElement[int], values: Collection[str | None]
) -> Iterator[ColumnElement[bool]]:
    known = sorted(digest(value) or 0 for value in values if value)
    for start in range(0, len(known), _IDS_AT_ONCE):
        yield column.in_(known[start : start + _IDS_AT_ONCE])
