"""For markers that are missing, out of reach, or on text that is never read again."""

from statistics import median_low
from typing import ClassVar

from cachewhy.layout.fixes.strings import Verb
from cachewhy_collector.diagnosis.causes.baseline import WORTHWHILE_TOKENS
from cachewhy_collector.diagnosis.causes.no_loss import UNREAD_WRITES
from cachewhy_collector.diagnosis.causes.obstacles import MISPLACED_MARKER
from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.fixes.common import strings
from cachewhy_collector.diagnosis.fixes.common.recipe import Recipe, Words
from cachewhy_collector.diagnosis.fixes.common.snippets import Setup, Snippet, has_layout
from cachewhy_collector.diagnosis.fixes.common.strings import Wired
from cachewhy_collector.diagnosis.replay.behaviour import Effect
from cachewhy_collector.diagnosis.replay.remedy import Case, Remedy, with_markers
from cachewhy_collector.diagnosis.rules import Rule
from cachewhy_collector.diagnosis.tally import Example
from cachewhy_collector.diagnosis.verdict import Blame, Cause

_MARKER = Snippet(
    python="""
# Mark $where, and nothing behind that.
marker = $marker
""",
    typescript="""
// Mark $where, and nothing behind that.
const marker = $marker;
""",
)
_SPLIT = Snippet(
    python="""
# One block holds both the text that calls share and each call's own. Make it two, and mark
# nothing behind the first.
blocks = $blocks
""",
    typescript="""
// One block holds both the text that calls share and each call's own. Make it two, and mark
// nothing behind the first.
const blocks = $blocks;
""",
)


class PlaceMarker(Recipe):
    label = "Place a marker"
    words = Words(
        "Mark the last block that the next request will repeat",
        "Writes cost more than plain input, so a prefix that is never reused gets dearer.",
    )
    particular: ClassVar = {
        UNREAD_WRITES: Words(
            "Mark only the text that calls share",
            "A call that does get a second turn will pay for its own text again.",
        )
    }
    may_cost_more = True
    effect = Effect.MARKERS
    verbs = (Verb.PLACE_MARKER,)

    def fits(self, blame: Blame, entry: Entry) -> bool:
        return blame.cause is Cause.MARKER and blame.source in (MISPLACED_MARKER, UNREAD_WRITES)

    def label_for(self, source: str) -> str:
        return "Move the marker" if source == UNREAD_WRITES else self.label

    def notes(self, example: Example, rule: Rule) -> list[str]:
        return super().notes(example, rule) + markers_left(example, rule)

    def snippet(self, setup: Setup) -> str | None:
        if setup.remedy.split:
            return setup.fill(_SPLIT, blocks=setup.blocks())
        if has_layout(setup.example):
            return setup.arranged("# arrange() places the markers.")
        unmarked, head_only = setup.remedy.unmarked, setup.values.get("unmarked") == "history"
        last = f"the history's last block but {unmarked}" if unmarked else "the last block"
        where = "the end of the system prompt" + f" and {last}" * (not head_only)
        return setup.fill(_MARKER, where=where, marker=setup.marker())

    def suits_frameworks(self, setup: Setup) -> bool:
        """Their own markers have the short lifetime, and split no block."""
        return not (setup.remedy.split or "marker_ttl" in setup.values)

    def remedies(self, case: Case) -> list[Remedy]:
        placed, split = with_markers(Remedy(self.fix), case.calls), _steady_tokens(case)
        return [*placed, Remedy(self.fix, split=split)] if split else placed

    def growth(self, blame: Blame, remedy: Remedy) -> int:
        return 0

    def wired(self, case: Case, remedy: Remedy) -> Wired | None:
        """The string splits no block, and the markers that it adds have the short lifetime."""
        if remedy.split or any(call.lives_long for call in case.calls):
            return None
        return strings.plain(Verb.PLACE_MARKER, remedy, str(remedy.unmarked or ""))


def markers_left(example: Example, rule: Rule) -> list[str]:
    if not rule.max_markers or example.markers is None or example.blame.source == UNREAD_WRITES:
        return []
    left = rule.max_markers - example.markers - rule.implicit_marker
    return [f"The request has {max(left, 0)} of its {rule.max_markers} markers left."]


def _steady_tokens(case: Case) -> int:
    """What unrelated calls share, if that mostly ends inside a block, where no marker can stand."""
    own = [call for call in case.calls if case.id in call.obstacles and call.verdict.lost_tokens]
    inside = [
        shared
        for call in own
        if call.earlier and not call.follows
        if (shared := call.read + call.verdict.lost_tokens)
        > call.earlier.entry.tokens_before(call.shared).high + WORTHWHILE_TOKENS
    ]
    return median_low(inside) if 2 * len(inside) > len(own) else 0
