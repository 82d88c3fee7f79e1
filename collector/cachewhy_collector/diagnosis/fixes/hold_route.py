"""For a conversation whose calls reach different caches."""

from typing import ClassVar

from cachewhy.layout.fixes.strings import Verb
from cachewhy_collector.diagnosis.causes.suspects import UPSTREAM
from cachewhy_collector.diagnosis.causes.wording import Clue
from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.fixes.common import strings
from cachewhy_collector.diagnosis.fixes.common.recipe import Recipe, Words
from cachewhy_collector.diagnosis.fixes.common.snippets import Setup, Snippet, quoted
from cachewhy_collector.diagnosis.fixes.common.strings import Wired
from cachewhy_collector.diagnosis.fixes.hold_parameter import HoldParameter
from cachewhy_collector.diagnosis.replay.remedy import Case, Remedy
from cachewhy_collector.diagnosis.verdict import Blame, Cause

_CACHE_KEYS = ("prompt_cache_key", "session_id", "user_id", "cache_salt")
# What decides the route, where the finding names a header of the response.
_CHOSEN_BY = {"anthropic-workspace-id": "API key", "openai-organization": "API key"}
_HEADERS = {
    "x-litellm-model-id": (
        "x-litellm-session-id",
        'In the gateway\'s router_settings, set optional_pre_call_checks: ["session_affinity"].',
    ),
    "x-grok-conv-id": ("x-grok-conv-id", "The same on each of its calls."),
    Clue.REPLICAS: (
        "x-session-id",
        "Turn on session affinity in the gateway or balancer, and send what it goes by.",
    ),
}

_KEY = Snippet(
    python="request[$field] = conversation_id  # The same on each of its calls.",
    typescript="request[$field] = conversationId; // The same on each of its calls.",
)
_HEADER = Snippet(
    python="""
# $how
extra_headers = {$field: conversation_id}
""",
    typescript="""
// $how
const headers = { $field: conversationId };
""",
)
_UPSTREAM = Snippet(
    python="""
extra_body = {"provider": {"order": [UPSTREAM], "allow_fallbacks": False}}
""",
    typescript="request.provider = { order: [UPSTREAM], allow_fallbacks: false };",
)


class HoldRoute(Recipe):
    label = "Hold the route"
    words = Words(
        "Send a conversation's calls to one cache",
        "A pinned route cannot fail over or spread load as freely.",
    )
    particular: ClassVar = {
        Clue.NO_KEY: Words(
            "Send a prompt_cache_key",
            "Calls under different keys may not share their common opening.",
        )
    }
    verbs = (Verb.CACHE_KEY,)

    def fits(self, blame: Blame, entry: Entry) -> bool:
        is_suspected = blame.name in (UPSTREAM, Clue.NO_KEY, Clue.REPLICAS)
        return blame.cause is Cause.ROUTE or (blame.cause is Cause.PROVIDER and is_suspected)

    def snippet(self, setup: Setup) -> str | None:
        name = setup.example.blame.name
        if name in (*_CACHE_KEYS, Clue.NO_KEY):
            return setup.fill(_KEY, field=quoted(name if name in _CACHE_KEYS else _CACHE_KEYS[0]))
        if name in _HEADERS:
            return setup.fill(_HEADER, field=quoted(_HEADERS[name][0]), how=_HEADERS[name][1])
        if name == UPSTREAM:
            return setup.fill(_UPSTREAM)
        return setup.fill(HoldParameter.code, name=quoted(_CHOSEN_BY.get(name, name)))

    def wired(self, case: Case, remedy: Remedy) -> Wired | None:
        is_key = case.example.blame.name in ("prompt_cache_key", Clue.NO_KEY)
        return strings.plain(Verb.CACHE_KEY, remedy) if is_key else None
