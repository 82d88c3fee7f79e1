"""GET /metrics, for Prometheus.

Rollups are replaced, and a late parent can move tokens from one cause to another. A counter may
never fall, so it holds its highest value until the true sum has passed it again.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import product
from threading import Lock

from fastapi import APIRouter, Response
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import Connection, func, select

from cachewhy_collector.alerts import queries
from cachewhy_collector.diagnosis.sums import DOLLAR_FIELDS
from cachewhy_collector.diagnosis.verdict import Cause
from cachewhy_collector.store.database import Database
from cachewhy_collector.store.services import is_same_service
from cachewhy_collector.store.sums import series
from cachewhy_collector.store.sums.queries import Scope
from cachewhy_collector.store.tables import SERVICE, TRAFFIC

MAX_SERIES = 100
_OTHER = "(other)", "(other)"
# Older minutes are summed for the last time, so that a scrape stays cheap.
_OPEN_MINUTES = 180
_COUNTERS = {
    "calls": ("calls", "LLM calls."),
    "prompt_tokens": ("prompt_tokens", "Prompt tokens of the calls that reported cache reads."),
    "read_tokens": ("read_tokens", "Prompt tokens read from the cache."),
    "write_tokens": ("write_tokens", "Prompt tokens written to the cache."),
    "new_tokens": ("new_tokens", "Prompt tokens that were not sent before."),
    "excused_tokens": (
        "excused_tokens",
        "Prompt tokens sent before and not read, with an excuse.",
    ),
    "lost_tokens": (
        "lost_tokens",
        "Prompt tokens lost, under the cause that they are charged to.",
    ),
    "unjudged_tokens": ("unjudged_tokens", "Unread prompt tokens of calls whose loss is unknown."),
    "cost": ("lost_dollars", "What the lost tokens cost, where their price is known."),
}
# These are about whole prompts, so they are not split by cause.
_SPEND = {
    "priced_tokens": ("priced_tokens", "Prompt tokens that have a known price."),
    "spend": ("input_dollars", "What the priced prompt tokens cost."),
    "saved": ("saved_dollars", "What cache reads saved on the plain price."),
    "write_cost": ("write_dollars", "What cache writes cost above the plain price."),
}
_COLUMNS = _COUNTERS | _SPEND

# A column, a service, a model and a cause.
_Key = tuple[str, str, str, str]


class Metrics(Collector):
    """Counts the calls that started since this object was made."""

    def __init__(self, database: Database, clock: Callable[[], float] = time.time) -> None:
        self._database, self._clock = database, clock
        self._first_open = int(clock() // 60)
        self._series: set[tuple[str, str]] = set()
        self._tokens: dict[str, int] = {}
        self._closed: Counter[_Key] = Counter()
        self._shown: Counter[_Key] = Counter()
        self._scraping = Lock()

    def collect(self) -> Iterator[Metric]:
        with self._scraping, self._database.read() as connection:
            self._drop_deleted(connection)
            now = self._clock()
            minute = int(now // 60)
            first_open = max(self._first_open, minute - _OPEN_MINUTES)
            self._closed += self._sums(connection, self._first_open, first_open - 1)
            self._first_open = first_open
            self._shown |= self._closed + self._sums(connection, first_open, minute + 1)
            gauges = *self._months(connection, minute), *self._alerts(connection, now)
            families = [*self._counters(), *gauges]
        yield from families

    def _drop_deleted(self, connection: Connection) -> None:
        """Also those that came back since the last scrape."""
        before = self._tokens
        self._tokens = dict(connection.execute(select(SERVICE.c.service, SERVICE.c.turn)).all())
        same = {s for s, token in self._tokens.items() if is_same_service(before.get(s), token)}
        if gone := before.keys() - same:
            self._series = {pair for pair in self._series if pair[0] not in gone}
            for counts in (self._closed, self._shown):
                for key in [key for key in counts if key[1] in gone]:
                    del counts[key]

    def _sums(self, connection: Connection, first: int, last: int) -> Counter[_Key]:
        c, found = TRAFFIC.c, Counter[_Key]()
        sums = select(c.model, c.cause, *(func.sum(c[column]) for column in _COLUMNS))
        for service in sorted(self._tokens):
            scope = Scope(service=service, first_minute=first, last_minute=last)
            own = sums.where(*scope.conditions(TRAFFIC)).group_by(c.model, c.cause)
            for model, cause, *values in connection.execute(own):
                labels = self._labels(service, model)
                for column, value in zip(_COLUMNS, values, strict=True):
                    found[column, *labels, cause if column in _COUNTERS else ""] += value
        return found

    def _labels(self, service: str, model: str) -> tuple[str, str]:
        if (service, model) not in self._series and len(self._series) >= MAX_SERIES:
            service, model = _OTHER
        self._series.add((service, model))
        return service, model

    def _counters(self) -> Iterator[Metric]:
        every = sorted(self._series)
        # What has no price gets no series of dollars, which would read as $0.
        priced = [pair for pair in every if self._shown["priced_tokens", *pair, ""]]
        for column, (name, meaning) in _COLUMNS.items():
            labels = ["service", "model", "cause"][: 3 if column in _COUNTERS else 2]
            family = CounterMetricFamily(f"cachewhy_{name}", meaning, labels=labels)
            # Zeros too: rate() cannot see the rise with which a series begins.
            causes = [cause.value for cause in Cause] if column in _COUNTERS else [""]
            for pair, cause in product(priced if column in DOLLAR_FIELDS else every, causes):
                family.add_metric((*pair, cause)[: len(labels)], self._shown[column, *pair, cause])
            yield family

    def _months(self, connection: Connection, minute: int) -> Iterator[Metric]:
        spend, lost = (
            GaugeMetricFamily(
                f"cachewhy_monthly_{name}_dollars",
                f"What {tokens} would cost in 30 days, at the rate of the last 24 hours.",
                labels=["service"],
            )
            for name, tokens in (("input", "priced prompt tokens"), ("lost", "lost tokens"))
        )
        for service in sorted(self._tokens):
            current = series.current(connection, service, minute)
            sums = series.total(connection, current.scope)
            if sums.priced_tokens and (factor := current.to_month):
                spend.add_metric([service], sums.spend * factor)
                if sums.cost or not (sums.unpriced_tokens or sums.unknown_calls):
                    lost.add_metric([service], sums.cost * factor)
        yield from (spend, lost)

    def _alerts(self, connection: Connection, now: float) -> Iterator[Metric]:
        counts = Counter[tuple[str, ...]]()
        for record in queries.firing(connection, Scope(), now):
            service, muted = record.alert.service, str(record.muted).lower()
            tripped = (breach for breach in record.alert.breaches if not breach.ending)
            counts.update({(service, b.series.model or "", b.rule.value, muted) for b in tripped})
        firing = GaugeMetricFamily(
            "cachewhy_alerts_firing",
            "Alerts that are firing, under each rule that they trip.",
            labels=["service", "model", "rule", "muted"],
        )
        for key, count in counts.items():
            firing.add_metric(key, count)
        pending = GaugeMetricFamily(
            "cachewhy_alert_messages_pending", "Messages not yet delivered.", labels=["channel"]
        )
        for channel in queries.channels(connection, now):
            pending.add_metric([channel.name], channel.pending)
        yield from (firing, pending)


def router(database: Database) -> APIRouter:
    routes, metrics = APIRouter(), Metrics(database)

    @routes.get("/metrics", summary="Tokens, money and alerts, for Prometheus", tags=["metrics"])
    def scrape() -> Response:
        return Response(generate_latest(metrics), media_type="text/plain; version=0.0.4")

    return routes
