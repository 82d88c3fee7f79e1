"""For steady text that stands behind text that varies."""

from cachewhy.layout.fixes.strings import Verb
from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.fixes.common import strings
from cachewhy_collector.diagnosis.fixes.common.recipe import Recipe, Words
from cachewhy_collector.diagnosis.fixes.common.snippets import Setup, Snippet
from cachewhy_collector.diagnosis.fixes.common.strings import Wired
from cachewhy_collector.diagnosis.replay.behaviour import Effect
from cachewhy_collector.diagnosis.replay.remedy import Case, Remedy
from cachewhy_collector.diagnosis.verdict import Blame, Sign

_UNMARKED = Snippet(
    python=r"""
# All that stays the same comes first, and $name last.
prompt = "\n\n".join([STEADY_TEXT, text])
""",
    typescript=r"""
// All that stays the same comes first, and $name last.
const prompt = [STEADY_TEXT, text].join("\n\n");
""",
)
_MARKED = Snippet(
    python="""
# All that stays the same comes first, with the marker right behind it, and $name last.
blocks = $blocks
""",
    typescript="""
// All that stays the same comes first, with the marker right behind it, and $name last.
const blocks = $blocks;
""",
)


class Reorder(Recipe):
    label = "Reorder the prompt"
    words = Words(
        "Put the steady text ahead of what varies",
        "The model reads the parts in another order, so check the answers after the change.",
    )
    evidence = "stood ahead of text that stayed the same"
    verdict = "“{source}” varies, so the steady text behind it was paid for again."
    effect = Effect.OWN_MARKER

    def fits(self, blame: Blame, entry: Entry) -> bool:
        return blame.sign is Sign.AHEAD_OF_STEADY

    def snippet(self, setup: Setup) -> str | None:
        code = _MARKED if setup.rule.style == "marker" else _UNMARKED
        return setup.fill(code, blocks=setup.blocks())

    def growth(self, blame: Blame, remedy: Remedy) -> int:
        return 0

    def wired(self, case: Case, remedy: Remedy) -> Wired | None:
        name = strings.name_of(case.changes, narrow=strings.is_narrow(case), anywhere=True)
        return strings.plain(Verb.REORDER, remedy, name) if name else None
