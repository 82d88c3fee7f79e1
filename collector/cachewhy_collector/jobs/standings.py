"""Works out where one agent's findings stand, and what their fixes did."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace
from sqlalchemy import func, select

from cachewhy_collector.diagnosis.advice import resolution, results
from cachewhy_collector.diagnosis.advice.findings import Finding
from cachewhy_collector.diagnosis.advice.listed import fixed_by
from cachewhy_collector.diagnosis.advice.offer import Offer
from cachewhy_collector.diagnosis.advice.pricing import Pricing
from cachewhy_collector.diagnosis.advice.resolution import Course, FindingState, Seen, Test
from cachewhy_collector.diagnosis.advice.results import Ended, Result
from cachewhy_collector.diagnosis.fixes import RECIPES
from cachewhy_collector.diagnosis.replay.replay import Replay
from cachewhy_collector.diagnosis.replay.sample import Played, played
from cachewhy_collector.diagnosis.verdict import Cause, Fix
from cachewhy_collector.store.advice.reviews import Standing
from cachewhy_collector.store.days import DAY_MINUTES, DAY_SECONDS
from cachewhy_collector.store.records.samples import Sampler
from cachewhy_collector.store.sums.queries import Scope
from cachewhy_collector.store.tables import LOSS, TRAFFIC

_RESULTS = 5


class Standings:
    """The agent's latest calls count one by one, and those before them by their rollups."""

    def __init__(
        self,
        sampler: Sampler,
        found: Sequence[Finding],
        previous: Mapping[str, Standing],
        last_minute: int,
    ) -> None:
        self._sampler, self._previous, self._last_minute = sampler, previous, last_minute
        self._scope = Scope(service=sampler.service, agent=sampler.agent)
        self.sample = sampler.newest()
        self._split = self.sample.whole_from or last_minute + 1
        self._traffic = list(self._older_traffic())
        self.courses: dict[str, Course] = {}
        self.standings = {finding.id: self._standing(finding) for finding in found}
        # What the fixes that were made had been expected to do.
        self.offers: dict[str, Offer] = {}
        # A loss that happened once or twice and then stopped is no sign that anybody fixed it.
        self.fixed = [
            (finding, course)
            for finding in found
            if (course := self.courses[finding.id]).state is FindingState.RESOLVED
            and finding.fix is not Fix.NONE
            and course.occurrences >= resolution.ESTABLISHED
        ]
        cohorts = results.cohorts(self.fixed)
        ends = [None, *(cohort[-1][1].last for cohort in cohorts), None]
        for n, cohort in list(enumerate(cohorts))[-_RESULTS:]:
            result = self._result(cohort, ends[n], ends[n + 2])
            for finding, _ in cohort:
                self.standings[finding.id].result = result

    def own(self, calls: Sequence[Played]) -> list[Played]:
        return [call for call in calls if self._sampler.agent in (None, call.verdict.agent)]

    def _standing(self, finding: Finding) -> Standing:
        losses = list(self._losses(finding))
        test = Test(finding, {row.environment for row in losses}, {row.model for row in losses})
        agent, start = self._sampler.agent, self._split * 60
        own = (each for each in self.sample.calls if agent in (None, each.verdict.agent))
        calls = list(test.calls(own))
        share = sum(could for _, could in calls) / max(len(calls), 1) if test.is_particular else 1
        older = defaultdict[tuple[int, str], list[float]](lambda: [0, 0])
        for row in self._traffic:
            admitted = test.admits(row.environment, row.model, Cause(row.cause), row.continues)
            older[row.minute, row.release][0] += int(row.calls) * share * admitted
        for row in losses:
            if row.minute < self._split and (row.vote != Fix.NONE or not finding.needs_a_clue):
                older[row.minute, row.release][1] += row.calls
        last = {(row.minute, row.release): row.last_seen for row in losses}
        history = [
            Seen(last[key] if shown else key[0] * 60, key[1], chances, int(shown))
            for key, (chances, shown) in older.items()
        ]
        course = resolution.course(sorted(history) + [s for s, _ in calls if s.at >= start])
        before = self._previous.get(finding.id)
        # The calls that resolved it may have expired since.
        if (
            before
            and before.state is FindingState.RESOLVED
            and before.last_seen == finding.last_shown
        ):
            course.state = FindingState.RESOLVED
        self.courses[finding.id] = course
        since = [
            e.call for e in self.sample.calls if (e.call.started or 0) > (finding.last_shown or 0)
        ]
        return Standing(
            state=course.state,
            first_release=losses[0].release or None,
            last_seen=finding.last_shown,
            clean_calls=min(int(course.clean), course.needed),
            needed_calls=course.needed,
            fixed_by=fixed_by(finding, since),
        )

    def _periods(self, end: int) -> list[tuple[Scope, int]]:
        """With the minutes in a step of each: the last day or two in full, the rest by the hour."""
        recent = max(min(self._split, self._last_minute) // DAY_MINUTES - 1, 0) * DAY_MINUTES
        return [
            (replace(self._scope, last_minute=recent - 1), 60),
            (replace(self._scope, first_minute=recent, last_minute=end), 1),
        ]

    def _older_traffic(self) -> Iterator[Any]:
        c = TRAFFIC.c
        group = c.minute, c.release, c.environment, c.model, c.cause, c.continues
        sums = select(*group, func.sum(c.calls).label("calls")).group_by(*group)
        for period, step in self._periods(self._split - 1):
            own = sums.where(*period.conditions(TRAFFIC, step))
            yield from self._sampler.connection.execute(own)

    def _losses(self, finding: Finding) -> Iterator[Any]:
        """In order. Those from before agents were told apart have none."""
        c = LOSS.c
        columns = c.minute, c.release, c.environment, c.model, c.vote, c.calls, c.last_seen
        for period, step in self._periods(self._last_minute):
            own = replace(period, agent=None).conditions(LOSS, step, [finding.id])
            yield from self._sampler.connection.execute(
                select(*columns).where(*own).order_by(c.minute, c.first_seen)
            )

    def _result(
        self, cohort: Sequence[Ended], after: float | None, until: float | None
    ) -> Result | None:
        """`after` and `until` are when the fixes on either side of these were made."""
        courses, found = [course for _, course in cohort], [finding for finding, _ in cohort]
        last, before = courses[-1], self._previous.get(found[0].id)
        known = before.result if before and before.last_seen == found[0].last_shown else None
        if known and known.final and known.fixed_at == last.last:
            return known
        faulty = {release for course in courses for release in course.faulty}
        earlier = self.own(played(self._sampler.newest(last.last).calls))
        began = min(course.began for course in courses)
        touched = {c.verdict.conversation for c in earlier if (c.call.started or 0) >= began}
        was = [
            call
            for call in earlier
            if call.verdict.conversation in touched
            and call.call.release in faulty
            and (call.call.started or 0) > (after or 0)
        ]
        later = self._sampler.oldest(last.last, until)
        clean = (c for c in self.own(played(later.calls)))
        now = [call for call in clean if not (last.release and call.call.release in faulty)]
        pricing = Pricing(Replay(was, RECIPES), found, ())
        if (result := results.result(cohort, pricing, Replay(now, RECIPES))) is None:
            return known
        self.offers |= pricing.offers()
        result.final = later.is_cut or self._last_minute * 60 > last.last + 3 * DAY_SECONDS
        return result
