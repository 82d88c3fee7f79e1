"""Every snippet that a finding can show."""

from itertools import product

from msgspec.structs import replace

from cachewhy.formats import FORMATS
from cachewhy_collector.diagnosis.fixes import RECIPES
from cachewhy_collector.diagnosis.fixes.common.snippets import Setup
from cachewhy_collector.diagnosis.replay.remedy import Remedy
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.tally import Example
from cachewhy_collector.diagnosis.verdict import Blame, Fix

AWKWARD = 'The "crew" \\ ${on} $duty */\n\u2028名簿'
EXAMPLE = Example("", "", "", "", None, "", Blame(source="", name=AWKWARD, fix=Fix.NONE))
SOURCES = [
    AWKWARD, "tools", "order of messages", "oldest turns", "earlier tool results",
    "history that the server clears", "prompt_cache_key", "x-litellm-model-id",
    "gateway's upstream",
]  # fmt: skip
VALUES = {"limit": 12, "keep": 6, "batch": 6, "cut_tokens": 4000}


def every_snippet(example):
    found, rules = set(), Rules()
    for fix, format, model, source, values, framework in product(
        Fix,
        [format.NAME for format in FORMATS],
        ["claude-sonnet-4-6", "gpt-5.6", "gpt-4.1"],
        SOURCES,
        [(), ("clock",)],
        ["", "dspy"],
    ):
        blame = replace(example.blame, source=source, name=source, values=values)
        own = replace(example, format=format, blame=blame, framework=framework)
        remedy = Remedy(fix, unmarked=len(values))
        found.add(RECIPES[fix].snippet(Setup(own, rules.find("", model, format), remedy, VALUES)))
    return found - {None}
