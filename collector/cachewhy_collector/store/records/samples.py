"""Loads a bounded number of one agent's calls, with the rest of their conversations."""

from msgspec import Struct
from sqlalchemy import Connection, select

from cachewhy_collector import prices
from cachewhy_collector.diagnosis.replay.sample import Sampled, choose
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.jobs import diagnosis_errors
from cachewhy_collector.store.ids import id_at, minute_of
from cachewhy_collector.store.records import calls
from cachewhy_collector.store.tables import VERDICT

_END_OF_TIME = 2.0**33


class Sample(Struct):
    """In the order that they started. Other agents may have a part in the conversations."""

    calls: list[Sampled]
    # The limit left some of the agent's calls out.
    is_cut: bool
    # None of them is missing from this minute on, if the newest were asked for.
    whole_from: int | None


class Sampler(Struct):
    connection: Connection
    rules: Rules
    service: str
    # None is all of them.
    agent: str | None
    limit: int

    def newest(self, until: float | None = None) -> Sample:
        return self._sample(0, until, newest=True)

    def oldest(self, after: float, until: float | None) -> Sample:
        return self._sample(after + 1e-6, until, newest=False)

    def _sample(self, start: float, until: float | None, *, newest: bool) -> Sample:
        c = VERDICT.c
        period = [
            c.service == self.service,
            c.call_id.between(id_at(start), id_at((until or _END_OF_TIME) + 1e-6)),
        ]
        order = c.call_id.desc() if newest else c.call_id
        agent = [] if self.agent is None else [c.agent == int(self.agent or "0", 16)]
        own = select(c.call_id, c.conversation).where(*period, *agent).order_by(order)

        def leading(count: int) -> dict[str, str]:
            return dict(self.connection.execute(own.limit(count)).all())

        def within(conversations: set[str]) -> list[str]:
            rest = select(c.call_id).where(*period, c.conversation.in_(conversations))
            # Sorted here: asked for this order, SQLite walks all of the service's verdicts.
            return sorted(self.connection.scalars(rest), reverse=newest)

        ids, seeds, is_cut = choose(leading, within, self.limit)
        whole_from = minute_of(min(seeds)) + is_cut if seeds else None
        return Sample(self._load(sorted(ids)), is_cut, whole_from)

    def _load(self, ids: list[str]) -> list[Sampled]:
        found = []
        stored = calls.by_id(self.connection, self.service, ids)
        for each in sorted(stored, key=lambda each: each.call.id):
            if each.verdict and not each.verdict.set_aside:
                try:
                    found.append(prices.sampled(each.call, each.verdict, self.rules))
                except Exception as error:
                    diagnosis_errors.set_aside(each.call, error)
        return found
