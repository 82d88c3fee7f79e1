"""Deletes what has grown old, in batches small enough not to hold up ingest."""

import logging
import time
from threading import Thread
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, and_, delete, func, select, tuple_, update
from sqlmodel import SQLModel

from cachewhy_collector.alerts.delivery import deliveries
from cachewhy_collector.alerts.tables import ALERT, DELIVERY
from cachewhy_collector.store import services
from cachewhy_collector.store.database import Database, Unavailable
from cachewhy_collector.store.days import DAY_MINUTES, DAY_SECONDS, DayState, day_of
from cachewhy_collector.store.ids import first_id, second_of
from cachewhy_collector.store.sums import conversations
from cachewhy_collector.store.sums.resolutions import RESOLUTIONS
from cachewhy_collector.store.tables import (
    AGENT,
    ASIDE,
    AWAITED,
    CALL,
    CONVERSATION,
    DAY,
    DROPPED,
    FILING,
    KEY,
    LOSS,
    MODEL,
    PENDING,
    PIECE,
    RESULT,
    TAG,
    TRAFFIC,
    VERDICT,
)

log = logging.getLogger("cachewhy")

_BATCH_ROWS = 2000
_PAUSE_SECONDS = 3600
# A day's keys serve the next day's calls, which may themselves be a day late.
_KEY_DAYS = 2


class Retention:
    """Every step can be repeated, so a sweep that is cut short goes on with the next."""

    def __init__(self, database: Database, call_days: int, rollup_days: int) -> None:
        self._database = database
        self._call_days, self._rollup_days = call_days, max(rollup_days, call_days)

    def __str__(self) -> str:
        return (
            f"calls for {self._call_days} days after they arrive, "
            f"and charts, findings and alerts for {self._rollup_days}"
        )

    def start(self) -> None:
        Thread(target=self._run, name="retention", daemon=True).start()

    def sweep(self, now: float) -> None:
        if not self._database.claim("retention"):
            return
        with self._database.read() as connection:
            names = services.names(connection)
        self._purge(RESULT, None, RESULT.c.arrived < day_of(now) - _KEY_DAYS)
        for service in names:
            waiting = self._first_waiting_day(service)
            self._expire_keys(service, day_of(now), waiting)
            self._expire_calls(service, day_of(now) - self._call_days, waiting)
            self._expire_rollups(service, day_of(now) - self._rollup_days)

    def _run(self) -> None:
        while True:
            try:
                self.sweep(time.time())
            except Unavailable as error:
                log.warning("Retention waits for the database: %s.", error)
            except Exception:
                log.exception("Retention failed, and will try again.")
            time.sleep(_PAUSE_SECONDS)

    def _first_waiting_day(self, service: str) -> int:
        with self._database.read() as connection:
            id = connection.scalar(select(func.min(PENDING.c.call_id)).filter_by(service=service))
        return day_of(second_of(id)) if id else 2**31 - 1

    def _expire_keys(self, service: str, today: int, waiting: int) -> None:
        c = DAY.c
        old = c.day < min(today - _KEY_DAYS, waiting - 1), c.last_arrival <= today - _KEY_DAYS
        for day in self._days(service, c.state != DayState.EXPIRED, *old):
            self._drop_keys(service, day)
        self._expire_pieces(service, today - _KEY_DAYS, ~c.forgotten, brief=True)

    def _drop_keys(self, service: str, day: int) -> None:
        with self._database.write() as connection:
            own = update(DAY).filter_by(service=service, day=day, forgotten=False)
            connection.execute(own.values(forgotten=True))
        self._purge(KEY, service, KEY.c.day == day)
        for table in (FILING, AWAITED):
            self._purge(table, service, _started_on(table.c.call_id, day))

    def _expire_calls(self, service: str, cutoff: int, waiting: int) -> None:
        c = DAY.c
        old = c.state == DayState.OPEN, c.last_arrival < cutoff
        self._set(DayState.EXPIRING, c.service == service, *old, c.day < waiting)
        for day in self._days(service, c.state == DayState.EXPIRING):
            self._drop_keys(service, day)
            self._purge(CALL, service, _started_on(CALL.c.id, day))
            self._purge(VERDICT, service, _started_on(VERDICT.c.call_id, day))
            self._purge(ASIDE, service, _during(ASIDE.c.minute, day))
            self._expire_conversations(service, day)
            self._set(DayState.EXPIRED, c.service == service, c.day == day)
        self._purge(MODEL, service, MODEL.c.used < cutoff)
        self._expire_pieces(service, cutoff, c.state != DayState.EXPIRED, brief=False)

    def _expire_pieces(
        self, service: str, cutoff: int, needed: ColumnElement[bool], *, brief: bool
    ) -> None:
        """Spares those that came with the calls of a day that is `needed`."""
        kept = select(func.min(DAY.c.first_arrival)).where(DAY.c.service == service, needed)
        with self._database.read() as connection:
            oldest = connection.scalar(kept) or cutoff
        # A call's outlines may have come up to ten minutes before it, on the day before.
        self._purge(PIECE, service, PIECE.c.brief == brief, PIECE.c.used < min(oldest, cutoff) - 1)

    def _expire_conversations(self, service: str, day: int) -> None:
        c, first, last = CONVERSATION.c, day * DAY_SECONDS, (day + 1) * DAY_SECONDS - 1
        self._purge(
            CONVERSATION, service, c.last_second.between(first, last), c.first_second >= first
        )
        with self._database.read() as connection:
            longer = conversations.during(connection, service, first, last)
        with self._database.write() as connection:
            services.take_turn(connection, service)
            conversations.mark_stale(connection, service, longer)

    def _expire_rollups(self, service: str, cutoff: int) -> None:
        c = DAY.c
        for day in self._days(service, c.state == DayState.EXPIRED, c.last_arrival < cutoff):
            for table in (TRAFFIC, LOSS, TAG):
                self._purge(
                    table, service, table.c.grain.in_(RESOLUTIONS), _during(table.c.minute, day)
                )
            self._purge(DROPPED, service, _during(DROPPED.c.minute, day))
            self._purge(AGENT, service, AGENT.c.used <= day)
            over = ALERT.c.service == service, _during(ALERT.c.recovered, day)
            with self._database.write() as connection:
                services.lock(connection, service)
                alerts = select(ALERT.c.id).where(*over)
                connection.execute(delete(DELIVERY).where(DELIVERY.c.alert.in_(alerts)))
                connection.execute(delete(ALERT).where(*over))
                connection.execute(delete(DAY).where(c.service == service, c.day == day))
                if not connection.scalar(select(func.count()).where(c.service == service)):
                    erase(connection, service)

    def _days(self, service: str, *conditions: ColumnElement[bool]) -> list[int]:
        days = select(DAY.c.day).where(DAY.c.service == service, *conditions).order_by(DAY.c.day)
        with self._database.read() as connection:
            return list(connection.scalars(days))

    def _set(self, state: DayState, *conditions: ColumnElement[bool]) -> None:
        with self._database.write() as connection:
            connection.execute(update(DAY).where(*conditions).values(state=state))

    def _purge(self, table: Table, service: str | None, *conditions: ColumnElement[bool]) -> None:
        own, old = [] if service is None else [table.c.service == service], and_(*conditions)
        spread = table.info["distributed_by"]
        # Citus can find a batch across shards only by the column that spreads them.
        key = list(table.primary_key) if spread == "service" else [table.c[spread]]
        some = select(*key).where(*own, old).limit(_BATCH_ROWS).correlate(None)
        # Checked again, since ingest may have taken a row back into use. Not through an index,
        # in which SQLite would walk all old rows for each batch.
        still_old = old.is_(True) if table.indexes else old
        batch = delete(table).where(*own, still_old, tuple_(*key).in_(some))
        while True:
            began = time.monotonic()
            with self._database.write() as connection:
                if connection.execute(batch).rowcount < _BATCH_ROWS:
                    return
            time.sleep(time.monotonic() - began)  # Leaves ingest half of the writer's time.


def erase(connection: Connection, service: str) -> None:
    """Deletes all that is kept of a service."""
    services.lock(connection, service)
    deliveries.withdraw(connection, service, time.time())
    for table in SQLModel.metadata.tables.values():
        if "service" in table.c:
            connection.execute(delete(table).where(table.c.service == service))


def _started_on(id: ColumnElement[Any], day: int) -> ColumnElement[bool]:
    return id.between(first_id(day * DAY_SECONDS), first_id((day + 1) * DAY_SECONDS))


def _during(minute: ColumnElement[Any], day: int) -> ColumnElement[bool]:
    return minute.between(day * DAY_MINUTES, (day + 1) * DAY_MINUTES - 1)
