"""The range and filters in a page's URL, and the snapshot of the store that the page reads."""

import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated, Literal

from fastapi import Depends, HTTPException, Query, Request
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Connection

from cachewhy_collector.diagnosis.advice.findings import Finding
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.store.advice import agents
from cachewhy_collector.store.records import lookups
from cachewhy_collector.store.sums import queries, series
from cachewhy_collector.store.sums.queries import Scope
from cachewhy_collector.store.sums.series import Origin

FILTERS = ("service", "agent", "environment", "model", "release")
PARAMETERS = ("range", "from", "to", *FILTERS)
SIMULATED = "simulated"
_RANGE_MINUTES = {"1h": 60, "24h": 1440, "7d": 7 * 1440, "30d": 30 * 1440}
_STEP_MINUTES = (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440)
_MOST_STEPS = 100
# Well within PostgreSQL's 32-bit integers.
_LAST_MINUTE = int(datetime(4000, 1, 1, tzinfo=UTC).timestamp()) // 60


class Frame(Struct, kw_only=True):
    """What a page was asked for, and what else it could be asked for."""

    range: str
    start: datetime
    end: datetime
    filters: dict[str, str | None]
    choices: dict[str, list[str]]
    # The name of each agent among the choices, by its id.
    agents: dict[str, str]
    has_traffic: bool
    simulated: bool
    # Of any service and at any time. None until the first call arrives.
    last_call: datetime | None


class Steps(Struct):
    """Equal steps of time, of which the range may cut the first and last short.

    Lists that go with it have one item for each.
    """

    start: datetime
    seconds: int
    count: int


def _snapshot(request: Request) -> Iterator[Connection]:
    with request.app.state.database.read() as connection:
        yield connection


def _rules(request: Request) -> Rules:
    rules: Rules = request.app.state.rules
    return rules


Snapshot = Annotated[Connection, Depends(_snapshot)]
CacheRules = Annotated[Rules, Depends(_rules)]


class Selection:
    def __init__(
        self,
        connection: Snapshot,
        rules: CacheRules,
        range: Literal["1h", "24h", "7d", "30d", "all"] = "7d",
        start: Annotated[
            datetime | None, Query(alias="from", description="Overrides `range`. UTC by default.")
        ] = None,
        end: Annotated[datetime | None, Query(alias="to", description="Now by default.")] = None,
        service: str | None = None,
        environment: str | None = None,
        model: str | None = None,
        release: str | None = None,
        agent: Annotated[str | None, Query(description="An agent's id.")] = None,
    ) -> None:
        self.connection, self.rules = connection, rules
        self.range = "custom" if start or end else range
        self._extent = lookups.extent(connection)
        now = int(time.time()) // 60
        earliest, latest = self._extent or (now, now)
        last = _minute(end) - 1 if end else latest if range == "all" else now
        first = earliest if range == "all" else max(last - _RANGE_MINUTES[range] + 1, 0)
        if (first := _minute(start) if start else first) > last:
            raise HTTPException(422, "The range must end at least a minute after it starts.")
        self.scope = Scope(
            first_minute=first,
            last_minute=last,
            service=service,
            environment=environment,
            model=model,
            release=release,
            agent=agent,
        )

    def narrow(self, service: str) -> None:
        """For a page that shows one service, whatever the URL says."""
        self.scope = replace(self.scope, service=service)

    def settle_on_service(self, findings: Sequence[Finding]) -> str:
        """Narrows to the service that was chosen, or else to the dearest or the busiest."""
        busiest = sorted(self.origins, key=lambda origin: -origin.calls)
        names = [self.scope.service, *(each.service for each in findings[:1])]
        names += [origin.service for origin in busiest]
        service = next((name for name in names if name is not None), None)
        self.scope = replace(self.scope, service=service)
        return service or ""

    def widen(self) -> None:
        """To all time, with no filter. Call it before anything else is read."""
        first, last = self._extent or (self.scope.first_minute, self.scope.last_minute)
        self.range, self.scope = "all", Scope(first_minute=first, last_minute=last)

    def findings(self, id: str | None = None) -> list[Finding]:
        return queries.findings_in(self.connection, self.scope, self.rules, id)

    @property
    def origins(self) -> list[Origin]:
        return [origin for origin in self._unfiltered if self._passes(origin)]

    @property
    def period_before(self) -> Scope | None:
        """None unless calls were collected through nearly all of it, or it would not compare."""
        first, length = (
            self.scope.first_minute,
            self.scope.last_minute - self.scope.first_minute + 1,
        )
        if self._extent is None or self._extent[0] > first - 0.9 * length:
            return None
        return replace(self.scope, first_minute=first - length, last_minute=first - 1)

    @property
    def frame(self) -> Frame:
        several = len({service for service, _ in self.agent_names}) > 1
        return Frame(
            range=self.range,
            start=moment(self.scope.first_minute * 60),
            end=moment(self.scope.last_minute * 60 + 60),
            filters={name: getattr(self.scope, name) for name in FILTERS},
            choices={name: self._choices(name) for name in FILTERS},
            agents={
                agent: f"{service}: {name}" if several else name
                for (service, agent), name in self.agent_names.items()
            },
            has_traffic=bool(self.origins),
            simulated=any(origin.environment == SIMULATED for origin in self.origins),
            last_call=moment(self._extent[1] * 60) if self._extent else None,
        )

    def stepped(self, most: int = _MOST_STEPS) -> tuple[Scope, Steps]:
        """The scope from its first traffic on, so that a young service fills its chart."""
        last = self.scope.last_minute
        first = min((origin.first_minute for origin in self.origins), default=last)
        needed = (last - first) // most + 1
        step = next((s for s in _STEP_MINUTES if s >= needed), -(-needed // 1440) * 1440)
        steps = Steps(
            moment(first // step * step * 60), step * 60, last // step - first // step + 1
        )
        return replace(self.scope, first_minute=first), steps

    def agent_among_several(self, service: str, agent: str) -> str | None:
        """Its name, unless it is the service's only agent."""
        several = sum(own == service for own, _ in self.agent_names) > 1
        return self.agent_names.get((service, agent), "unknown agent") if several else None

    @cached_property
    def agent_names(self) -> dict[tuple[str, str], str]:
        """By service and agent."""
        own = (origin for origin in self._unfiltered if self._passes(origin, but="agent"))
        return agents.names(self.connection, {origin.service for origin in own})

    @cached_property
    def _unfiltered(self) -> list[Origin]:
        times = Scope(first_minute=self.scope.first_minute, last_minute=self.scope.last_minute)
        return series.origins(self.connection, times)

    def _choices(self, name: str) -> list[str]:
        possible = (origin for origin in self._unfiltered if self._passes(origin, but=name))
        return sorted({getattr(origin, name) for origin in possible})

    def _passes(self, origin: Origin, but: str = "") -> bool:
        others = (name for name in FILTERS if name != but)
        return all(getattr(self.scope, name) in (None, getattr(origin, name)) for name in others)


Selected = Annotated[Selection, Depends()]


def moment(seconds: float | None) -> datetime:
    return datetime.fromtimestamp(seconds or 0, UTC)


def _minute(when: datetime) -> int:
    aware = when if when.tzinfo else when.replace(tzinfo=UTC)
    return min(max(int(aware.timestamp()) // 60, 0), _LAST_MINUTE)
