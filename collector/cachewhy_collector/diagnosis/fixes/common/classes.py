"""What the fixes of the classes A, B and C share: each takes a source out of the head."""

from cachewhy_collector.diagnosis.fixes.common import strings
from cachewhy_collector.diagnosis.fixes.common.recipe import Recipe
from cachewhy_collector.diagnosis.fixes.common.snippets import Setup, has_layout
from cachewhy_collector.diagnosis.fixes.common.strings import Wired
from cachewhy_collector.diagnosis.replay.remedy import Case, Remedy, with_markers
from cachewhy_collector.diagnosis.replay.sample import Played
from cachewhy_collector.diagnosis.verdict import Blame, Cause

# The tags around an update or an attachment.
WRAPPER_BYTES = 65


class OfClass(Recipe):
    yields_to_a_class = True
    hint = "If only a small part of the text changes, give that a heading of its own."

    def snippet(self, setup: Setup) -> str | None:
        return setup.placed(self.fix) if has_layout(setup.example) else setup.fill(self.code)

    def remedies(self, case: Case) -> list[Remedy]:
        remedy, marks = Remedy(self.fix), has_layout(case.example) and case.is_marked
        return with_markers(remedy, case.calls) if marks else [remedy]

    def surviving(self, blame: Blame, call: Played, hopeful: bool) -> float:
        """A compaction takes a fresh snapshot."""
        return call.verdict.cause is Cause.COMPACTION

    def wired(self, case: Case, remedy: Remedy) -> Wired | None:
        return strings.to_tail(case, self.fix)
