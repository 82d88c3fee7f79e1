"""What a fix really did: the agent's calls before it, beside those after."""

from collections.abc import Sequence

from msgspec import Struct

from cachewhy_collector.diagnosis.advice.findings import Finding
from cachewhy_collector.diagnosis.advice.plan import Outcome, outcome
from cachewhy_collector.diagnosis.advice.pricing import Pricing
from cachewhy_collector.diagnosis.advice.resolution import Course
from cachewhy_collector.diagnosis.replay.replay import Replay


class Result(Struct, kw_only=True):
    """Findings of one agent that ended together share one."""

    # The last loss before the fix.
    fixed_at: float
    release: str | None
    sources: list[str]
    # Hit rates.
    before: float
    predicted: Outcome
    observed: float
    # Dollars on input for one call. None unless all the calls have a price.
    spend_before: float | None
    spend_predicted: float | None
    spend_after: float | None
    calls_before: int
    calls_after: int
    # Later calls would not change it.
    final: bool = False


Ended = tuple[Finding, Course]


def cohorts(ended: Sequence[Ended]) -> list[list[Ended]]:
    """In order. One release ended each, or else each finding was resolved after the others' end."""
    found: list[list[Ended]] = []
    for finding, course in sorted(ended, key=lambda each: each[1].last):
        first = found[-1][0][1] if found else None
        together = first and (course.release or course.last <= (first.resolved_at or 0))
        if first and together and first.release == course.release:
            found[-1].append((finding, course))
        else:
            found.append([(finding, course)])
    return found


def result(cohort: Sequence[Ended], before: Pricing, after: Replay) -> Result | None:
    was, now = before.replay.observed, after.observed
    if not (was.prompt_tokens and now.prompt_tokens):
        return None
    fixed = before.of(before.needs)
    low, high = (before.replay.run(fixed, hopeful=hopeful) for hopeful in (False, True))
    calls, priced = len(before.replay.calls), not (was.nominal or now.nominal)
    return Result(
        fixed_at=cohort[-1][1].last,
        release=cohort[-1][1].release,
        sources=[finding.source for finding, _ in cohort],
        before=was.hit_rate,
        predicted=outcome(was, low, high),
        observed=now.hit_rate,
        spend_before=was.dollars / calls if priced else None,
        spend_predicted=(low.dollars + high.dollars) / 2 / calls if priced else None,
        spend_after=now.dollars / len(after.calls) if priced else None,
        calls_before=calls,
        calls_after=len(after.calls),
    )
