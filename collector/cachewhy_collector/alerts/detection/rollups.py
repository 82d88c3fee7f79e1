"""Reads the rollups as the rules want them."""

from collections import Counter, defaultdict
from collections.abc import Container
from functools import cache

import msgspec
from sqlalchemy import Connection, Table, func, or_, select

from cachewhy_collector.alerts.alert import Part
from cachewhy_collector.alerts.detection.history import Minute, MinuteLoss, Span
from cachewhy_collector.diagnosis.causes.no_loss import UNREAD_WRITES
from cachewhy_collector.diagnosis.tally import Example
from cachewhy_collector.diagnosis.verdict import Cause, Fix
from cachewhy_collector.store.records import pending
from cachewhy_collector.store.sums.queries import Scope
from cachewhy_collector.store.tables import LOSS, TRAFFIC

# A span leaves when its call ends, and then waits for its batch.
GRACE_SECONDS = 60

_decode_example = msgspec.json.Decoder(Example).decode

# Calls, lost tokens and blames.
Digest = tuple[int, int, int]


def last_settled(connection: Connection, service: str, now: float) -> int:
    ended = int(now - GRACE_SECONDS) // 60 - 1
    first = pending.backlog_second(connection, service)
    return ended if first is None else min(ended, first // 60 - 1)


def digests(connection: Connection, service: str, span: Span) -> dict[int, Digest]:
    """By hour, sums that change when calls arrive late or are diagnosed anew."""

    def hourly(table: Table, *names: str) -> dict[int, list[int]]:
        c = table.c
        statement = select((c.minute // 60).label("hour"), *(func.sum(c[name]) for name in names))
        rows = statement.where(*_scope(service, span).conditions(table, 60)).group_by("hour")
        return {hour: [int(n) for n in sums] for hour, *sums in connection.execute(rows)}

    blames = hourly(LOSS, "calls")
    return {
        hour: (calls, lost, blames.get(hour, [0])[0])
        for hour, (calls, lost) in hourly(TRAFFIC, "calls", "lost_tokens").items()
    }


def minutes(
    connection: Connection, service: str, span: Span, ignored: Container[str], step: int = 1
) -> list[list[Minute]]:
    """The parts of each minute, in order. With a `step`, its last minute stands for all of it."""
    found: dict[int, dict[Part, Minute]] = defaultdict(dict)
    # Thousands of minutes share a few parts and names.
    shared = cache(lambda value: value)
    hidden, expired = Counter[object](), Counter[object]()
    c, scope = TRAFFIC.c, _scope(service, span)
    counted = or_(c.prompt_tokens > 0, c.lost_tokens > 0)
    traffic = select(
        *c["minute", "model", "agent", "release", "calls", "unknown_calls"],
        *c["prompt_tokens", "read_tokens", "cost", "cause", "continues", "hidden_calls"],
    ).where(*scope.conditions(TRAFFIC, step), counted)
    # Silence is timed from a part's last call, so that one keeps its minute.
    latest = select(c.model, c.agent, func.max(c.minute)).group_by(c.model, c.agent)
    latest = latest.where(*scope.conditions(TRAFFIC, 1), counted)
    rows = connection.execute(latest).all() if step > 1 else ()
    ends = {(model, agent): end for model, agent, end in rows}
    for row in connection.execute(traffic.order_by(c.minute, c.model, c.agent)):
        part = shared((row.model, row.agent))
        last = min(row.minute + step - 1, ends.get(part, row.minute))
        minute = found[row.minute].setdefault(part, Minute(minute=last, part=part))
        minute.calls += row.calls
        minute.unknown_calls += row.unknown_calls
        minute.prompt_tokens += row.prompt_tokens
        minute.read_tokens += row.read_tokens
        minute.cost += row.cost
        minute.releases = shared(minute.releases | {row.release})
        hidden[row.minute, part, row.cause] += row.hidden_calls
        expired[row.minute, part] += row.calls * (row.cause == Cause.EXPIRED and row.continues)
    losses = select(LOSS).where(*scope.conditions(LOSS, step), LOSS.c.lost_tokens > 0)
    for row in connection.execute(losses):
        blame, part = _decode_example(row.latest).blame, (row.model, row.agent)
        # A conversation that comes back after its entry expired shows every change since, however
        # old. That is no sign that the fault goes on.
        stale = min(hidden[row.minute, part, row.cause], expired[row.minute, part], row.calls)
        loss = MinuteLoss(
            finding=shared(row.finding),
            cause=Cause(row.cause),
            fix=Fix(row.vote),
            name=shared(blame.name),
            detail=shared(row.detail),
            release=shared(row.release),
            calls=row.calls - stale,
            tokens=row.lost_tokens,
            cost=row.cost,
            reusable=blame.source != UNREAD_WRITES,
            ignored=row.finding in ignored,
        )
        found[row.minute][part].losses += (loss,)
    return [list(parts.values()) for parts in found.values()]


def _scope(service: str, span: Span) -> Scope:
    return Scope(service=service, first_minute=span[0], last_minute=span[1])
