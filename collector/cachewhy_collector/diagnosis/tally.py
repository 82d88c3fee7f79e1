"""Counts the occurrences of each finding. One fault is one finding, wherever it stands."""

from collections.abc import Iterator
from functools import lru_cache
from hashlib import blake2b

from msgspec import Struct

from cachewhy.model.call import Call, Unseen
from cachewhy.model.outline import Location
from cachewhy_collector.diagnosis.causes.no_loss import SEVERAL_KEYS
from cachewhy_collector.diagnosis.verdict import Blame, Cause, Fix, Verdict

_FAULT_DIGITS = 16

# What the earlier call sent is half of these, so they may be the doing of an older release.
OF_TWO_CALLS = (Cause.DRIFT, Cause.MARKER, Cause.PARAMETER, Cause.ROUTE)


class Example(Struct, gc=False):
    """One occurrence of a finding."""

    call: str
    format: str
    host: str
    model: str
    # None if the call's record does not show them.
    markers: int | None
    evidence: str
    blame: Blame
    # The innermost frame of the application, and the library that built the request.
    site: Location | None = None
    framework: str = ""
    # What a call must be like to show the same fault.
    continues: bool = False
    idle_seconds: float | None = None
    history_bytes: int = 0


class Tally(Struct, kw_only=True, gc=False):
    """Occurrences of one finding that point to the same fix."""

    finding: str
    service: str
    cause: Cause
    vote: Fix
    calls: int
    lost_tokens: int
    # The cost of the tokens that have a price, and how many have none.
    cost: float
    unpriced_tokens: int
    estimated: bool
    # The key or tool that changed, if it was the same one each time. Otherwise empty.
    detail: str
    first_seen: float | None
    last_seen: float | None
    latest: Example

    def absorb(self, later: "Tally") -> None:
        self.calls += later.calls
        self.lost_tokens += later.lost_tokens
        self.cost += later.cost
        self.unpriced_tokens += later.unpriced_tokens
        self.estimated |= later.estimated
        self.detail = self.detail if self.detail == later.detail else ""
        self.last_seen, self.latest = later.last_seen, later.latest


@lru_cache(maxsize=4096)
def finding_id(service: str, cause: Cause, source: str, agent: str = "") -> str:
    """Digits for the fault, and then the agent that has it."""
    fault = blake2b(f"{service}\n{cause}\n{source}".encode(), digest_size=_FAULT_DIGITS // 2)
    return fault.hexdigest() + agent


def finding_of(call: Call, verdict: Verdict, blame: Blame) -> str:
    # Under each hash key an agent seems to be another.
    agent = "" if blame.source == SEVERAL_KEYS else verdict.agent
    return finding_id(call.service, blame.cause, blame.source, agent)


def fault_of(finding: str) -> str:
    return finding[:_FAULT_DIGITS]


def agent_of(finding: str) -> str:
    return finding[_FAULT_DIGITS:]


def vote_of(verdict: Verdict, blame: Blame) -> Fix:
    """A change between two releases may be the very fix, so it points to none."""
    return Fix.NONE if verdict.crosses_releases and blame.cause in OF_TWO_CALLS else blame.fix


def tallies(call: Call, verdict: Verdict, token_cost: float | None) -> Iterator[Tally]:
    for blame in verdict.blames():
        example = Example(
            call.id,
            call.format,
            call.host,
            call.served_model,
            None if Unseen.CACHING in call.unseen else len(call.caching.markers),
            blame.evidence or verdict.evidence,
            blame,
            next((frame for frame in call.stack if frame.line), None),
            call.framework,
            verdict.continues(call),
            verdict.idle_seconds,
            sum(call.prompt.sizes[call.prompt.head :]) if blame.is_cut else 0,
        )
        yield Tally(
            finding=finding_of(call, verdict, blame),
            service=call.service,
            cause=blame.cause,
            vote=vote_of(verdict, blame),
            calls=1,
            lost_tokens=blame.lost_tokens,
            cost=blame.lost_tokens * (token_cost or 0),
            unpriced_tokens=blame.lost_tokens if token_cost is None else 0,
            estimated=verdict.estimated,
            detail=blame.detail or "",
            first_seen=call.started,
            last_seen=call.started,
            latest=example,
        )
