"""For the same items in another order."""

from cachewhy.layout.fixes.strings import SCHEMAS, Verb
from cachewhy_collector.diagnosis.diff.alignment import TOOLS
from cachewhy_collector.diagnosis.diff.history import MESSAGE_ORDER
from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.fixes.common import strings
from cachewhy_collector.diagnosis.fixes.common.recipe import Recipe, Words
from cachewhy_collector.diagnosis.fixes.common.snippets import Setup, Snippet
from cachewhy_collector.diagnosis.fixes.common.strings import Wired
from cachewhy_collector.diagnosis.replay.remedy import Case, Remedy
from cachewhy_collector.diagnosis.verdict import Blame, Sign

_LINES = Snippet(
    python=r"""
# The lines of $name in one order.
text = "\n".join(sorted(lines))
""",
    typescript=r"""
// The lines of $name in one order.
const text = [...lines].sort().join("\n");
""",
)
_TOOLS = Snippet(
    python="""
import json

# The tools in one order, and the keys of their schemas too.
tools = sorted(json.loads(json.dumps(tools, sort_keys=True)), key=json.dumps)
""",
    typescript="""
// The tools in one order. Build their schemas in one order too.
tools.sort((a, b) => JSON.stringify(a).localeCompare(JSON.stringify(b)));
""",
)
_EXAMPLES = Snippet(
    python="""
pairs = sorted(examples, key=str)  # Each is a question and its answer.
messages = [*(message for pair in pairs for message in pair), question]
""",
    typescript="""
// Each example is a question and its answer.
examples.sort((a, b) => JSON.stringify(a).localeCompare(JSON.stringify(b)));
const messages = [...examples.flat(), question];
""",
)


class Sort(Recipe):
    is_for_run_time = True
    label = "Sort it"
    words = Words(
        "Sort it where the request is built", "Leave alone a list whose order has meaning."
    )
    evidence = "had the same items in another order"
    verbs = (Verb.SORT, Verb.HOLD_TOOLS)

    def fits(self, blame: Blame, entry: Entry) -> bool:
        return blame.sign is Sign.ORDER

    def snippet(self, setup: Setup) -> str | None:
        source = setup.example.blame.source
        return setup.fill({TOOLS: _TOOLS, MESSAGE_ORDER: _EXAMPLES}.get(source, _LINES))

    def wired(self, case: Case, remedy: Remedy) -> Wired | None:
        changes = case.changes
        if case.example.blame.source == TOOLS:
            return strings.plain(Verb.SORT, remedy, SCHEMAS * any(c.detail for c in changes))
        # Items that changed places within a line are out of reach.
        whole_lines = not any(change.removed_bytes for change in changes)
        name = strings.name_of(changes, narrow=False)
        return strings.plain(Verb.SORT, remedy, name) if name and whole_lines else None
