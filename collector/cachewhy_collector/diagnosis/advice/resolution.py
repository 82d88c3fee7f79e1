"""Decides from traffic alone whether a finding is still there, has gone, or has come back."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from math import ceil
from statistics import median_high
from typing import NamedTuple

from msgspec import Struct

from cachewhy_collector.diagnosis.advice.findings import Finding
from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.fixes import RECIPES
from cachewhy_collector.diagnosis.replay.sample import Sampled
from cachewhy_collector.diagnosis.tally import finding_of, vote_of
from cachewhy_collector.diagnosis.verdict import Cause, Fix

# A silence counts once it is this many calls long, and long beside the finding's own rhythm.
QUIET_CALLS = 30
_TIMES_LONGEST_GAP = 3
_TIMES_MEAN_GAP = 10
# The usual pause between two occurrences is taken from so many of the latest.
_PAUSES = 15
# With fewer occurrences than this, a silence may be only chance.
ESTABLISHED = 5
# A release gets the credit once it has had this share of the clean calls that are needed.
_CREDIT_SHARE = 0.25
# These say nothing of a call's earlier ones, so any call can have them.
_OF_ONE_CALL = (Cause.UNREPORTED, Cause.TOO_SHORT, Cause.UNKNOWN)
# A fix for the others may be to change the model, or holds for any.
_OF_ANY_MODEL = (Cause.DRIFT, Cause.PARAMETER, Cause.ROUTE)


class FindingState(StrEnum):
    OPEN = "open"
    RESOLVED = "resolved"
    REGRESSED = "regressed"
    IGNORED = "ignored"


class Seen(NamedTuple):
    """One call, or the calls of a stretch of time: how many could show the fault, and did."""

    at: float
    release: str
    chances: float
    occurrences: int


class Course(Struct, kw_only=True):
    """A finding's latest spell, from its first occurrence or its return."""

    state: FindingState = FindingState.OPEN
    began: float = 0
    last: float = 0
    occurrences: int = 0
    # The calls since the last occurrence that could have shown it, and how many resolve it.
    clean: float = 0
    needed: int = QUIET_CALLS
    # When there were enough of them.
    resolved_at: float | None = None
    # The releases that showed it in this spell, and the first to be clean of it since.
    faulty: set[str] = set()
    release: str | None = None


def course(history: Sequence[Seen]) -> Course:
    """`history` is in order.

    Under a release that had the fault, a silence must also last long beside the usual pause, or a
    burst would resolve a clock that shows only minutes. Another release's calls count once the
    faulty ones have stopped, and are no part of the fault's rhythm.
    """
    found, faulty = Course(), {seen.release for seen in history if seen.occurrences}
    chances = gap = longest = elsewhere = 0.0
    since, pauses = defaultdict[str, float](float), deque[float](maxlen=_PAUSES)
    for at, release, own, occurrences in history:
        if occurrences:
            if found.resolved_at and found.occurrences >= ESTABLISHED:
                found, chances, gap, longest = Course(state=FindingState.REGRESSED), 0, 0, 0
            chances, longest = chances + gap + max(own, occurrences), max(longest, gap)
            pauses.append((at - found.last) / occurrences if found.last else 0)
            found.began, found.last = found.began or at, at
            found.occurrences += occurrences
            found.faulty.add(release)
            rhythm = _TIMES_LONGEST_GAP * longest, _TIMES_MEAN_GAP * chances / found.occurrences
            found.needed = ceil(max(QUIET_CALLS, *rhythm))
            found.clean, found.resolved_at, gap, elsewhere = 0, None, 0, 0
            since.clear()
        elif found.occurrences and own:
            gap += own * (release in faulty)
            elsewhere = 0 if release in found.faulty else elsewhere + own
            since[release] += own
            lasted = at - found.last >= _TIMES_LONGEST_GAP * median_high(pauses)
            found.clean = max(gap if lasted else min(gap, found.needed - 1), elsewhere)
            if found.clean >= found.needed:
                found.resolved_at = found.resolved_at or at
    if found.resolved_at:
        found.state = FindingState.RESOLVED
        tried = (name for name, clean in since.items() if clean >= _CREDIT_SHARE * found.needed)
        found.release = next((name for name in tried if name and name not in found.faulty), None)
    return found


class Test(Struct):
    """Tells the calls that could have shown a finding from those that prove nothing."""

    finding: Finding
    # Where it was seen.
    environments: set[str]
    models: set[str]

    def admits(self, environment: str, model: str, cause: Cause, continues: bool) -> bool:
        """As far as the rollups tell."""
        finding = self.finding
        if cause is Cause.FAILED or environment not in self.environments:
            return False
        if finding.cause not in _OF_ANY_MODEL and model not in self.models:
            return False
        if finding.cause in _OF_ONE_CALL:
            return cause is not Cause.UNREPORTED or finding.cause is cause
        return cause not in _OF_ONE_CALL and (continues or not finding.example.continues)

    def calls(self, sample: Iterable[Sampled]) -> Iterator[tuple[Seen, bool]]:
        """Each call that it admits, and whether more than the rollups tell rules that out."""
        sent: Counter[str] = Counter()
        for each in sample:
            call, verdict = each.call, each.verdict
            follows = verdict.continues(call)
            if self.finding.example.blame.is_cut:
                entry = Entry(call)
                known = follows and verdict.conversation in sent and entry.has_reply
                own = entry.bytes_between(entry.last_reply if known else entry.head)
                sent[verdict.conversation] += own
            if self._has(each):
                yield Seen(call.started or 0, call.release, 1, 1), True
            elif self.admits(call.environment, call.served_model, verdict.cause, follows):
                could = self._could(each, sent[verdict.conversation])
                yield Seen(call.started or 0, call.release, could, 0), could

    @property
    def is_particular(self) -> bool:
        """Only some of the calls that it admits could show it."""
        finding = self.finding
        return finding.cause is Cause.EXPIRED or RECIPES[finding.example.blame.fix].is_occasional

    def _has(self, each: Sampled) -> bool:
        finding, verdict = self.finding, each.verdict
        if finding.cause is Cause.EXPIRED and verdict.crosses_releases:
            return False  # The earlier release chose that entry's lifetime.
        return any(
            finding_of(each.call, verdict, blame) == finding.id
            and (vote_of(verdict, blame) is not Fix.NONE or not finding.needs_a_clue)
            for blame in verdict.blames()
        )

    def _could(self, each: Sampled, sent_bytes: int) -> bool:
        finding, example, verdict = self.finding, self.finding.example, each.verdict
        if finding.cause in _OF_ONE_CALL:
            return each.call.streamed or finding.source != "stream usage"
        if not (verdict.earlier_call or verdict.continues(each.call)) or verdict.crosses_releases:
            return False
        if finding.cause is Cause.EXPIRED:
            lifetimes = filter(None, (example.idle_seconds, each.rule.ttl_seconds))
            return (verdict.idle_seconds or 0) >= min(lifetimes, default=0)
        return RECIPES[example.blame.fix].could_show(example, each, sent_bytes)
