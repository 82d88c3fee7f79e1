"""Chooses each of an agent's remedies by what it saves, and the order that pays soonest."""

from collections.abc import Collection, Sequence

from cachewhy_collector.diagnosis.advice.findings import Finding
from cachewhy_collector.diagnosis.advice.offer import Offer
from cachewhy_collector.diagnosis.advice.wiring import Wiring
from cachewhy_collector.diagnosis.fixes import RECIPES
from cachewhy_collector.diagnosis.replay.behaviour import Effect
from cachewhy_collector.diagnosis.replay.prompts import Remedies
from cachewhy_collector.diagnosis.replay.remedy import Case, Remedy, values
from cachewhy_collector.diagnosis.replay.replay import WORTHWHILE, Replay
from cachewhy_collector.diagnosis.verdict import Fix

# The work grows with the square of this.
MOST_FINDINGS = 16
# A fix that saves less than this share of what it can is held up by another.
_HELD_UP = 0.1


class Pricing:
    """`found` is the agent's open findings, and those of them that are `ignored` get no step."""

    def __init__(
        self,
        replay: Replay,
        found: Sequence[Finding],
        ignored: Collection[str],
        limits: Sequence[str] | None = (),
    ) -> None:
        self.replay, self._ignored = replay, ignored
        self.found = {finding.id: finding for finding in found}
        self._cases = {
            f.id: Case(f.id, f.source, f.example, replay.calls, replay.trims) for f in found
        }
        seen = sorted(self.found.keys() & replay.lost, key=lambda id: (-replay.lost[id], id))
        self.remedies = self._best(seen[:MOST_FINDINGS])
        # For each finding, the others without which its fix saves next to nothing.
        self.needs = {id: self._needed_by(id) for id in self.remedies if self._is_fixable(id)}
        self.wiring = Wiring(replay, self._cases, self.remedies, limits)
        # Each is the findings whose fixes pay only together.
        self.steps: list[list[str]] = []
        while step := self._next_step():
            self.steps.append(step)

    def of(self, ids: Collection[str]) -> Remedies:
        return {id: self.remedies[id] for id in ids}

    def gain(
        self, ids: Collection[str], after: Collection[str] = (), hopeful: bool = True
    ) -> float:
        before, both = (
            self.replay.run(self.of(each), hopeful=hopeful) for each in (after, {*after, *ids})
        )
        return before.spend - both.spend

    def offers(self) -> dict[str, Offer]:
        """For every fixable finding that these calls show."""
        return {id: self._offer(id) for id in self.needs}

    def _offer(self, id: str) -> Offer:
        remedy, planned = self.remedies[id], self._planned()
        trims, others = self.replay.trims, [other for other in self.remedies if other != id]
        blockers = [other for other in self.needs[id] if other not in planned]
        # By its own gain: the fixes that it needs are planned, and would pay without it.
        pays = id in planned or (not blockers and self._pays([id], self.needs[id]))
        # An optional fix only costs while it waits, unless the user could end the wait.
        patient = not RECIPES[remedy.fix].is_optional or not {*blockers}.isdisjoint(self._ignored)
        waits = not pays and patient and self._pays([id], others)
        marks = any(
            r.unmarked is not None or r.split > 0 or RECIPES[r.fix].effect is Effect.OWN_MARKER
            for r in self.of(planned).values()
        )
        longer = any(
            RECIPES[self.remedies[other].fix].effect is Effect.LONG_LIFETIME for other in planned
        )
        return Offer(
            fix=remedy.fix,
            pays=pays,
            surely=pays and self.gain([id], self.needs[id], hopeful=False) > 0,
            blocked_by=blockers * waits,
            covered=id not in planned and RECIPES[remedy.fix].effect is Effect.MARKERS and marks,
            remedy=remedy,
            apply=self.wiring.strings.get(id),
            values=values(id, remedy, self.replay.calls, trims, longer=longer),
        )

    def _best(self, ids: list[str]) -> dict[str, Remedy]:
        """Each in turn takes the candidate that costs least beside the others' fixes."""
        options = {id: RECIPES[self.found[id].fix].remedies(self._cases[id]) for id in ids}
        best = {id: own[0] for id, own in options.items() if own}
        for id in [id for id in best if options[id][1:]]:
            others = {other: remedy for other, remedy in best.items() if remedy.fix is not Fix.NONE}
            spend = {each: self.replay.run(others | {id: each}).spend for each in options[id]}
            best[id] = min(spend, key=spend.__getitem__)
        return best

    def _is_fixable(self, id: str) -> bool:
        return self.remedies[id].fix is not Fix.NONE

    def _pays(self, ids: Collection[str], after: Collection[str] = ()) -> bool:
        return self.gain(ids, after) > WORTHWHILE * sum(self.replay.lost[id] for id in ids)

    def _needed_by(self, id: str) -> list[str]:
        needed = [other for other in self.remedies if other != id]
        least = _HELD_UP * self.gain([id], needed)
        if least <= 0 or self.gain([id]) >= least:
            return []
        for other in reversed(needed.copy()):
            if self.gain([id], [each for each in needed if each != other]) >= least:
                needed.remove(other)
        return needed

    def _planned(self) -> list[str]:
        return [id for step in self.steps for id in step]

    def _next_step(self) -> list[str] | None:
        done = self._planned()
        waiting = [id for id in self.needs if id not in done and id not in self._ignored]
        groups = [[id, *(other for other in self.needs[id] if other not in done)] for id in waiting]
        paying = [group for group in groups if {*group} <= {*waiting} and self._pays(group, done)]
        # A fix that pays by itself is a step of its own.
        least = [group for group in paying if not any({*other} < {*group} for other in paying)]
        return max(least, key=lambda group: self.gain(group, done), default=None)
