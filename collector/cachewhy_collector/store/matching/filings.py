"""What a call's diagnosis put into the keys and the sums, so that another can take it out."""

from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, bindparam, delete, select

from cachewhy_collector.diagnosis.tally import Tally
from cachewhy_collector.diagnosis.verdict import Cause
from cachewhy_collector.store.engines.bulk import chunks, upsert
from cachewhy_collector.store.engines.listed import among
from cachewhy_collector.store.ids import first_id
from cachewhy_collector.store.tables import FILING, VERDICT

_c = FILING.c
_BY_ID = select(_c.call_id, _c.body).where(_c.service == bindparam("own"), among(_c.call_id, "ids"))


class Contribution(Struct, array_like=True, gc=False):
    """What one call adds to its minute."""

    # Its environment, model, release and agent.
    origin: tuple[str, str, str, str]
    continues: bool
    # The fields of `Sums`. A migration that changes those must empty this table.
    traffic: dict[Cause, tuple[int | float, ...]]
    losses: list[Tally]
    set_aside: bool
    tags: dict[str, str]


class Filing(Struct, array_like=True, gc=False):
    at: int = 0
    keys: Sequence[int] = ()
    # None for a call that was summed before it was filed.
    part: Contribution | None = None


_encode, _decode = msgspec.msgpack.encode, msgspec.msgpack.Decoder(Filing).decode


def load(connection: Connection, service: str, ids: Sequence[str]) -> dict[str, Filing]:
    rows = connection.execute(_BY_ID, {"own": service, "ids": ids}).all()
    return {id: _decode(body) for id, body in rows}


def parts(
    connection: Connection, service: str, minute: int, finding: str = ""
) -> Iterator[tuple[str, Contribution]]:
    """Of a minute's calls, or of those with this finding."""
    within = _c.call_id.between(first_id(minute * 60), first_id(minute * 60 + 60))
    own = select(_c.call_id, _c.body).where(_c.service == service, within)
    for id, body in connection.execute(own.where(_c.findings.contains(finding))):
        if part := _decode(body).part:
            yield id, part


def save(connection: Connection, service: str, filed: dict[str, Filing]) -> None:
    rows = [
        {
            "service": service,
            "call_id": id,
            "findings": " ".join([t.finding for t in filing.part.losses]) if filing.part else "",
            "body": _encode(filing),
        }
        for id, filing in filed.items()
    ]
    upsert(connection, FILING, rows)


def remove(connection: Connection, service: str, ids: Sequence[str]) -> None:
    """With their verdicts."""
    for some in chunks(ids):
        for table in (FILING, VERDICT):
            own = table.c.service == service, table.c.call_id.in_(some)
            connection.execute(delete(table).where(*own))
