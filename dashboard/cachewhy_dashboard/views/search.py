"""Calls by an id that the user has from elsewhere."""

from msgspec import Struct

from cachewhy_collector.store import lookups
from cachewhy_dashboard.views.selection import SIMULATED, Snapshot
from cachewhy_dashboard.views.summary import CallSummary

_MOST_CALLS = 100


class Search(Struct, kw_only=True):
    query: str
    calls: list[CallSummary]
    # More calls match than are listed.
    truncated: bool
    simulated: bool


def search(connection: Snapshot, q: str = "") -> Search:
    """Find calls by trace, response, conversation or call id"""
    query = q.strip()
    found = lookups.matching(connection, query, _MOST_CALLS + 1) if query else []
    return Search(
        query=query,
        calls=[CallSummary.of(stored) for stored in found[:_MOST_CALLS]],
        truncated=len(found) > _MOST_CALLS,
        simulated=any(stored.call.environment == SIMULATED for stored in found),
    )
