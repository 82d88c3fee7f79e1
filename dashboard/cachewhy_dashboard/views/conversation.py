"""One conversation, call by call."""

from collections.abc import Iterable, Sequence
from typing import Annotated

from fastapi import HTTPException, Query
from msgspec import Struct
from sqlalchemy import Connection

from cachewhy_collector import prices
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.sums import Sums, by_cause
from cachewhy_collector.store import lookups
from cachewhy_collector.store.calls import Diagnosed
from cachewhy_collector.store.outlines import StoredOutlines
from cachewhy_dashboard.views.selection import SIMULATED, CacheRules, Snapshot
from cachewhy_dashboard.views.timeline import Timeline, timeline
from cachewhy_dashboard.views.totals import Totals

_PAGE_CALLS = 500


class Conversation(Struct, kw_only=True):
    """`totals` and `timeline` cover one page of the conversation's `calls`."""

    service: str
    id: str
    calls: int
    page: int
    pages: int
    simulated: bool
    totals: Totals
    timeline: Timeline


def conversation(
    connection: Snapshot,
    rules: CacheRules,
    service: str,
    id: str,
    page: Annotated[int | None, Query(ge=1)] = None,
    call: Annotated[str, Query(description="Without `page`, opens at this call's page.")] = "",
) -> Conversation:
    """A conversation's drift timeline"""
    ids = lookups.conversation_ids(connection, service, id)
    page = page or (ids.index(call) // _PAGE_CALLS + 1 if call in ids else 1)
    skipped = (page - 1) * _PAGE_CALLS
    if not (calls := _load(connection, service, ids[skipped : skipped + _PAGE_CALLS])):
        raise HTTPException(404, "This service has no such conversation, or it has no such page.")
    return Conversation(
        service=service,
        id=id,
        calls=len(ids),
        page=page,
        pages=-(-len(ids) // _PAGE_CALLS),
        simulated=calls[0].call.environment == SIMULATED,
        totals=totals_of(calls, rules),
        timeline=timeline(calls, StoredOutlines(connection, service), skipped + 1),
    )


def excerpt(connection: Connection, stored: Diagnosed, length: int) -> Timeline | None:
    """The timeline of the calls around this one, if it is not alone in its conversation."""
    service, verdict = stored.call.service, stored.verdict
    ids = lookups.conversation_ids(connection, service, verdict.conversation) if verdict else []
    if len(ids) < 2:
        return None
    skipped = max(min(ids.index(stored.call.id) - length // 2, len(ids) - length), 0)
    calls = _load(connection, service, ids[skipped : skipped + length])
    return timeline(calls, StoredOutlines(connection, service), skipped + 1)


def totals_of(calls: Sequence[Diagnosed], rules: Rules) -> Totals:
    return Totals.of(Sums.of(part for stored in calls for part in _sums(stored, rules)))


def _sums(stored: Diagnosed, rules: Rules) -> Iterable[Sums]:
    call, verdict = stored.call, stored.verdict
    if verdict is None:
        return [Sums(calls=1)]
    return by_cause(call, verdict, prices.rates(call, rules.of(call))).values()


def _load(connection: Connection, service: str, ids: list[str]) -> list[Diagnosed]:
    return lookups.by_ids(connection, ((service, id) for id in ids))
