"""The causes that counts alone can show, for the calls of a session log.

A conversation sends its last prompt again, so that is what a call could have read.
"""

from collections.abc import Iterator

from cachewhy.model.call import Logged
from cachewhy_collector.diagnosis.causes import loss, wording
from cachewhy_collector.diagnosis.causes.obstacles import blamed
from cachewhy_collector.diagnosis.causes.rounding import REPORTED_BLOCK, USUAL_BLOCK
from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.tokens import TAIL_TOKENS
from cachewhy_collector.diagnosis.verdict import Blame, Cause, Verdict

BREAKS, WAITS = "breaks in a session", "waits of subagents"
UNEXPLAINED = "unexplained in the log"
# What the providers' own reasons say has changed.
_REASONS = {
    "model_changed": "model",
    "reasoning_effort_changed": "effort",
    "system_changed": "system prompt",
    "tools_changed": "tools",
    "messages_changed": "messages",
    "input_changed": "messages",
    "prompt_cache_key_changed": "prompt_cache_key",
    "text_format_changed": "output_format",
    "verbosity_changed": "verbosity",
    "service_tier_changed": "service_tier",
}
_CONTENT = ("system prompt", "tools", "messages")
# The program builds the requests, so what its user can change is how they use it.
TITLES = {
    BREAKS: "Compact before a break, or start a new session after it",
    WAITS: "Keep a subagent's tools and questions from taking longer than the cache lives",
    UNEXPLAINED: "Watch the requests themselves, with cachewhy run",
    **{
        f"session's {name}": f"Leave the {name} alone within a session"
        for name in _REASONS.values()
    },
    "session's messages": "Find what edits earlier messages, with cachewhy run",
}


def blames(entry: Entry, log: Logged) -> list[Blame]:
    lost = _lost(entry, log)
    compacted = log.compacted or entry.call.provider_diagnosis == "context_compacted"
    if (compacted or entry.call.caching.cleared_tokens) and (lost or not log.earlier):
        return [blamed(Cause.COMPACTION, "The session was compacted, which costs one miss.")]
    if not _resent(entry, log):
        opens = f"It opens {'a subagent' if log.subagent else 'a session'}"
        if entry.read:
            return [blamed(Cause.HIT, f"{opens}, and read what earlier calls had left.")]
        return [blamed(Cause.COLD, f"{opens}. The log cannot show if there was anything to reuse.")]
    if not lost:
        return [blamed(Cause.HIT if entry.read else Cause.COLD, "It read what could be expected.")]
    found = list(_obstacles(entry, log)) or [_unexplained(log)]
    for blame, share in zip(found, loss.shares(lost, [1] * len(found)), strict=True):
        blame.lost_tokens = share
    return found


def account(entry: Entry, verdict: Verdict) -> None:
    """What an opening call shares with other sessions stays unjudged."""
    log = entry.call.caching.logged
    if log and (resent := _resent(entry, log)):
        verdict.idle_seconds = log.idle_seconds
        verdict.excused_tokens = max(resent - entry.read - verdict.lost_tokens, 0)
        # A prompt that shrank has left out some of the last one, and no count says how much.
        verdict.estimated = bool(verdict.lost_tokens) and resent == entry.total


def _resent(entry: Entry, log: Logged) -> int:
    return min(log.earlier.prompt_tokens or 0, entry.total) if log.earlier else 0


def _lost(entry: Entry, log: Logged) -> int:
    rule, reusable = entry.rule, _resent(entry, log)
    if log.earlier and rule.style == "marker":
        stored = (log.earlier.cache_read_tokens or 0) + (log.earlier.cache_write_tokens or 0)
        reusable = min(stored, reusable) if reusable - stored < TAIL_TOKENS else reusable
    block = rule.block_tokens or REPORTED_BLOCK
    # Caches with small blocks have been seen to serve one fewer for no reason.
    rounded = block * (2 if block <= USUAL_BLOCK else 1) + rule.slack_tokens
    if reusable < rule.minimum_tokens or reusable - entry.read < rounded:
        return 0
    return reusable - entry.read - (reusable - entry.read) % (rule.block_tokens or 1)


def _obstacles(entry: Entry, log: Logged) -> Iterator[Blame]:
    ttl = log.ttl_seconds or entry.rule.ttl_seconds
    if ttl and log.idle_seconds > ttl:
        evidence = wording.expired(ttl, log.idle_seconds)
        yield blamed(Cause.EXPIRED, evidence, WAITS if log.subagent else BREAKS)
    changed = {name: f"The log shows that the {name} changed." for name in map(str, log.changed)}
    changed.pop("version", None)
    if name := _REASONS.get(entry.call.provider_diagnosis or ""):
        changed.setdefault(name, f"The provider says that the {name} changed.")
    # Another model brings its own instructions and settings.
    for name in ["model"] if "model" in changed else changed:
        cause = Cause.DRIFT if name in _CONTENT else Cause.PARAMETER
        yield blamed(cause, changed[name], f"session's {name}")


def _unexplained(log: Logged) -> Blame:
    evidence = (
        "It read less than the call before it had sent, which is unexplained: the log shows no "
        "expiry, compaction or change of model, and does not hold the request."
    )
    if "version" in log.changed:
        evidence += " The program was upgraded, which may have changed its prompt."
    elif log.after_reasoning:
        evidence += f" {wording.CLUES[wording.Clue.REASONING]}"
    return blamed(Cause.PROVIDER, evidence, UNEXPLAINED)
