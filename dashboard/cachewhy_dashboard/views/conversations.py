"""Conversations by what they lost, or by when they were last active."""

from datetime import datetime

from msgspec import Struct

from cachewhy_collector.diagnosis.budget import UNCOUNTED
from cachewhy_collector.diagnosis.verdict import Cause, Verdict
from cachewhy_collector.store.records import calls, lookups
from cachewhy_collector.store.sums import conversations as stored
from cachewhy_collector.store.sums.conversations import Order, StoredSums
from cachewhy_dashboard.views.paging import PageNumber, paged
from cachewhy_dashboard.views.prompt import Fate
from cachewhy_dashboard.views.selection import Frame, Selected, Selection, moment
from cachewhy_dashboard.views.totals import Totals

_PAGE_CONVERSATIONS = 25
_STRIP_CALLS = 30


class ConversationSummary(Struct, kw_only=True):
    """Of the whole conversation, whatever the range and filters."""

    service: str
    id: str
    # Those of its last call.
    agent: str | None
    model: str
    last_call: datetime
    totals: Totals
    estimated: bool
    # The source that lost the most.
    blamed: str | None
    # A letter for each of its last calls, as in the drift timeline.
    strip: str


class Conversations(Struct, kw_only=True):
    """Those that were under way in the range, and have a call that passes the filters."""

    frame: Frame
    sort: Order
    count: int
    # There are more than `count`.
    truncated: bool
    # Those from before an upgrade are still being added.
    incomplete: bool
    page: int
    pages: int
    conversations: list[ConversationSummary]


def conversations(
    selection: Selected, sort: Order = Order.LOSS, page: PageNumber = 1
) -> Conversations:
    """Conversations, the dearest first"""
    connection, (scope, _) = selection.connection, selection.stepped()
    count = stored.count(connection, scope) if selection.origins else 0
    page, pages, some = paged(count, _PAGE_CONVERSATIONS, page)
    listed = stored.listed(connection, scope, sort, some, count) if count else []
    return Conversations(
        frame=selection.frame,
        sort=sort,
        count=count,
        truncated=count == stored.MOST_COUNTED,
        incomplete=any(not seen.body for seen in stored.stale(connection, 1)),
        page=page,
        pages=pages,
        conversations=[summary for seen in listed if (summary := _summary(selection, seen))],
    )


def _summary(selection: Selection, seen: StoredSums) -> ConversationSummary | None:
    connection, service = selection.connection, seen.service
    ids = lookups.conversation_ids(connection, service, seen.digest)[-_STRIP_CALLS:]
    if not (found := calls.by_id(connection, service, ids[-1:])):
        return None  # Its calls have just expired, or gone to another.
    verdicts, last = calls.verdicts(connection, service, ids), found[0].call
    whole = stored.whole_of(connection, service, seen.digest, selection.rules)
    return ConversationSummary(
        service=service,
        id=verdicts[last.id].conversation,
        agent=selection.agent_among_several(service, verdicts[last.id].agent),
        model=last.served_model,
        last_call=moment(last.started),
        totals=Totals.of(whole.sums),
        estimated=whole.estimated_tokens > 0,
        blamed=max(sorted(whole.losses), key=whole.losses.__getitem__, default=None),
        strip="".join(_fate(verdicts[id]) for id in ids),
    )


def _fate(verdict: Verdict) -> Fate:
    if verdict.cause in (*UNCOUNTED, Cause.UNKNOWN):
        return Fate.UNKNOWN
    return (
        Fate.LOST if verdict.lost_tokens else Fate.READ if verdict.cause is Cause.HIT else Fate.NEW
    )
