"""A service's recent minutes by model and agent, with running sums: any span costs the same."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import reduce
from operator import add, sub

from msgspec import Struct
from msgspec.structs import astuple

from cachewhy_collector.alerts.alert import Part
from cachewhy_collector.diagnosis.tally import fault_of
from cachewhy_collector.diagnosis.verdict import Cause, Fix

HOUR = 60
DAY = 24 * HOUR
WEEK = 7 * DAY
# Expiry and concurrency have fixes too, but they rise and fall with the traffic.
_AVOIDABLE = (Cause.DRIFT, Cause.PARAMETER, Cause.MARKER, Cause.ROUTE)

# The first and the last minute.
Span = tuple[int, int]


class Volume(Struct, frozen=True, gc=False):
    """Tokens, but for the calls and the costs."""

    calls: int = 0
    unknown_calls: int = 0
    prompt: int = 0
    read: int = 0
    all_cost: float = 0
    # Missed tokens that the rules count as read, since their finding is ignored or set aside.
    spared: int = 0
    # From here on, those losses and the expected ones are left out.
    lost: int = 0
    # The lost tokens that could have been read, unlike a write that nothing reads.
    missed: int = 0
    avoidable: int = 0
    cost: float = 0

    def __add__(self, other: "Volume") -> "Volume":
        return Volume(*map(add, astuple(self), astuple(other)))

    def __sub__(self, other: "Volume") -> "Volume":
        return Volume(*map(sub, astuple(self), astuple(other)))

    def sparing(self, loss: "Volume") -> "Volume":
        return self - loss + Volume(calls=loss.calls, spared=loss.missed)

    @property
    def hit_rate(self) -> float:
        return self.read / (self.prompt or 1)

    @property
    def spared_rate(self) -> float:
        """The hit rate that the rules go by."""
        return (self.read + self.spared) / (self.prompt or 1)

    @property
    def judged_share(self) -> float:
        return 1 - self.unknown_calls / (self.calls or 1)


def total(sums: Iterable[Volume]) -> Volume:
    return reduce(add, [*sums] or [Volume()])


class MinuteLoss(Struct, kw_only=True, gc=False):
    """One minute's occurrences of one finding under one release."""

    finding: str
    cause: Cause
    fix: Fix
    name: str
    detail: str = ""
    release: str = ""
    calls: int
    tokens: int
    cost: float = 0
    reusable: bool = True
    ignored: bool = False

    @property
    def fault(self) -> str:
        return fault_of(self.finding)

    @property
    def heeded(self) -> bool:
        # Nothing could have saved these: a release changed each prompt once, or a gap was long.
        expected = self.fix is Fix.NONE and self.cause in (Cause.DRIFT, Cause.EXPIRED)
        return not (expected or self.ignored)

    @property
    def sums(self) -> Volume:
        """Its `calls` are the occurrences."""
        return Volume(
            calls=self.calls,
            lost=self.tokens,
            missed=self.tokens * self.reusable,
            avoidable=self.tokens * (self.cause in _AVOIDABLE),
            cost=self.cost,
        )


class Minute(Struct, kw_only=True, gc=False):
    """One part's calls of one minute that reported their usage."""

    minute: int
    part: Part
    calls: int = 0
    unknown_calls: int = 0
    prompt_tokens: int = 0
    read_tokens: int = 0
    cost: float = 0
    releases: frozenset[str] = frozenset()
    losses: tuple[MinuteLoss, ...] = ()

    @property
    def sums(self) -> Volume:
        spared = sum(loss.sums.missed for loss in self.losses if loss.ignored)
        lost = total(loss.sums for loss in self.losses if loss.heeded)
        calls, tokens = self.calls - lost.calls, (self.prompt_tokens, self.read_tokens)
        return lost + Volume(calls, self.unknown_calls, *tokens, self.cost, spared)

    def lost_to(self, fault: str) -> int:
        return sum(loss.tokens for loss in self.losses if loss.heeded and loss.fault == fault)


class RunningTotals:
    """Takes sums in the order of their minutes."""

    def __init__(self) -> None:
        self._minutes: list[int] = []
        self._running = [Volume()]

    def add(self, minute: int, sums: Volume) -> None:
        self._minutes.append(minute)
        self._running.append(self._running[-1] + sums)

    def rewind(self, minute: int) -> None:
        kept = bisect_left(self._minutes, minute)
        del self._minutes[kept:], self._running[kept + 1 :]

    def within(self, span: Span) -> Volume:
        start, end = self.positions(span)
        return self._running[end] - self._running[start]

    def entries(self, span: Span) -> list[Volume]:
        return [self._running[i + 1] - self._running[i] for i in range(*self.positions(span))]

    def positions(self, span: Span) -> tuple[int, int]:
        start = bisect_left(self._minutes, span[0])
        return start, bisect_right(self._minutes, span[1], start)


class MinuteHistory:
    """Of one part."""

    def __init__(self) -> None:
        self.minutes: list[Minute] = []
        self.traffic = RunningTotals()
        self.faults: dict[str, RunningTotals] = defaultdict(RunningTotals)

    def add(self, minute: Minute) -> None:
        self.minutes.append(minute)
        self.traffic.add(minute.minute, minute.sums)
        for loss in minute.losses:
            if loss.heeded:
                self.faults[loss.fault].add(minute.minute, loss.sums)

    def rewind(self, minute: int) -> None:
        """Forget this minute and all later ones."""
        del self.minutes[bisect_left(self.minutes, minute, key=lambda kept: kept.minute) :]
        for ledger in (self.traffic, *self.faults.values()):
            ledger.rewind(minute)


class Group(Struct):
    """Parts, taken together."""

    histories: Mapping[Part, MinuteHistory]
    # Faults to leave out, each up to a minute.
    aside: Mapping[str, int] = {}

    def only(self, wanted: Callable[[Part], bool]) -> "Group":
        return Group({part: own for part, own in self.histories.items() if wanted(part)})

    def without(self, faults: Mapping[str, int]) -> "Group":
        return Group(self.histories, {**self.aside, **faults})

    @property
    def began(self) -> int:
        return min(own.minutes[0].minute for own in self.histories.values())

    @property
    def last_call(self) -> int | None:
        return max((own.minutes[-1].minute for own in self.histories.values()), default=None)

    def within(self, *spans: Span) -> Volume:
        sums = total(own.traffic.within(s) for own in self.histories.values() for s in spans)
        for fault, until in self.aside.items():
            sums = sums.sparing(self._lost(fault, [(a, min(b, until)) for a, b in spans]))
        return sums

    def lost_to(self, fault: str, *spans: Span) -> Volume:
        """Its `calls` are the fault's occurrences."""
        after = self.aside.get(fault, -1) + 1
        return self._lost(fault, [(max(first, after), last) for first, last in spans])

    def share(self, fault: str, *spans: Span) -> float:
        return self.lost_to(fault, *spans).lost / (self.within(*spans).prompt or 1)

    def entries(self, *spans: Span) -> list[Volume]:
        histories = self.histories.values()
        return [sums for own in histories for span in spans for sums in own.traffic.entries(span)]

    def minutes(self, span: Span) -> Iterator[Minute]:
        for own in self.histories.values():
            yield from own.minutes[slice(*own.traffic.positions(span))]

    def losses(self, span: Span) -> Iterator[tuple[Minute, MinuteLoss]]:
        for minute in self.minutes(span):
            for loss in minute.losses:
                if loss.heeded and minute.minute > self.aside.get(loss.fault, -1):
                    yield minute, loss

    def _lost(self, fault: str, spans: list[Span]) -> Volume:
        ledgers = [own.faults[fault] for own in self.histories.values() if fault in own.faults]
        return total(ledger.within(span) for ledger in ledgers for span in spans)
