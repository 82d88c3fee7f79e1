"""Writes calls as they arrive, and reads them back with their verdicts."""

import time
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection, RowMapping, Select, select
from xxhash import xxh3_64_hexdigest

from cachewhy.call import Call, Prompt
from cachewhy.outline import Outlines
from cachewhy_collector.diagnosis.index import HORIZON_SECONDS
from cachewhy_collector.diagnosis.verdict import Verdict
from cachewhy_collector.store import admission, days, gaps, pieces
from cachewhy_collector.store.database import insert_new, upsert
from cachewhy_collector.store.pieces import Pieces, Runs
from cachewhy_collector.store.tables import CALL, DIRTY, PIECE, VERDICT

HORIZON_MINUTES = HORIZON_SECONDS // 60
_TIME_DIGITS = 14
# The fields of a call that have columns. Its body holds the rest.
_COLUMNS = ("service", "id", "trace_id", "response_id")


class Diagnosed(Struct):
    call: Call
    # None until the diagnosis has come to the call.
    verdict: Verdict | None


class _Body(Struct, array_like=True):
    call: Call
    runs: Runs


_decode_body = msgspec.msgpack.Decoder(_Body).decode
_decode_verdict = msgspec.msgpack.Decoder(Verdict).decode


def call_id(started_ns: int, span: bytes) -> str:
    """The same for a span that is sent twice, and in the order in which calls started."""
    return f"{started_ns // 1000:0{_TIME_DIGITS}x}{xxh3_64_hexdigest(span)[:12]}"


def first_id(minute: int) -> str:
    """Sorts before every call that started in this minute, and after all earlier ones."""
    return f"{max(minute, 0) * 60_000_000:0{_TIME_DIGITS}x}"


def minute_of(id: str) -> int:
    return int(id[:_TIME_DIGITS], 16) // 60_000_000


def save(
    connection: Connection, arrived: Sequence[tuple[Call, Outlines]], now: float | None = None
) -> list[tuple[Call, str]]:
    """Stores the calls, and marks their minutes for diagnosis in the same transaction.

    Returns those that it refused, each with the reason.
    """
    today = days.day_of(time.time() if now is None else now)
    refused = list(admission.refusals(connection, [call for call, _ in arrived], today))
    left_out = {(call.service, call.id) for call, _ in refused}
    kept = [(c, outlines) for c, outlines in arrived if (c.service, c.id) not in left_out]
    _insert(connection, kept, today)
    gaps.note_drops(connection, (call for call, _ in kept))
    return refused


def _insert(connection: Connection, arrived: Sequence[tuple[Call, Outlines]], today: int) -> None:
    rows = []
    shared: dict[str, dict[int, bytes]] = {}
    for call, outlines in arrived:
        own = shared.setdefault(call.service, {})
        own.update(pieces.of_outlines(outlines))
        bare = replace(call, id="", service="", trace_id=None, response_id=None, prompt=Prompt())
        body = _Body(bare, pieces.split(call.prompt, own))
        columns = {name: getattr(call, name) for name in _COLUMNS}
        rows.append(columns | {"body": msgspec.msgpack.encode(body)})
    insert_new(connection, CALL, rows)
    used = [
        {"service": service, "hash": key, "body": body, "used": today}
        for service, own in shared.items()
        for key, body in own.items()
    ]
    upsert(connection, PIECE, used)
    mark_dirty(connection, [call for call, _ in arrived])


def mark_dirty(connection: Connection, calls: Sequence[Call]) -> None:
    minutes = {(call.service, minute_of(call.id)) for call in calls}
    dirty = [{"service": s, "minute": m, "until": m + HORIZON_MINUTES} for s, m in minutes]
    insert_new(connection, DIRTY, dirty)


def query(service: str, *conditions: ColumnElement[bool]) -> Select[Any]:
    """Selects calls for `load`. Conditions may name the call and verdict tables."""
    matching = (VERDICT.c.service == CALL.c.service) & (VERDICT.c.call_id == CALL.c.id)
    columns = select(*CALL.c, VERDICT.c.body.label("verdict"))
    return columns.outerjoin_from(CALL, VERDICT, matching).where(
        CALL.c.service == service, *conditions
    )


def load(source: Pieces, statement: Select[Any]) -> list[Diagnosed]:
    rows = source.connection.execute(statement).mappings().all()
    bodies = [_decode_body(row["body"]) for row in rows]
    prompts = source.prompts([body.runs for body in bodies])
    return [
        Diagnosed(
            replace(body.call, prompt=prompt, **{name: row[name] for name in _COLUMNS}),
            _decode_verdict(row["verdict"]) if row["verdict"] else None,
        )
        for row, body, prompt in zip(rows, bodies, prompts, strict=True)
    ]


def without_prompt(row: RowMapping) -> Call:
    return replace(_decode_body(row["body"]).call, **{name: row[name] for name in _COLUMNS})


def save_verdicts(connection: Connection, judged: Sequence[tuple[Call, Verdict]]) -> None:
    rows = [
        {
            "service": call.service,
            "call_id": call.id,
            "conversation": verdict.conversation,
            "body": msgspec.msgpack.encode(verdict),
        }
        for call, verdict in judged
    ]
    upsert(connection, VERDICT, rows)
