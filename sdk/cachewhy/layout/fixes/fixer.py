"""Decides which of the listed fixes a request gets, and stops those that its provider refuses."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from urllib.parse import urlsplit

import msgspec

from cachewhy.host.notices import log
from cachewhy.layout import tools
from cachewhy.layout.dialects import dialect_of
from cachewhy.layout.fixes.names import name
from cachewhy.layout.fixes.rewriting import Memory, Rewriting
from cachewhy.layout.fixes.strings import Verb, WireFix
from cachewhy.model.call import Fixes
from cachewhy.model.outline import Capture

# The file and the function of each frame that led to a request.
Callers = Callable[[], Sequence[tuple[str, str]]]

_REFUSALS = (400, 413, 422)
# A number keeps its spelling.
_DECODE = msgspec.json.Decoder(dict, float_hook=msgspec.Raw).decode
_MALFORMED = (ValueError, TypeError, KeyError, IndexError, AttributeError, RecursionError)
# What a refusal mentions if one of these fixes is at fault.
_FIELDS = {
    Verb.EXTEND_TTL: (b"ttl", b"prompt_cache_retention"),
    Verb.CACHE_KEY: (b"prompt_cache_key",),
    Verb.PLACE_MARKER: (b"cache_control", b"cachePoint", b"cache point", b"breakpoint"),
}


class Fixer:
    """For any number of threads."""

    def __init__(self, fixes: Sequence[WireFix], capture: Capture = Capture.NAMES) -> None:
        self._strings = {f: str(f.unnamed() if capture is Capture.HASHES else f) for f in fixes}
        self._memory = Memory()
        # By host and model, since one provider's refusal says nothing of another.
        self._stopped: dict[tuple[str, str], frozenset[WireFix]] = {}

    def attempt(
        self, url: str, body: bytes, conversation: str | None = None, callers: Callers = tuple
    ) -> "Attempt":
        attempt = Attempt(self)
        with suppress(*_MALFORMED):
            request = _DECODE(body)
            # What /compact is sent comes back, to stay in the application's history.
            if (dialect := dialect_of(url, request, body)) and not url.endswith("/compact"):
                attempt.target = urlsplit(url).netloc, dialect.model.name
                rewriting = Rewriting(dialect, request, self._memory)
                own = [fix for fix in self._strings if _is_for(fix.limit, rewriting, callers)]
                stopped = self._stopped.get(attempt.target, frozenset()).intersection(own)
                attempt.stopped = stopped
                active = [fix for fix in own if fix not in stopped]
                disturbed = any(fix.verb not in _FIELDS for fix in stopped)
                if changed := rewriting.run(active, url, conversation, stopped=disturbed):
                    attempt.body = msgspec.json.encode(changed)
                    attempt.applied = frozenset(rewriting.applied)
        return attempt

    def pass_over(self) -> "Attempt":
        """For a request that must not change."""
        return Attempt(self)

    def report(self, applied: frozenset[WireFix], stopped: frozenset[WireFix]) -> Fixes:
        groups: tuple[list[str], ...] = [], [], []
        for fix, string in self._strings.items():
            groups[0 if fix in applied else 2 if fix in stopped else 1].append(string)
        return Fixes(*map(tuple, groups))

    def stop(self, target: tuple[str, str], fixes: frozenset[WireFix], status: int) -> None:
        known = self._stopped.get(target, frozenset())
        self._stopped[target] = known | fixes
        for fix in sorted(map(str, fixes - known)):
            log.warning(
                "cachewhy has stopped the fix %r for %s at %s, which answered the changed request "
                "with %d and accepted the original.", fix, target[1], target[0], status,
            )  # fmt: skip


class Attempt:
    """One request: its changed `body`, if it has one, and what became of each fix."""

    def __init__(self, fixer: Fixer) -> None:
        self.body: bytes | None = None
        self.target = "", ""
        self.applied: frozenset[WireFix] = frozenset()
        self.stopped: frozenset[WireFix] = frozenset()
        self._fixer = fixer
        self._suspects: frozenset[WireFix] = frozenset()
        self._refusal = 0

    def is_refused(self, status: object) -> bool:
        return self.body is not None and status in _REFUSALS

    def fall_back(self, status: int, reason: bytes) -> None:
        """The provider's `reason` may show which fix it minds. Otherwise all are suspects."""
        named = [f for f in self.applied if any(word in reason for word in _FIELDS.get(f.verb, ()))]
        self._suspects, self._refusal = frozenset(named) or self.applied, status
        self.body, self.applied = None, frozenset()

    def settle(self, status: int) -> None:
        """With the answer to the original. If that fails too, no fix was at fault."""
        if self._suspects and 0 < status < 300:
            self._fixer.stop(self.target, self._suspects, self._refusal)

    def outcome(self) -> Callable[[int | None], Fixes]:
        """For the span of the request that is about to be sent, by the status that it gets."""
        fixer, applied, stopped, suspects = self._fixer, self.applied, self.stopped, self._suspects
        return lambda status: fixer.report(
            applied, stopped | suspects if status and status < 300 else stopped
        )


def _is_for(limit: str, rewriting: Rewriting, callers: Callers) -> bool:
    kind, _, wanted = limit.partition(":")
    match kind:
        case "":
            return True
        case "tool":
            return any(map(name(wanted).matches, map(tools.tool_name, rewriting.prompt.tools)))
        case "model":
            return name(wanted.lower()).matches(rewriting.dialect.model.name)
        case "section":
            return rewriting.texts.has(name(wanted))
    return any(name(kind).matches(file) and wanted in ("", own) for file, own in callers())
