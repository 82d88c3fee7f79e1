"""Sums calls by the minute, for pages and alerts. A minute is replaced whole, never added to."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection, delete

from cachewhy.call import Call
from cachewhy_collector import aside, prices
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.tally import Tally, tallies
from cachewhy_collector.diagnosis.verdict import Cause, Relation, Verdict
from cachewhy_collector.store.calls import minute_of
from cachewhy_collector.store.database import insert_new
from cachewhy_collector.store.days import DAY_MINUTES
from cachewhy_collector.store.tables import ASIDE, LOSS, TRAFFIC

_PLACE = ("service", "minute", "environment", "model", "release")
_SUMS = (
    "calls",
    "promptless_calls",
    "prompt_tokens",
    "read_tokens",
    "write_tokens",
    "lost_tokens",
    "unpriced_tokens",
)


class Rollup:
    """The sums of some whole minutes of one service."""

    def __init__(self, judged: Sequence[tuple[Call, Verdict]], rules: Rules) -> None:
        self._traffic: dict[tuple[Any, ...], Counter[str]] = defaultdict(Counter)
        self._costs: dict[tuple[Any, ...], float] = defaultdict(float)
        self._losses: dict[tuple[Any, ...], Tally] = {}
        self._aside: list[Call] = []
        for call, verdict in judged:
            self._add(call, *_priced(call, verdict, rules))

    def replace(
        self,
        connection: Connection,
        service: str,
        first: int,
        last: int,
        spared_days: Iterable[int] = (),
    ) -> None:
        for table in (TRAFFIC, LOSS, ASIDE):
            c = table.c
            minutes = c.minute.between(first, last), (c.minute // DAY_MINUTES).not_in(spared_days)
            connection.execute(delete(table).where(c.service == service, *minutes))
        traffic = [
            dict(zip((*_PLACE, "cause", "continues"), key, strict=True))
            | {name: sums[name] for name in _SUMS}
            | {"cost": self._costs[key]}
            for key, sums in self._traffic.items()
        ]
        losses = [
            dict(zip(_PLACE, key, strict=False))
            | msgspec.structs.asdict(tally)
            | {
                "estimated": int(tally.estimated),
                "latest": msgspec.json.encode(tally.latest).decode(),
            }
            for key, tally in self._losses.items()
        ]
        insert_new(connection, TRAFFIC, traffic)
        insert_new(connection, LOSS, losses)
        ids = [call.id for call in self._aside]
        rows = [{"service": service, "minute": minute_of(id), "call_id": id} for id in ids]
        insert_new(connection, ASIDE, rows)

    def _add(
        self, call: Call, verdict: Verdict, token_cost: float | None, found: list[Tally]
    ) -> None:
        if aside.is_set_aside(verdict):
            self._aside.append(call)
        usage, lost = call.usage, verdict.lost_tokens
        place = call.service, minute_of(call.id), call.environment, call.served_model, call.release
        key = *place, verdict.cause, verdict.relation is Relation.PARENT
        sums = self._traffic[key]
        sums["calls"] += 1
        if verdict.cause not in (Cause.FAILED, Cause.UNREPORTED):
            sums["prompt_tokens"] += usage.prompt_tokens or 0
            sums["read_tokens"] += usage.cache_read_tokens or 0
            sums["write_tokens"] += min(usage.cache_write_tokens or 0, usage.prompt_tokens or 0)
            sums["promptless_calls"] += not call.prompt.kinds
            sums["lost_tokens"] += lost
            sums["unpriced_tokens"] += lost if token_cost is None else 0
            self._costs[key] += lost * (token_cost or 0)
        for tally in found:
            if (
                kept := self._losses.setdefault((*place, tally.finding, tally.vote), tally)
            ) is not tally:
                kept.absorb(tally)


def _priced(
    call: Call, verdict: Verdict, rules: Rules
) -> tuple[Verdict, float | None, list[Tally]]:
    with aside.on_failure(call):
        token_cost = prices.cost_of_lost_token(call, verdict.lost_tokens, rules.of(call))
        return verdict, token_cost, list(tallies(call, verdict, token_cost))
    return aside.verdict_for(call), None, []
