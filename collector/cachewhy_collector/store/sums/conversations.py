"""Keeps each conversation's sums, so that the dearest are found without reading any call."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import StrEnum
from functools import lru_cache
from operator import add, sub
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import astuple
from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, select, update
from xxhash import xxh32_hexdigest

from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.sums import Sums
from cachewhy_collector.store.engines.bulk import chunks, upsert
from cachewhy_collector.store.engines.listed import among
from cachewhy_collector.store.ids import second_of
from cachewhy_collector.store.matching.filings import Contribution
from cachewhy_collector.store.records import calls, lookups
from cachewhy_collector.store.sums.queries import ORIGIN, Scope
from cachewhy_collector.store.sums.rollups import Rollup
from cachewhy_collector.store.tables import CONVERSATION, IS_STALE

MOST_COUNTED = 200_000
# Up to this many are sorted as they are asked for. Among more, an index soon finds a page's worth.
_MOST_SORTED = 100_000
# In a LIKE pattern, this stands for the hash of any name.
_ANY = "_" * 8

_c = CONVERSATION.c


class Order(StrEnum):
    LOSS = "loss"
    LATEST = "latest"


# Each is an index, which also holds all that the conditions read.
_KEYS: dict[Order, tuple[ColumnElement[Any], ...]] = {
    Order.LOSS: (_c.cost, _c.lost_tokens, _c.last_second, _c.first_second, _c.origins),
    Order.LATEST: (_c.last_second, _c.first_second, _c.cost, _c.lost_tokens, _c.origins),
}


class Whole(Struct, array_like=True, gc=False):
    """All calls of one conversation."""

    first_second: int = 0
    last_second: int = 0
    # The fields of `Sums`. A migration that changes those must mark every row as stale.
    amounts: tuple[int | float, ...] = astuple(Sums())
    # Lost tokens by the name of what they are charged to, and those that were scaled from sizes.
    losses: dict[str, int] = {}
    estimated_tokens: int = 0
    origins: set[str] = set()

    @property
    def sums(self) -> Sums:
        return Sums(*self.amounts)  # type: ignore[arg-type]

    def count(self, id: str, part: Contribution, sign: int = 1) -> None:
        """Only a call that is counted again with the same origin can be taken out."""
        second = second_of(id)
        self.first_second = min(self.first_second or second, second)
        self.last_second = max(self.last_second, second)
        self.origins.add(_code(part.origin))
        for own in part.traffic.values():
            self.amounts = tuple(map(add if sign > 0 else sub, self.amounts, own))
        for tally in part.losses:
            name, lost = tally.latest.blame.name, sign * tally.lost_tokens
            self.estimated_tokens += lost * tally.estimated
            if left := self.losses.pop(name, 0) + lost:
                self.losses[name] = left


class StoredSums(Struct, gc=False):
    """A row as it was read. Its sums are right only if it is not `stale`."""

    service: str
    digest: int
    stale: int
    body: bytes

    @property
    def whole(self) -> Whole:
        return _decode(self.body) if self.body else Whole()


_SEEN = select(*(_c[name] for name in StoredSums.__struct_fields__))
_BY_DIGEST = _SEEN.where(_c.service == bindparam("own"), among(_c.digest, "digests"))
_encode, _decode = msgspec.msgpack.encode, msgspec.msgpack.Decoder(Whole).decode


class Changes:
    """To one service's conversations, which go by their digests. Save one at a time."""

    def __init__(self, service: str) -> None:
        self._service = service
        self._counted = defaultdict[int, list[tuple[str, Contribution, int]]](list)
        # Those that a call has left, or in which it is not known what a call had added.
        self.stale: set[int] = set()

    def count(
        self, id: str, now: int, part: Contribution, was: int | None, old: Contribution | None
    ) -> None:
        """`was` and `old` are the call's conversation and part before, as far as it had them."""
        if was == now and old and old.origin == part.origin:
            if old != part:
                self._counted[now] += [(id, old, -1), (id, part, 1)]
            return
        if was != now:
            self._counted[now].append((id, part, 1))
        if was is not None:
            self.stale.add(was)

    def save(self, connection: Connection) -> None:
        service, digests, rows = self._service, [*self.stale.union(self._counted)], []
        stored = _read(connection, service, digests)
        for digest in digests:
            seen = stored.get(digest) or StoredSums(service, digest, 0, b"")
            whole = seen.whole
            for counted in self._counted.get(digest, ()):
                whole.count(*counted)
            rows.append(_row(seen, whole, seen.stale + (digest in self.stale)))
        upsert(connection, CONVERSATION, rows)


def whole_of(connection: Connection, service: str, digest: int, rules: Rules) -> Whole:
    seen = _read(connection, service, [digest]).get(digest)
    return seen.whole if seen and not seen.stale else summed(connection, service, digest, rules)


def summed(connection: Connection, service: str, digest: int, rules: Rules) -> Whole:
    """From its calls."""
    whole, rollup = Whole(), Rollup(service, rules)
    for ids in chunks(lookups.conversation_ids(connection, service, digest)):
        for stored in calls.by_id(connection, service, ids):
            if stored.verdict:
                whole.count(stored.call.id, rollup.part(stored.call, stored.verdict))
    return whole


def count(connection: Connection, scope: Scope) -> int:
    """Of those that were under way in the range and have a call that passes the filters."""
    found = select(_c.digest).where(*_conditions(scope, _c.last_second)).limit(MOST_COUNTED)
    return connection.execute(select(func.count()).select_from(found.subquery())).scalar_one()


def listed(
    connection: Connection, scope: Scope, order: Order, some: range, of: int
) -> list[StoredSums]:
    """`of` is their count."""
    last: ColumnElement[Any] = _c.last_second
    first, *others = _KEYS[order]
    # Adding nothing to a column keeps the database from using its index.
    if order is Order.LOSS:
        last, first = (last, first + 0) if of <= _MOST_SORTED else (last + 0, first)
    keys = (key.desc() for key in (first, *others, _c.digest, _c.service))
    found = select(_c.service, _c.digest).where(*_conditions(scope, last)).order_by(*keys)
    page = connection.execute(found.offset(some.start).limit(len(some))).all()
    rows = connection.execute(_SEEN.where(_c.digest.in_([digest for _, digest in page])))
    seen = {(row.service, row.digest): StoredSums(*row) for row in rows}
    return [seen[service, digest] for service, digest in page]


def stale(connection: Connection, most: int) -> list[StoredSums]:
    return [StoredSums(*row) for row in connection.execute(_SEEN.where(IS_STALE).limit(most))]


def renew(connection: Connection, service: str, made: Sequence[tuple[StoredSums, Whole]]) -> None:
    """Passes over a row that has changed since it was seen."""
    stored = _read(connection, service, [seen.digest for seen, _ in made])
    made = [(seen, whole) for seen, whole in made if stored.get(seen.digest) == seen]
    upsert(
        connection, CONVERSATION, [_row(seen, whole, 0) for seen, whole in made if whole.origins]
    )
    if empty := [seen.digest for seen, whole in made if not whole.origins]:
        connection.execute(delete(CONVERSATION).where(_c.service == service, _c.digest.in_(empty)))


def during(connection: Connection, service: str, first: int, last: int) -> Sequence[int]:
    """The digests of those that were under way between these seconds."""
    found = select(_c.digest).where(_c.first_second <= last, _c.last_second >= first)
    return connection.scalars(found.where(_c.service == service)).all()


def mark_stale(connection: Connection, service: str, digests: Sequence[int]) -> None:
    for some in chunks(digests):
        own = update(CONVERSATION).where(_c.service == service, _c.digest.in_(some))
        connection.execute(own.values(stale=_c.stale + 1))


def _read(connection: Connection, service: str, digests: Sequence[int]) -> dict[int, StoredSums]:
    rows = connection.execute(_BY_DIGEST, {"own": service, "digests": digests})
    return {row[1]: StoredSums(*row) for row in rows.all()}


def _row(seen: StoredSums, whole: Whole, stale: int) -> dict[str, Any]:
    sums = whole.sums
    return {
        "digest": seen.digest,
        "service": seen.service,
        "first_second": whole.first_second,
        "last_second": whole.last_second,
        "cost": sums.cost,
        "lost_tokens": sums.lost_tokens,
        "origins": "".join(sorted(whole.origins)),
        "stale": stale,
        "body": _encode(whole),
    }


def _conditions(scope: Scope, last: ColumnElement[Any]) -> list[ColumnElement[bool]]:
    # A row that has no sums yet is at second 0.
    found = [last >= max(scope.first_minute * 60, 1), _c.first_second < scope.last_minute * 60 + 60]
    if scope.service is not None:
        found.append(_c.service == scope.service)
    if (names := tuple(getattr(scope, name) for name in ORIGIN)) != (None,) * len(ORIGIN):
        found.append(_c.origins.like(f"%{_code(names)}%"))
    return found


@lru_cache(maxsize=1024)
def _code(names: Iterable[str | None]) -> str:
    """Of fixed width, and free of whatever a name may hold."""
    return " " + "".join(_ANY if name is None else xxh32_hexdigest(name.encode()) for name in names)
