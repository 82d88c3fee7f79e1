"""Calls by an id that the user has from elsewhere."""

import re

from msgspec import Struct

from cachewhy_collector.store.records import lookups
from cachewhy_dashboard.views.paging import PageNumber, paged
from cachewhy_dashboard.views.selection import SIMULATED, Snapshot
from cachewhy_dashboard.views.summary import CallSummary

_PAGE_CALLS = 100
_AROUND = " \t\r\n\"'`“”‘’„«»,"
_TRACEPARENT = re.compile(r"\b[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}\b")


class Search(Struct, kw_only=True):
    query: str
    count: int
    page: int
    pages: int
    calls: list[CallSummary]
    simulated: bool


def search(connection: Snapshot, q: str = "", page: PageNumber = 1) -> Search:
    """Find calls by trace, response, conversation or call id"""
    query = q.strip()
    keys = lookups.matching(connection, _readings(query))
    page, pages, some = paged(len(keys), _PAGE_CALLS, page)
    found = lookups.by_ids(connection, keys[some.start : some.stop])
    return Search(
        query=query,
        count=len(keys),
        page=page,
        pages=pages,
        calls=[CallSummary.of(stored) for stored in found],
        simulated=any(stored.call.environment == SIMULATED for stored in found),
    )


def _readings(query: str) -> set[str]:
    """The ids that it may mean. A conversation's can be anything, so each step is one."""
    bare = query.strip(_AROUND)
    digits = bare.lower().removeprefix("0x").replace("-", "")
    readings = {query, bare, digits, *_TRACEPARENT.findall(bare.lower())}
    # No stored id holds a NUL, and PostgreSQL refuses one.
    return {id for id in readings if id and "\0" not in id}
