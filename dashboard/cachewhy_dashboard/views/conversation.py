"""One conversation, call by call."""

from bisect import bisect_left
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated

from fastapi import HTTPException, Query
from msgspec import Struct
from sqlalchemy import Connection

from cachewhy_collector.store.ids import conversation_digest, start_of
from cachewhy_collector.store.records import calls, lookups
from cachewhy_collector.store.records.calls import Diagnosed
from cachewhy_collector.store.records.outlines import StoredOutlines
from cachewhy_collector.store.sums import conversations
from cachewhy_dashboard.views.paging import paged
from cachewhy_dashboard.views.rows import Unfolded
from cachewhy_dashboard.views.selection import SIMULATED, CacheRules, Snapshot, moment
from cachewhy_dashboard.views.timeline import Timeline, timeline
from cachewhy_dashboard.views.totals import Totals

_PAGE_CALLS = 500


class Conversation(Struct, kw_only=True):
    """`timeline` has one page of its calls. All else is of the whole conversation."""

    service: str
    id: str
    calls: int
    # Those that lost tokens.
    missed_calls: int
    first_call: datetime
    last_call: datetime
    totals: Totals
    estimated: bool
    simulated: bool
    # The timeline has only the calls that lost tokens.
    misses: bool
    page: int
    pages: int
    timeline: Timeline
    # The ids of the nearest calls that lost tokens, on the pages before and after.
    miss_before: str | None
    miss_after: str | None


def conversation(
    connection: Snapshot,
    rules: CacheRules,
    service: str,
    id: str,
    page: Annotated[int | None, Query(ge=1)] = None,
    call: Annotated[str, Query(description="Without `page`, opens at this call's page.")] = "",
    misses: Annotated[bool, Query(description="Only the calls that lost tokens.")] = False,
    unfold: Unfolded = False,
) -> Conversation:
    """A conversation's drift timeline"""
    digest = conversation_digest(id)
    if not (ids := lookups.conversation_ids(connection, service, digest)):
        raise HTTPException(404, "This service has no such conversation.")
    whole = conversations.whole_of(connection, service, digest, rules)
    verdicts = calls.verdicts(connection, service, ids) if whole.sums.missed_calls else {}
    missed = sorted(id for id, verdict in verdicts.items() if verdict.lost_tokens)
    listed = missed if misses and missed else ids
    page = page or bisect_left(listed, call) // _PAGE_CALLS + 1
    page, pages, some = paged(len(listed), _PAGE_CALLS, page)
    shown = _load(connection, service, listed[some.start : some.stop])
    return Conversation(
        service=service,
        id=id,
        calls=len(ids),
        missed_calls=len(missed),
        first_call=moment(start_of(ids[0])),
        last_call=moment(start_of(ids[-1])),
        totals=Totals.of(whole.sums),
        estimated=whole.estimated_tokens > 0,
        simulated=shown[0].call.environment == SIMULATED,
        misses=listed is missed,
        page=page,
        pages=pages,
        timeline=timeline(shown, ids, StoredOutlines(connection, service), unfold=unfold),
        miss_before=max((id for id in missed if id < shown[0].call.id), default=None),
        miss_after=min((id for id in missed if id > shown[-1].call.id), default=None),
    )


def ids_around(connection: Connection, stored: Diagnosed) -> list[str]:
    """Of all calls in this one's conversation. There are none until it is diagnosed."""
    if stored.verdict is None:
        return []
    digest = conversation_digest(stored.verdict.conversation)
    return lookups.conversation_ids(connection, stored.call.service, digest)


def excerpt(connection: Connection, stored: Diagnosed, length: int) -> Timeline | None:
    """The timeline of the calls around this one, if it is not alone in its conversation."""
    service, ids = stored.call.service, ids_around(connection, stored)
    if len(ids) < 2:
        return None
    skipped = max(min(ids.index(stored.call.id) - length // 2, len(ids) - length), 0)
    shown = _load(connection, service, ids[skipped : skipped + length])
    return timeline(shown, ids, StoredOutlines(connection, service))


def _load(connection: Connection, service: str, ids: Sequence[str]) -> list[Diagnosed]:
    if found := lookups.by_ids(connection, ((service, id) for id in ids)):
        return found
    raise HTTPException(404, "These calls have just expired.")
