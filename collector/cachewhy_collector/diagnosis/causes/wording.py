"""The longer sentences of evidence."""

from collections.abc import Sequence
from enum import StrEnum

from cachewhy.model.call import Call, Unseen
from cachewhy.model.providers import provider_name
from cachewhy_collector.diagnosis.diff.alignment import SIDE_CALL
from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.verdict import Blame, How


class Clue(StrEnum):
    """A pattern that an unexplained miss fits."""

    NO_KEY = "missing prompt_cache_key"
    MERGED = "system message in mid-conversation"
    REASONING = "reasoning of earlier turns"
    TRIMMED = "server's context management"
    REPLICAS = "several replicas"
    NEVER_READS = "server that never reads"
    DATE = "date in the chat template"
    DISPLACED = "entry that drift pushed out"


WARM = "It read from a cache that was warm before we looked."
UNDER_A_BLOCK = "It read nothing, but the earlier prompt may not fill one block of this cache."
NEAR_THE_MINIMUM = (
    "It read nothing, and steady text stands behind a change. Whether there is enough of it to "
    "reach the model's minimum cannot be told from its size."
)
IMPOSSIBLE = "The server reported more cached tokens than the prompt has."
STILL_WRITING = "The call that was writing this prefix had not answered when this one started."
NO_MARKER = "The request has no cache marker, and this model caches nothing without one."
UNMARKED = "No marker covered all that this call shares with the earlier one."
IGNORED_MARKERS = (
    "The earlier call had a marker, yet neither read nor wrote: a gateway may drop it."
)
NEVER_READ = "It paid to write its own text to the cache, and no call like it has read such text."
OTHER_UPSTREAM = "Nothing in the request explains the miss, but the gateway chose another upstream."
FORGOTTEN = "It arrived too late to be compared with the calls before it."
CROWDED = "Too many calls at once name its conversation, so the one before it may have been missed."
SEVERAL_KEYS = (
    "This service's calls come under several hash keys, so the call before this one may not have "
    "been recognised. Give all its hosts one CACHEWHY_TOKEN or one CACHEWHY_HASH_KEY."
)
CLUES = {
    Clue.NO_KEY: "This model mostly misses without a prompt_cache_key.",
    Clue.MERGED: "A gateway may have merged the new system message into the head.",
    Clue.REASONING: "The model may drop earlier reasoning at each new user turn.",
    Clue.TRIMMED: "The server may have trimmed the context itself.",
    Clue.REPLICAS: "It read just what an older call of the conversation had sent.",
    Clue.NEVER_READS: "This server has read nothing lately: its cache may be off, or not counted.",
    Clue.DATE: "The day changed, and the chat template may print the date.",
    Clue.DISPLACED: (
        "The read stopped where another call to this server had drifted, which may have pushed "
        "this prefix out. Fix the drift first."
    ),
}
_VALUES = {
    "clock": "a clock",
    "age": "an age",
    "id": "an id",
    "counter": "a number",
    "whitespace": "the spacing or punctuation",
}
_VERBS = {
    How.EDITED: "was edited",
    How.ADDED: "gained content",
    How.REMOVED: "lost content",
    How.MOVED: "moved to another place",
    How.REORDERED: "came in another order",
}


def change(blame: Blame) -> str:
    if blame.values:
        return f"{listed([_VALUES[value] for value in blame.values])} changed in “{blame.label}”"
    if blame.source == SIDE_CALL:
        return f"a {blame.label} sent the history under another head"
    return f"“{blame.label}” {_VERBS[blame.how or How.EDITED]}"


def drift(changes: Sequence[Blame]) -> str:
    """It says nothing of their order: what was added has no place in the earlier prompt."""
    first, others = change(changes[0]), [f"“{blame.label}”" for blame in changes[1:]]
    if len(others) > 4:
        others[3:] = [f"{len(others) - 3} more"]
    more = f", and {listed(others)} changed too" if others else ""
    return f"{first[0].upper()}{first[1:]}{more}."


def expired(ttl: float, idle: float) -> str:
    return (
        f"The entry lives for {duration(ttl)}, and was last used {duration(idle)} before this call."
    )


def out_of_reach(gap: int | None, lookback: int | None) -> str:
    if gap is None:
        return "The last marker moved back, ahead of the entry that the earlier call wrote."
    return (
        f"The nearest marker is {gap} blocks past the entry, and the cache looks back {lookback}."
    )


def suspect(name: str) -> str:
    return f"The request's {name} changed. No rule says that it matters, but nothing else changed."


def unexplained(old: Entry, new: Entry, changed: bool, clue: Clue | None) -> str:
    """Only what was compared is ruled out."""
    if not new.shows_caching:
        return (
            "The cache did not serve the prefix, and the recorded prompt does not say why. "
            "The span does not record markers, lifetimes or settings: cachewhy.instrument() does."
        )
    timed, drift = new.idle_since(old) is not None, "a change at that point" if changed else "drift"
    compared = {
        "drift in the head" if new.history_is_held else drift: True,
        "the request's settings": True,
        "markers": new.rule.style == "marker",
        "concurrency": timed and old.call.duration_seconds is not None,
        "expiry": timed and new.rule.ttl_seconds is not None,
    }
    ruled_out = listed([name for name, done in compared.items() if done])
    sentence = f"The cache did not serve the prefix, with {ruled_out} ruled out."
    return f"{sentence} {CLUES[clue] if clue else 'The server may have evicted it.'}"


def unreported(call: Call) -> tuple[str, str]:
    """What is missing, and how to get it."""
    if Unseen.CACHING in call.unseen:
        return "counts in spans", (
            f"The span from {call.emitter} has no cache counts: "
            "cachewhy.instrument() reads them from the response."
        )
    if call.usage.prompt_tokens is not None and call.format == "ollama-chat":
        return "cached tokens", "Ollama sent no prompt_eval_cached_count: use a newer release."
    if call.usage.prompt_tokens is not None and call.format == "bedrock-converse":
        return "cached tokens", (
            "Bedrock counts cached tokens only for a request with a cachePoint, on a model that "
            "has a cache. Add one behind the system prompt and one behind the last message."
        )
    hosted = provider_name(call.host) != call.host or not call.format.startswith("openai")
    if call.usage.prompt_tokens is not None and hosted:
        return "cached tokens", (
            "The response has no count of cached tokens. Check that this model has a prompt cache, "
            "and that no gateway removes the count."
        )
    if call.usage.prompt_tokens is not None:
        return "cached tokens", (
            "The server reports no cached tokens: start vLLM with --enable-prompt-tokens-details "
            "or SGLang with --enable-cache-report, or have the gateway pass the counts on."
        )
    if call.response_id and call.format == "openai-responses":
        return "usage", (
            "The response had no usage yet. That of a background response comes with a later GET, "
            "which cachewhy must see too."
        )
    if call.streamed and call.format in ("openai-chat", "openai-completions"):
        return "stream usage", (
            'The stream carried no usage: send stream_options={"include_usage": True}.'
        )
    return "usage", "The response carried no usage: check that no gateway removes it."


def without_prompt(call: Call) -> str | None:
    """Why a call cannot be compared with any other, if its span is the reason."""
    if call.prompt.kinds:
        return None
    cut = Unseen.WHOLE_PROMPT in call.unseen
    gap = "The span's prompt was cut short or redacted" if cut else "The span has no prompt"
    return (
        f"{gap}, so it is unknown whether more could have been read. "
        "cachewhy.instrument() would name what changed and where, without sending the text."
    )


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.3g} min" if seconds < 7200 else f"{seconds / 3600:.3g} h"


def listed(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if items[1:] else items[0]
