"""Class A: state whose changes already reach the model through its tools."""

from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.fixes.common.classes import OfClass
from cachewhy_collector.diagnosis.fixes.common.recipe import Words
from cachewhy_collector.diagnosis.fixes.common.snippets import Snippet
from cachewhy_collector.diagnosis.verdict import Blame, Sign


class Freeze(OfClass):
    fix_class = "A"
    # Only the user knows whether nothing else changes the state.
    needs_confirming = True
    is_for_run_time = True
    label = "Freeze it"
    words = Words(
        "Freeze it until the next compaction",
        "A change that no tool result reports would leave the model with stale state. "
        "If anything else can change it, append instead.",
    )
    evidence = "repeated what a tool call or result had just told the model"
    code = Snippet(
        python="""
# Keep `frozen` with the history. It is {} at first, and again after a compaction.
text = frozen.setdefault($name, text)  # It goes last in the system prompt, as its own block.
""",
        typescript="""
// Keep `frozen` with the history. It is {} at first, and again after a compaction.
text = frozen[$name] ??= text; // It goes last in the system prompt, as its own block.
""",
    )

    def fits(self, blame: Blame, entry: Entry) -> bool:
        return blame.sign is Sign.ECHO
