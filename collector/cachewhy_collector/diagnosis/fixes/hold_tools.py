"""For a set of tools that changes within a conversation."""

from cachewhy.layout.fixes.strings import Verb, WireFix
from cachewhy_collector.diagnosis.diff.alignment import TOOLS
from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.fixes.common.recipe import Recipe, Words
from cachewhy_collector.diagnosis.fixes.common.snippets import Snippet
from cachewhy_collector.diagnosis.fixes.common.strings import Wired
from cachewhy_collector.diagnosis.replay.behaviour import Effect
from cachewhy_collector.diagnosis.replay.remedy import Case, Remedy
from cachewhy_collector.diagnosis.replay.sample import Played
from cachewhy_collector.diagnosis.verdict import Blame, How, Sign


class HoldTools(Recipe):
    label = "Hold the tools"
    words = Words(
        "Send the same tools on every call",
        "The model may call a tool that is listed but withdrawn, so refuse it when you run tools.",
    )
    evidence = "added, removed or redefined a tool"
    code = Snippet(
        python="""
# Every tool that this agent may use, defined once and sent from its first call on.
# Refuse one that is not allowed when you run tools.
tools = ALL_TOOLS
""",
        typescript="""
// Every tool that this agent may use, defined once and sent from its first call on.
// Refuse one that is not allowed when you run tools.
tools = ALL_TOOLS;
""",
    )
    may_cost_more = True
    effect = Effect.ALL_TOOLS
    verbs = (Verb.HOLD_TOOLS,)

    def fits(self, blame: Blame, entry: Entry) -> bool:
        return blame.sign is Sign.TOOL_SET

    def surviving(self, blame: Blame, call: Played, hopeful: bool) -> float:
        """Another agent keeps its own tools."""
        unrelated = None if call.follows else call.earlier
        return unrelated is not None and unrelated.verdict.agent != call.verdict.agent

    def wired(self, case: Case, remedy: Remedy) -> Wired | None:
        """A tool can be held only once it has been offered, and only by a process that saw that."""
        withdrawn = any(change.how is How.REMOVED for change in case.changes)
        if case.history_is_held or case.example.blame.source != TOOLS or not withdrawn:
            return None
        return Wired(WireFix(Verb.HOLD_TOOLS), Remedy(self.fix, moves="stays"), None)
