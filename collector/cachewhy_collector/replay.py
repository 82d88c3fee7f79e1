"""Feeds a diagnoser with stored calls, and takes it back when earlier ones arrive."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection

from cachewhy.call import Call
from cachewhy_collector import aside
from cachewhy_collector.diagnosis.diagnoser import Diagnoser
from cachewhy_collector.diagnosis.index import MAX_CALLS
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.verdict import Verdict
from cachewhy_collector.store import calls
from cachewhy_collector.store.calls import HORIZON_MINUTES, Diagnosed, first_id, minute_of
from cachewhy_collector.store.pieces import Pieces
from cachewhy_collector.store.tables import CALL

# Further back than this, a diagnoser may have forgotten calls that a replay needs.
_REWIND_MINUTES = 60


class Replay:
    """A diagnoser that has seen one service's calls up to some minute."""

    def __init__(self, connection: Connection, service: str, rules: Rules, minute: int) -> None:
        self._service = service
        self._pieces = Pieces(connection, service)
        self._diagnoser = Diagnoser(self._pieces, rules)
        self._earliest = minute
        self._next = 0
        self.awaited: list[dict[str, Any]] = []

    def reaches(self, minute: int) -> bool:
        return minute >= max(self._earliest, self._next - _REWIND_MINUTES)

    def run(self, connection: Connection, first: int, last: int) -> list[tuple[Diagnosed, Verdict]]:
        self._pieces.connection = connection
        self._diagnoser.rewind(first * 60)
        skipped = _between(max(self._next, first - HORIZON_MINUTES - 1), first - 1)
        latest = calls.query(self._service, *skipped).order_by(CALL.c.id.desc()).limit(MAX_CALLS)
        for past in reversed(self._load(latest)):
            if past.verdict and not aside.is_set_aside(past.verdict):
                with aside.on_failure(past.call):
                    self._diagnoser.restore(past.call, past.verdict)
        self._next, self.awaited = last + 1, []
        page = self._load(calls.query(self._service, *_between(first, last)).order_by(CALL.c.id))
        return [(stored, self._diagnose(stored.call)) for stored in page]

    def _diagnose(self, call: Call) -> Verdict:
        self._pieces.missing.clear()
        with aside.on_failure(call):
            verdict = self._diagnoser.diagnose(call)
            where = {"service": self._service, "minute": minute_of(call.id)}
            self.awaited += [{"hash": piece, **where} for piece in self._pieces.missing]
            return verdict
        return aside.verdict_for(call)

    def _load(self, statement: Any) -> Sequence[Diagnosed]:
        found = calls.load(self._pieces, statement)
        self._pieces.fetch({h for d in found for h in d.call.prompt.hashes[: d.call.prompt.head]})
        return found


def _between(first: int, last: int) -> list[ColumnElement[bool]]:
    return [CALL.c.id >= first_id(first), CALL.c.id < first_id(last + 1)]
