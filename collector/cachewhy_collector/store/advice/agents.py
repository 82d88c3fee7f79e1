"""Keeps what each agent can be named after."""

from collections import defaultdict
from collections.abc import Collection, Mapping

import msgspec
from sqlalchemy import Connection, bindparam, select

from cachewhy_collector.diagnosis import agents
from cachewhy_collector.diagnosis.agents import Sketch
from cachewhy_collector.store.days import DAY_MINUTES
from cachewhy_collector.store.engines.bulk import upsert
from cachewhy_collector.store.tables import AGENT

_c = AGENT.c
_KNOWN = select(AGENT).where(
    _c.service == bindparam("own"), _c.agent.in_(bindparam("agents", expanding=True))
)
_decode = msgspec.msgpack.Decoder(Sketch).decode


def note(connection: Connection, service: str, seen: Mapping[str, tuple[int, Sketch]]) -> None:
    """`seen` has a call's minute and sketch. One a day is kept, so a name follows the code."""
    known = {r.agent: r for r in connection.execute(_KNOWN, {"own": service, "agents": [*seen]})}
    rows = [
        {
            "service": service,
            "agent": agent,
            "first_minute": old.first_minute if old else minute,
            "used": minute // DAY_MINUTES,
            "sketch": msgspec.msgpack.encode(sketch),
        }
        for agent, (minute, sketch) in seen.items()
        if not (old := known.get(agent))
        or old.used < minute // DAY_MINUTES
        or (sketch.places and not _decode(old.sketch).places)
    ]
    upsert(connection, AGENT, rows)


def names(connection: Connection, services: Collection[str]) -> dict[tuple[str, str], str]:
    """By service and agent."""
    found = sketches(connection, services)
    return {(s, a): name for s, own in found.items() for a, name in agents.names(own).items()}


def sketches(connection: Connection, services: Collection[str]) -> dict[str, dict[str, Sketch]]:
    rows = select(_c.service, _c.agent, _c.sketch).where(_c.service.in_(services))
    found = defaultdict[str, dict[str, Sketch]](dict)
    for service, agent, sketch in connection.execute(rows.order_by(_c.first_minute, _c.agent)):
        found[service][agent] = _decode(sketch)
    return found
