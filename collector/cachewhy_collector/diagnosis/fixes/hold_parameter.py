"""For a model or a setting that changes within a conversation."""

from typing import ClassVar

from cachewhy_collector.diagnosis.causes.obstacles import IMAGES
from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.fixes.common.recipe import Recipe, Words
from cachewhy_collector.diagnosis.fixes.common.snippets import Setup, Snippet
from cachewhy_collector.diagnosis.replay.behaviour import Effect
from cachewhy_collector.diagnosis.rules import Rule
from cachewhy_collector.diagnosis.tally import Example
from cachewhy_collector.diagnosis.verdict import Blame, Cause


class HoldParameter(Recipe):
    label = "Hold the setting"
    words = Words(
        "Keep the setting the same for a whole conversation",
        "If the change is deliberate, one miss may be a fair price for it.",
    )
    particular: ClassVar = {
        IMAGES: Words(
            "Send a conversation's first image as early as you can",
            "If users bring their images later, one miss is the price of it.",
        )
    }
    code = Snippet(
        python="""
# Keep `chosen` with the conversation, so that each of its calls has the first one's $name.
value = chosen.setdefault($name, value)
""",
        typescript="""
// Keep `chosen` with the conversation, so that each of its calls has the first one's $name.
value = chosen[$name] ??= value;
""",
    )
    effect = Effect.FIRST_MODEL

    def fits(self, blame: Blame, entry: Entry) -> bool:
        """A session log is of a program whose code the user cannot change."""
        return blame.cause is Cause.PARAMETER and not entry.call.caching.logged

    def notes(self, example: Example, rule: Rule) -> list[str]:
        return super().notes(example, rule) if example.blame.source == "effort" else []

    def snippet(self, setup: Setup) -> str | None:
        return None if setup.example.blame.source == IMAGES else setup.fill(self.code)
