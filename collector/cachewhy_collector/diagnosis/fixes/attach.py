"""Class C: content for one turn."""

from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.fixes.common.classes import WRAPPER_BYTES, OfClass
from cachewhy_collector.diagnosis.fixes.common.recipe import Words
from cachewhy_collector.diagnosis.fixes.common.snippets import Snippet
from cachewhy_collector.diagnosis.fixes.place_marker import markers_left
from cachewhy_collector.diagnosis.replay.remedy import Remedy
from cachewhy_collector.diagnosis.replay.sample import Played
from cachewhy_collector.diagnosis.rules import Rule
from cachewhy_collector.diagnosis.tally import Example
from cachewhy_collector.diagnosis.verdict import Blame, Sign

AT_THE_END = "Text for one call alone costs least at the very end, behind the last marker."


class Attach(OfClass):
    fix_class = "C"
    label = "Attach to the turn"
    words = Words(
        "Attach it to the turn that it is for",
        "The model reads it as part of a user message, and goes on seeing it in later turns.",
    )
    evidence = "were content for one turn or one request"
    hint = f"{OfClass.hint} {AT_THE_END}"
    code = Snippet(
        python=r"""
# `text` is this section, taken out of the system prompt. `message` is the newest user
# message, which now carries it. Store it as it is sent.
message = "\n".join([$name, text, "", message])
""",
        typescript=r"""
// `text` is this section, taken out of the system prompt. `message` is the newest user
// message, which now carries it. Store it as it is sent.
message = [$name, text, "", message].join("\n");
""",
    )

    def fits(self, blame: Blame, entry: Entry) -> bool:
        return blame.sign is Sign.ONE_TURN

    def notes(self, example: Example, rule: Rule) -> list[str]:
        return super().notes(example, rule) + where_to_drop(rule) + markers_left(example, rule)

    def surviving(self, blame: Blame, call: Played, hopeful: bool) -> float:
        return 0

    def growth(self, blame: Blame, remedy: Remedy) -> int:
        attached = blame.added_bytes + WRAPPER_BYTES if blame.added_bytes else 0
        return super().growth(blame, remedy) + attached


def where_to_drop(rule: Rule) -> list[str]:
    if rule.style == "prefix":
        return ["On this cache, text at the very end of a request is harmless to drop."]
    if rule.style == "marker":
        return ["On this cache, text may be dropped again only behind the last marker."]
    return []
