"""For history that is cut a little on every call. `replay/trims.py` finds the sizes."""

from typing import ClassVar

from cachewhy_collector.diagnosis.diff.history import CLEARED, OLDEST_TURNS, STORED_SOURCES
from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.fixes.common.recipe import Recipe, Words
from cachewhy_collector.diagnosis.fixes.common.snippets import Setup, Snippet, has_layout
from cachewhy_collector.diagnosis.replay.remedy import Case, Remedy
from cachewhy_collector.diagnosis.replay.sample import Sampled
from cachewhy_collector.diagnosis.tally import Example
from cachewhy_collector.diagnosis.verdict import Blame, Sign

_WINDOW = Snippet(
    python="""
# In place of the window: at most $limit messages, cut $batch at a time. Pass the whole history.
start = (len(history) - $keep) // $batch * $batch if len(history) > $limit else 0
while start and not is_question(history[start]):  # A tool call stays with its result.
    start -= 1
messages = history[start:]
""",
    typescript="""
// In place of the window: at most $limit messages, cut $batch at a time. Pass the whole history.
let start = history.length > $limit ? Math.floor((history.length - $keep) / $batch) * $batch : 0;
while (start && !isQuestion(history[start])) start--; // A tool call stays with its result.
const messages = history.slice(start);
""",
)
_PRUNED = Snippet(
    python="""
# Shorten old messages $batch at a time, and not one on every call.
old = (len(history) - $keep) // $batch * $batch if len(history) > $limit else 0
messages = [*map(shorten, history[:old]), *history[old:]]
""",
    typescript="""
// Shorten old messages $batch at a time, and not one on every call.
const old = history.length > $limit ? Math.floor((history.length - $keep) / $batch) * $batch : 0;
const messages = [...history.slice(0, old).map(shorten), ...history.slice(old)];
""",
)
_CLEARED = Snippet(
    python="""
# In request["context_management"]["edits"]:
clear_tool_uses["clear_at_least"] = {"type": "input_tokens", "value": $cut_tokens}
clear_thinking["keep"] = "all"
""",
    typescript="""
// In request.context_management.edits:
clearToolUses.clear_at_least = { type: "input_tokens", value: $cut_tokens };
clearThinking.keep = "all";
""",
)
_PRUNING = Words(
    "Prune old messages in batches", "Between two batches the prompt is longer than it is now."
)


class BatchTrim(Recipe):
    is_for_run_time = True
    label = "Trim in batches"
    words = Words(
        "Cut history rarely and deeply",
        "Right after a cut the model sees less history than a sliding window would show it.",
    )
    particular: ClassVar = dict.fromkeys(STORED_SOURCES, _PRUNING) | {
        CLEARED: Words(
            "Have the server clear rarely and deeply",
            "Right after it clears, the model sees fewer of the old results.",
        )
    }
    evidence = "cut old history"
    may_cost_more = True
    is_occasional = True

    def fits(self, blame: Blame, entry: Entry) -> bool:
        return blame.sign is Sign.CUT

    def snippet(self, setup: Setup) -> str | None:
        source, values = setup.example.blame.source, setup.values
        if source == OLDEST_TURNS and has_layout(setup.example):
            return (
                "import cachewhy\n\n"
                f"# In place of the window. It cuts {values['batch']} messages at a time.\n"
                f'messages = cachewhy.Layout("{setup.api}").trim(history, limit={values["limit"]})'
            )
        return setup.fill({OLDEST_TURNS: _WINDOW, CLEARED: _CLEARED}.get(source, _PRUNED))

    def remedies(self, case: Case) -> list[Remedy]:
        return [Remedy(self.fix, trim=trim) for trim in case.trims.candidates(case.id)]

    def growth(self, blame: Blame, remedy: Remedy) -> int:
        return 0

    def could_show(self, example: Example, call: Sampled, sent_bytes: int) -> bool:
        """A conversation must have grown to where it used to be cut."""
        return sent_bytes > example.history_bytes
