"""For idle gaps that a longer lifetime would bridge."""

import json

from cachewhy.layout.fixes.strings import Verb
from cachewhy.layout.models import model
from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.fixes.common import strings
from cachewhy_collector.diagnosis.fixes.common.recipe import Recipe, Words
from cachewhy_collector.diagnosis.fixes.common.snippets import Setup, Snippet
from cachewhy_collector.diagnosis.fixes.common.strings import Wired
from cachewhy_collector.diagnosis.replay.behaviour import Effect
from cachewhy_collector.diagnosis.replay.remedy import Case, Remedy
from cachewhy_collector.diagnosis.verdict import Blame, Sign

_ON_MARKERS = Snippet(
    python="""
# Use this for every marker of the request.
marker = $marker
""",
    typescript="""
// Use this for every marker of the request.
const marker = $marker;
""",
)
_ON_REQUEST = Snippet(
    python='request["$field"] = $lifetime',
    typescript="request.$field = $lifetime;",
)


class ExtendTtl(Recipe):
    is_optional = True
    label = "Extend the lifetime"
    words = Words(
        "Ask for the longer cache lifetime",
        "Every write costs more, so it stops paying if the idle gaps become rare.",
    )
    futile = "Accept it: a longer lifetime would not pay"
    may_cost_more = True
    effect = Effect.LONG_LIFETIME
    verbs = (Verb.EXTEND_TTL,)

    def fits(self, blame: Blame, entry: Entry) -> bool:
        return blame.sign is Sign.SHORT_GAP

    def snippet(self, setup: Setup) -> str | None:
        hours = f"{(setup.rule.long_ttl_seconds or 0) // 3600}h"
        if setup.rule.needs_markers:
            return setup.fill(_ON_MARKERS, marker=setup.marker(hours))
        if hours == "0h":  # Such entries last about half an hour, and a day at most.
            return setup.fill(_ON_REQUEST, field="prompt_cache_retention", lifetime='"24h"')
        lifetime = json.dumps({"ttl": hours})
        return setup.fill(_ON_REQUEST, field="prompt_cache_options", lifetime=lifetime)

    def wired(self, case: Case, remedy: Remedy) -> Wired | None:
        """A rule may know of a longer lifetime that the string has no way to ask for."""
        last = case.calls[-1]
        named = model(last.call.model)
        asks = last.rule.needs_markers or named.kimi or named.takes_retention
        if named.takes_breakpoints:  # From GPT-5.6 on, only Responses takes a lifetime.
            asks = case.example.format == "openai-responses"
        return strings.plain(Verb.EXTEND_TTL, remedy) if asks else None
