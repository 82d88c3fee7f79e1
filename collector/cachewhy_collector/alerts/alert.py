"""An alert is one fault of a service. The rules that it trips, wherever, are its evidence.

Minutes count from the epoch. A minute is judged once it has ended.
"""

from enum import StrEnum
from hashlib import blake2b

from msgspec import Struct

from cachewhy_collector.diagnosis.tally import fault_of
from cachewhy_collector.diagnosis.verdict import Cause

# A model and an agent.
Part = tuple[str, str]


class AlertRule(StrEnum):
    AVOIDABLE_LOSS = "avoidable_loss"
    HIT_RATE = "hit_rate"
    FLOOR = "floor"
    COST = "cost"

    @property
    def is_limit(self) -> bool:
        """The user set it. The others compare with a baseline."""
        return self in (AlertRule.FLOOR, AlertRule.COST)


Limits = dict[AlertRule, float]


class Series(Struct, frozen=True):
    """The calls of a service that a rule looks at. None stands for all."""

    model: str | None = None
    agent: str | None = None

    def holds(self, part: Part) -> bool:
        return self.model in (None, part[0]) and self.agent in (None, part[1])


class Culprit(Struct, frozen=True, kw_only=True):
    # That of the agent that lost the most.
    finding: str
    cause: Cause
    source: str
    release: str
    # The release appeared shortly before the loss did.
    new_release: bool


class EndReason(StrEnum):
    MENDED = "mended"
    WITHIN_LIMIT = "within_limit"
    QUIET = "quiet"
    LIMIT_CHANGED = "limit_changed"
    IGNORED = "ignored"

    @property
    def is_recovery(self) -> bool:
        return self in (EndReason.MENDED, EndReason.WITHIN_LIMIT)


class Ending(Struct, frozen=True):
    minute: int
    reason: EndReason
    # Of the calls that showed a recovery.
    hit_rate: float | None = None


class Breach(Struct, kw_only=True):
    """One rule that one series tripped."""

    rule: AlertRule
    series: Series
    # Where the fault showed. Only their calls can show that it is gone. Empty if not known.
    parts: list[Part]
    since: int
    fired: int
    # The rule's own measure, and its baseline or limit.
    level: float
    baseline: float
    # The limit that it is now held to, if the user has changed it since.
    new_limit: float | None = None
    hit_rate: float
    usual_hit_rate: float | None
    # The dollars that expected and ignored losses add to a `level` in dollars.
    unheeded_cost: float = 0
    # The fault's share of those parts' prompt tokens. Recovery is judged against the usual one
    # from before the alert, so a lasting regression never becomes normal.
    share: float
    usual_share: float
    # So many calls without the fault would be no coincidence.
    proving_calls: int
    # The share of the calls whose loss was known.
    judged_share: float = 1
    ending: Ending | None = None

    def covers(self, part: Part) -> bool:
        return part in self.parts if self.parts else self.series.holds(part)


class Toll(Struct, frozen=True):
    """What a fault lost: dollars for the tokens that have a price, and those that have none."""

    cost: float = 0
    unpriced_tokens: int = 0


class Alert(Struct, kw_only=True):
    id: str
    service: str
    # None if the service fell under its floor with no loss to blame.
    culprit: Culprit | None
    # The oldest first.
    breaches: list[Breach]
    # The name of each agent that has the fault. Empty if the service has only one.
    agents: dict[str, str] = {}
    # As estimated when it fired, and as counted when it ended.
    per_day: Toll | None = None
    total: Toll | None = None

    @classmethod
    def opened(cls, service: str, culprit: Culprit | None, breach: Breach) -> "Alert":
        key = f"{service}\n{culprit and fault_of(culprit.finding)}\n{breach.fired}"
        id = blake2b(key.encode(), digest_size=8).hexdigest()
        return cls(id=id, service=service, culprit=culprit, breaches=[breach])

    @property
    def fault(self) -> str:
        return fault_of(self.culprit.finding) if self.culprit else ""

    @property
    def since(self) -> int:
        return self.breaches[0].since

    @property
    def fired(self) -> int:
        return self.breaches[0].fired

    @property
    def ending(self) -> Ending | None:
        """It is over once its last breach is."""
        endings = [breach.ending for breach in self.breaches if breach.ending]
        over = len(endings) == len(self.breaches)
        return max(endings, key=lambda ending: ending.minute) if over else None

    def covers(self, part: Part) -> bool:
        return any(breach.covers(part) for breach in self.breaches)

    @property
    def findings(self) -> list[str]:
        agents = {*self.agents, *(agent for b in self.breaches for _, agent in b.parts)}
        own = {self.culprit.finding, *(self.fault + a for a in agents)} if self.culprit else ()
        return sorted(own)
