"""Writes calls as they arrive, and reads them back with their verdicts."""

import time
from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection, Select, bindparam, select, update

from cachewhy.model.call import Caching, Call, Fixes, Usage
from cachewhy.model.outline import Outlines
from cachewhy_collector.diagnosis.verdict import Verdict
from cachewhy_collector.store import days
from cachewhy_collector.store.engines.bulk import insert_new, upsert
from cachewhy_collector.store.engines.listed import among
from cachewhy_collector.store.ids import digest, first_id, start_of
from cachewhy_collector.store.records import admission, pending, pieces, prompts
from cachewhy_collector.store.records.outlines import add_outlines
from cachewhy_collector.store.records.pieces import Arrived
from cachewhy_collector.store.records.prompts import Runs
from cachewhy_collector.store.sums import gaps
from cachewhy_collector.store.tables import CALL, VERDICT


class Diagnosed(Struct):
    call: Call
    # None until the diagnosis has come to the call.
    verdict: Verdict | None


class _Body(Struct, array_like=True, gc=False):
    """What is a call's own. Its other fields seldom change, and are a piece."""

    common: int
    runs: Runs
    trace: bytes | None
    response_id: str | None
    previous_response_id: str | None
    conversation: str | None
    first_byte_seconds: float | None
    duration_seconds: float | None
    usage: Usage
    caching: Caching
    echoes: tuple[int, ...]
    tags: dict[str, str] = {}


_OWN_FIELDS = _Body.__struct_fields__[3:]
_own_values = attrgetter(*_OWN_FIELDS)
_BLANKS = {
    name: getattr(Call(), name)
    for name in ("id", "service", "started", "trace_id", "prompt", *_OWN_FIELDS)
}
_encode = msgspec.msgpack.encode
_decode_call = msgspec.msgpack.Decoder(Call).decode
_decode_body = msgspec.msgpack.Decoder(_Body).decode
_decode_verdict = msgspec.msgpack.Decoder(Verdict).decode


def save(
    connection: Connection, arrived: Sequence[tuple[Call, Outlines]], now: float | None = None
) -> list[tuple[Call, str]]:
    """Stores the calls, and marks them for diagnosis in the same transaction.

    Returns those that it refused, each with the reason.
    """
    today = days.day_of(time.time() if now is None else now)
    refused = list(admission.refusals(connection, [call for call, _ in arrived], today))
    left_out = {(call.service, call.id) for call, _ in refused}
    kept = [(c, outlines) for c, outlines in arrived if (c.service, c.id) not in left_out]
    _insert(connection, kept, today)
    gaps.note_drops(connection, (call for call, _ in kept))
    return refused


def amend(connection: Connection, call: Call, now: float) -> None:
    """Replaces a stored call, and marks it to be diagnosed again."""
    shared = Arrived()
    own = CALL.c.service == call.service, CALL.c.id == call.id
    connection.execute(update(CALL).where(*own).values(body=_row(call, Outlines(), shared)["body"]))
    pieces.save(connection, {call.service: shared}, days.day_of(now))
    pending.mark_changed(connection, [call])


def _insert(connection: Connection, arrived: Sequence[tuple[Call, Outlines]], today: int) -> None:
    shared = defaultdict[str, Arrived](Arrived)
    rows = [_row(call, outlines, shared[call.service]) for call, outlines in arrived]
    insert_new(connection, CALL, rows)
    pieces.save(connection, shared, today)
    pending.mark_arrived(connection, [call for call, _ in arrived])


def _row(call: Call, outlines: Outlines, shared: Arrived) -> dict[str, Any]:
    """Adds the call's pieces to `shared`."""
    add_outlines(outlines, call.prompt, shared)
    body = _Body(
        pieces.share(replace(call, **_BLANKS), shared.lasting),
        prompts.split(call.prompt, shared.lasting),
        bytes.fromhex(call.trace_id) if call.trace_id else None,
        *_own_values(call),
    )
    return {
        "service": call.service,
        "id": call.id,
        "trace": digest(call.trace_id),
        "response": digest(call.response_id),
        "body": _encode(body),
    }


def query(service: str | ColumnElement[str], *conditions: ColumnElement[bool]) -> Select[Any]:
    """Selects calls for `load`. Conditions may name the call and verdict tables."""
    matching = (VERDICT.c.service == CALL.c.service) & (VERDICT.c.call_id == CALL.c.id)
    columns = select(CALL.c.id, CALL.c.body, VERDICT.c.body.label("verdict"))
    return columns.outerjoin_from(CALL, VERDICT, matching).where(
        CALL.c.service == service, *conditions
    )


def during(service: str, first_second: int, last_second: int) -> Select[Any]:
    start, stop = first_id(first_second), first_id(last_second + 1)
    return query(service, CALL.c.id >= start, CALL.c.id < stop)


_BY_ID = query(bindparam("own"), among(CALL.c.id, "ids"))
_JUDGED = select(VERDICT.c.call_id, VERDICT.c.conversation, VERDICT.c.body).where(
    VERDICT.c.service == bindparam("own"), among(VERDICT.c.call_id, "ids")
)


def by_id(connection: Connection, service: str, ids: Sequence[str]) -> list[Diagnosed]:
    if not ids:
        return []
    rows = connection.execute(_BY_ID, {"own": service, "ids": ids}).all()
    return _decoded(connection, service, rows)


def conversations_of(connection: Connection, service: str, ids: Sequence[str]) -> dict[str, int]:
    """Their digests, for those of the calls that have a verdict."""
    rows = connection.execute(_JUDGED, {"own": service, "ids": ids}) if ids else ()
    return {row.call_id: row.conversation for row in rows}


def verdicts(connection: Connection, service: str, ids: Sequence[str]) -> dict[str, Verdict]:
    rows = connection.execute(_JUDGED, {"own": service, "ids": ids}).all()
    return {id: _decode_verdict(body) for id, _, body in rows}


def ids_during(connection: Connection, service: str, minute: int) -> Sequence[str]:
    within = CALL.c.id.between(first_id(minute * 60), first_id(minute * 60 + 60))
    return connection.scalars(select(CALL.c.id).where(CALL.c.service == service, within)).all()


def latest_fixes(connection: Connection, service: str, limit: int) -> list[Fixes]:
    """Of the newest calls, the newest first."""
    newest = select(CALL.c.body).where(CALL.c.service == service).order_by(CALL.c.id.desc())
    keys = [_decode_body(body).common for body in connection.scalars(newest.limit(limit))]
    shared = pieces.load(connection, service, set(keys))
    fixes = {key: _decode_call(body).fixes for key, body in shared.items()}
    return [fixes[key] for key in keys]


def load(connection: Connection, service: str, statement: Select[Any]) -> list[Diagnosed]:
    return _decoded(connection, service, connection.execute(statement).all())


def _decoded(connection: Connection, service: str, rows: Sequence[Any]) -> list[Diagnosed]:
    bodies = [_decode_body(body) for _, body, _ in rows]
    packed = prompts.joined(connection, service, [body.runs for body in bodies])
    shared = pieces.load(connection, service, {body.common for body in bodies})
    common = {key: _decode_call(body) for key, body in shared.items()}
    return [
        Diagnosed(
            replace(
                common[body.common],
                id=id,
                service=service,
                started=start_of(id),
                trace_id=body.trace.hex() if body.trace else None,
                prompt=prompt.unpack(),
                **dict(zip(_OWN_FIELDS, _own_values(body), strict=True)),
            ),
            _decode_verdict(verdict) if verdict else None,
        )
        for (id, _, verdict), body, prompt in zip(rows, bodies, packed, strict=True)
    ]


def save_verdicts(connection: Connection, judged: Sequence[tuple[Call, Verdict]]) -> None:
    rows = [
        {
            "service": call.service,
            "call_id": call.id,
            "conversation": digest(verdict.conversation),
            "agent": verdict.trail.agent,
            "body": _encode(verdict),
        }
        for call, verdict in judged
    ]
    upsert(connection, VERDICT, rows)
