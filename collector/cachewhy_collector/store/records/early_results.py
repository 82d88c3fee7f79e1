"""Keeps the results of background responses, since one can overtake its call."""

from collections.abc import Iterable

import msgspec
from sqlalchemy import Connection, select

from cachewhy.model.call import Call
from cachewhy_collector.store.engines.bulk import insert_new
from cachewhy_collector.store.engines.listed import among
from cachewhy_collector.store.ids import digest
from cachewhy_collector.store.tables import RESULT

_BY_RESPONSE = select(RESULT.c.body).where(among(RESULT.c.response, "digests"))
_decode = msgspec.msgpack.Decoder(Call).decode


def save(connection: Connection, results: Iterable[Call], today: int) -> None:
    rows = [
        {
            "response": digest(result.response_id),
            "id": result.id,
            "service": result.service,
            "arrived": today,
            "body": msgspec.msgpack.encode(result),
        }
        for result in results
        if result.response_id
    ]
    insert_new(connection, RESULT, rows)


def of(connection: Connection, calls: Iterable[Call]) -> list[Call]:
    """In the order they started."""
    digests = {digest(call.response_id) for call in calls}
    found = map(_decode, connection.scalars(_BY_RESPONSE, {"digests": digests}))
    return sorted(found, key=lambda result: result.id)
