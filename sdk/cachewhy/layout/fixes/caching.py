"""The fixes that change a request's markers and cache settings, and none of its text."""

from cachewhy.layout import markers
from cachewhy.layout.dialects.anthropic import Anthropic
from cachewhy.layout.dialects.chat import Dialect, PromptParts
from cachewhy.layout.dialects.fields import set_cache_option
from cachewhy.layout.dialects.gemini import Gemini
from cachewhy.layout.dialects.responses import Responses
from cachewhy.layout.values import Json

# Providers route by the key together with the prompt's opening, so one key serves every agent.
DEFAULT_KEY = "cachewhy"


def extend_ttl(dialect: Dialect, prompt: PromptParts, request: Json) -> bool:
    """Ask for the longer of the provider's two lifetimes. Tells whether that changed anything."""
    model, key = dialect.model, dialect.marker_key
    if dialect.needs_markers:
        found = [place.get(key) for place in markers.places(dialect, prompt) if key in place]
        short = [m for m in [*found, request.get(key)] if m and m.get("ttl") != "1h"]
        for marker in short if not model.nova else ():
            marker["ttl"] = "1h"
        return bool(short) and not model.nova
    before = request.get("prompt_cache_options"), request.get("prompt_cache_retention")
    if model.kimi or (model.takes_breakpoints and isinstance(dialect, Responses)):
        set_cache_option(request, "ttl", "1h" if model.kimi else "12h")
    elif model.takes_retention and not model.takes_breakpoints:
        request["prompt_cache_retention"] = "24h"
    return before != (request.get("prompt_cache_options"), request.get("prompt_cache_retention"))


def set_key(dialect: Dialect, request: Json, key: str) -> bool:
    if isinstance(dialect, (Anthropic, Gemini)) or request.get("prompt_cache_key") == key:
        return False
    request["prompt_cache_key"] = key
    return True


class Marking:
    """Keeps the last marker ahead of text that is about to be added to the newest message."""

    def __init__(
        self, dialect: Dialect, prompt: PromptParts, static_end: Json | None, unmarked: int
    ) -> None:
        self._dialect, self._prompt, self._unmarked = dialect, prompt, unmarked
        self._last = markers.tail(dialect, prompt.history, unmarked)
        self._previous = markers.previous_tail(dialect, prompt.history, unmarked)
        self._static_end, self._head_end = static_end, markers.end_of_head(dialect, prompt)
        # Text that varies has been put behind the rest of the system prompt.
        self._is_split = static_end is not self._head_end
        # A gateway's marker on a whole message would take in what is added to it.
        for message in prompt.history[-1:]:
            if dialect.marker_key in message and (blocks := dialect.blocks(message)):
                blocks[-1][dialect.marker_key] = message.pop(dialect.marker_key)

    def place(self, request: Json, *, asked: bool, added: bool) -> bool:
        """`asked` for by place_marker, or needed since text was `added`. Tells of any change."""
        dialect, prompt = self._dialect, self._prompt
        automatic = dialect.automatic_marker(request) is not None
        # Moonshot honours no marker but the automatic one.
        replaces = automatic and bool(added or self._unmarked) and not dialect.model.kimi
        marks_tail = asked or replaces or self._unmarked
        if not (marks_tail or self._is_split):
            return False
        ttl = markers.take_over(dialect, request, "5m") if replaces else "5m"
        removed = self._unmarked and markers.unmark_behind(dialect, prompt.history, self._last)
        last, previous = (self._last, self._previous) if marks_tail else (None, None)
        spare = [None if automatic and not replaces else previous, self._static_end]
        spare += [self._head_end] if asked else ()
        placed = markers.place_markers(dialect, prompt, request, last, spare, ttl)
        return bool(placed or removed or replaces)
