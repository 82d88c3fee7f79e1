"""Sums calls by the minute, for pages and alerts. A new verdict takes the old one's place."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from typing import Any

import msgspec
from msgspec.structs import asdict, astuple
from sqlalchemy import Connection, Table, bindparam, delete, select

from cachewhy.model.call import Call
from cachewhy_collector import prices
from cachewhy_collector.diagnosis import sums
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.sums import DOLLAR_FIELDS, Sums
from cachewhy_collector.diagnosis.tally import Example, Tally, tallies
from cachewhy_collector.diagnosis.verdict import Verdict
from cachewhy_collector.jobs import diagnosis_errors
from cachewhy_collector.store.engines.bulk import chunks, insert_new, upsert
from cachewhy_collector.store.ids import minute_of
from cachewhy_collector.store.matching import filings
from cachewhy_collector.store.matching.filings import Contribution
from cachewhy_collector.store.records import calls
from cachewhy_collector.store.sums import resolutions, tags
from cachewhy_collector.store.tables import ASIDE, LOSS, TAG, TRAFFIC

# Multiples of this add up exactly, in any order.
_DOLLAR_STEP = 2.0**-40
_LOSS_SUMS = "calls", "lost_tokens", "unpriced_tokens", "cost", "estimated"
# A minute, and the rest of a row's key.
_Key = tuple[Any, ...]
_Row = dict[str, Any]

_decode_example = msgspec.json.Decoder(Example).decode


class Rollup:
    """Changes to a service's sums. Only one at a time may be saved, and after the filings."""

    def __init__(self, service: str, rules: Rules) -> None:
        self._service, self._rules = service, rules
        self._traffic = defaultdict[_Key, list[Iterable[float]]](list)
        self._tags = defaultdict[_Key, list[Iterable[float]]](list)
        self._added, self._removed = (defaultdict[_Key, list[Tally]](list) for _ in range(2))
        self._aside: dict[str, bool] = {}
        # Minutes to sum anew, since it is not known what one of their calls had added.
        self.unsure: set[int] = set()

    def part(self, call: Call, verdict: Verdict) -> Contribution:
        try:
            rates = prices.rates(call, self._rules.of(call))
            found = list(tallies(call, verdict, sums.cost_of_lost_token(call, verdict, rates)))
        except Exception as error:
            verdict, rates, found = diagnosis_errors.set_aside(call, error), None, []
        causes = sums.by_cause(call, verdict, rates)
        for own in causes.values() if rates else ():
            for name in DOLLAR_FIELDS:
                setattr(own, name, _exact(getattr(own, name)))
        for tally in found:
            tally.cost = _exact(tally.cost)
        return Contribution(
            (call.environment, call.served_model, call.release, verdict.agent),
            verdict.continues(call),
            {cause: astuple(own) for cause, own in causes.items()},
            found,
            verdict.set_aside,
            call.tags,
        )

    def add(self, id: str, part: Contribution, sign: int = 1) -> None:
        place = minute_of(id), *part.origin
        for cause, own in part.traffic.items():
            signed = own if sign > 0 else [-number for number in own]
            self._traffic[*place, cause, part.continues].append(signed)
            for tag in part.tags.items():
                self._tags[*place, *tag].append(signed)
        for tally in part.losses:
            (self._added if sign > 0 else self._removed)[*place, tally.finding, tally.vote].append(
                tally
            )
        if part.set_aside:
            self._aside[id] = sign > 0

    def save(self, connection: Connection) -> None:
        self._write(connection)
        for minute in self.unsure:
            self._sum_anew(connection, minute)
        minutes = sorted({key[0] for key in self._traffic} | self.unsure)
        for _, near in groupby(minutes, lambda minute: minute // 60):
            run = list(near)
            resolutions.refresh(connection, self._service, run[0], run[-1])

    def _write(self, connection: Connection) -> None:
        stored, rows = self._stored(connection, TRAFFIC, self._traffic), {}
        for key, changes in self._traffic.items():
            old = [[stored[key][name] for name in Sums.__struct_fields__]] if key in stored else []
            total = Sums(*map(sum, zip(*old, *changes, strict=True)))
            counts = total.calls or total.hidden_calls
            rows[key] = asdict(total) | {"first_minute": key[0]} if counts else None
        self._replace(connection, TRAFFIC, rows)
        tags.add(connection, self._service, self._tags)
        stored = self._stored(
            connection, LOSS, touched := self._added.keys() | self._removed.keys()
        )
        losses = {key: self._loss(connection, key, stored.get(key)) for key in touched}
        self._replace(connection, LOSS, losses)
        for id, is_aside in self._aside.items():
            row = {"service": self._service, "minute": minute_of(id), "call_id": id}
            connection.execute(delete(ASIDE).filter_by(**row))
            insert_new(connection, ASIDE, [row] * is_aside)

    def _loss(self, connection: Connection, key: _Key, old: _Row | None) -> _Row | None:
        added, removed = self._added[key], self._removed[key]
        rows = [
            *map(asdict, added),
            *([old | {"latest": _decode_example(old["latest"])}] if old else []),
        ]
        if not rows:
            return None
        row = _merged(rows)
        for name in _LOSS_SUMS:
            row[name] -= sum([getattr(tally, name) for tally in removed])
        if row["calls"] <= 0:
            return None
        back = {(tally.latest.call, tally.detail) for tally in added}
        gone = [t.first_seen for t in removed if (t.latest.call, t.detail) not in back]
        mixed = not row["detail"] and row["latest"].blame.detail
        # What is no sum cannot be taken out, and must be found among the calls that are left.
        if gone and (mixed or row["first_seen"] in gone or row["last_seen"] in gone):
            parts = filings.parts(connection, self._service, key[0], finding=key[-2])
            left = [
                t for _, p in parts for t in p.losses if (*p.origin, t.finding, t.vote) == key[1:]
            ]
            if len(left) == row["calls"]:
                row = _merged([*map(asdict, left)])
            else:
                self.unsure.add(key[0])
        return row | {"latest": msgspec.json.encode(row["latest"]).decode()}

    def _sum_anew(self, connection: Connection, minute: int) -> None:
        service, whole, filed = self._service, Rollup(self._service, self._rules), set()
        for id, part in filings.parts(connection, service, minute):
            whole.add(id, part)
            filed.add(id)
        ids = [id for id in calls.ids_during(connection, service, minute) if id not in filed]
        for some in chunks(ids):
            for stored in calls.by_id(connection, service, some):
                if stored.verdict:
                    whole.add(stored.call.id, self.part(stored.call, stored.verdict))
        for table in (TRAFFIC, LOSS, TAG, ASIDE):
            finest = {"grain": 1} if "grain" in table.c else {}
            connection.execute(delete(table).filter_by(service=service, minute=minute, **finest))
        whole._write(connection)
        resolutions.refresh(connection, service, minute, minute, [TAG])

    def _stored(
        self, connection: Connection, table: Table, keys: Iterable[_Key]
    ) -> dict[_Key, _Row]:
        names, found = _names(table), dict[_Key, _Row]()
        for minutes in chunks(sorted({key[0] for key in keys})):
            rows = connection.execute(_MINUTES[table], {"own": self._service, "minutes": minutes})
            found |= {tuple([row[name] for name in names]): dict(row) for row in rows.mappings()}
        return found

    def _replace(self, connection: Connection, table: Table, rows: dict[_Key, _Row | None]) -> None:
        names, kept = _names(table), []
        for key, row in rows.items():
            place = {"service": self._service, "grain": 1, **dict(zip(names, key, strict=True))}
            if row:
                kept.append(row | place)
            else:
                connection.execute(delete(table).filter_by(**place))
        upsert(connection, table, kept)


_MINUTES = {
    table: select(table).where(
        table.c.service == bindparam("own"),
        table.c.grain == 1,
        table.c.minute.in_(bindparam("minutes", expanding=True)),
    )
    for table in (TRAFFIC, LOSS)
}


def _exact(dollars: float) -> float:
    return round(dollars / _DOLLAR_STEP) * _DOLLAR_STEP


def _names(table: Table) -> list[str]:
    return [column.name for column in table.primary_key][2:]


def _merged(rows: list[_Row]) -> _Row:
    """Of two that end with the same call, the first gives the example."""
    latest, details = max(rows, key=lambda row: row["latest"].call), {row["detail"] for row in rows}
    return {
        **{name: sum([row[name] for row in rows]) for name in _LOSS_SUMS},
        **{name: latest[name] for name in ("cause", "last_seen", "latest")},
        "first_seen": min([row["first_seen"] for row in rows]),
        "detail": "" if len(details) > 1 else details.pop(),
    }
