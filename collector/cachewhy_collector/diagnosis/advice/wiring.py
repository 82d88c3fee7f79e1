"""Keeps those of an agent's fix strings that pay, and prices them."""

from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from cachewhy.layout.fixes.strings import parse
from cachewhy_collector.diagnosis.fixes import RECIPES
from cachewhy_collector.diagnosis.fixes.common.snippets import LAYOUTS
from cachewhy_collector.diagnosis.fixes.common.strings import Wired
from cachewhy_collector.diagnosis.replay.prompts import Remedies
from cachewhy_collector.diagnosis.replay.remedy import Case, Remedy
from cachewhy_collector.diagnosis.replay.replay import WORTHWHILE, Replay
from cachewhy_collector.diagnosis.replay.totals import ReplayTotals

# The wire formats that fix strings work on.
_FORMATS = (*LAYOUTS, "gemini")


class Wiring:
    """Any of the `limits` would keep a string to this agent. None if there is no other agent."""

    def __init__(
        self,
        replay: Replay,
        cases: Mapping[str, Case],
        remedies: Remedies,
        limits: Sequence[str] | None,
    ) -> None:
        self._replay = replay
        limit = "" if limits is None else next(filter(self._holds_throughout, limits), None)
        self._wired: dict[str, Wired] = {}
        for id, remedy in remedies.items():
            can_be_fixed = cases[id].example.format in _FORMATS
            own = RECIPES[remedy.fix].wired(cases[id], remedy) if can_be_fixed else None
            if own and (limit is not None or not own.needs_limit) and self._fits(own):
                self._wired[id] = own
        best = {id: own.one_process for id, own in self._wired.items()}
        paying = [id for id in best if self._pays(id, best)]
        # By finding.
        self.strings = {id: str(replace(self._wired[id].fix, limit=limit or "")) for id in paying}

    def totals(self, ids: Collection[str], *, spread: bool, hopeful: bool) -> ReplayTotals:
        own = {id: self._wired[id] for id in ids}
        forms = {id: each.spread if spread else each.one_process for id, each in own.items()}
        return self._replay.run(
            {id: remedy for id, remedy in forms.items() if remedy}, hopeful=hopeful
        )

    def _holds_throughout(self, limit: str) -> bool:
        kind, _, value = limit.partition(":")
        calls = [each.call for each in self._replay.calls]
        if kind in ("section", "tool", "model"):
            return kind != "model" or all(call.model == value for call in calls)
        return all((kind, value) in [(f.file, f.function) for f in call.stack] for call in calls)

    def _fits(self, new: Wired) -> bool:
        """All of an agent's strings can be listed together."""
        try:
            parse([str(each.fix) for each in [*self._wired.values(), new]])
        except ValueError:
            return False
        return True

    def _pays(self, id: str, best: dict[str, Remedy]) -> bool:
        def gain(beside: Remedies) -> float:
            others = {other: remedy for other, remedy in beside.items() if other != id}
            return self._replay.run(others).spend - self._replay.run(others | {id: best[id]}).spend

        least = WORTHWHILE * self._replay.lost[id]
        return gain(best) > least or gain({}) > least
