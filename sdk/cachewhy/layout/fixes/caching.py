"""The fixes that change a request's markers and cache settings, and none of its text."""

from cachewhy.layout import markers
from cachewhy.layout.formats import Anthropic, Format, Gemini, Prompt, Responses, set_cache_option
from cachewhy.layout.values import Json

# Providers route by the key together with the prompt's opening, so one key serves every agent.
DEFAULT_KEY = "cachewhy"


def extend_ttl(format: Format, prompt: Prompt, request: Json) -> bool:
    """Ask for the longer of the provider's two lifetimes. Tells whether that changed anything."""
    model, key = format.model, format.marker_key
    if format.needs_markers:
        found = [place.get(key) for place in markers.places(format, prompt) if key in place]
        short = [m for m in [*found, request.get(key)] if m and m.get("ttl") != "1h"]
        for marker in short if not model.nova else ():
            marker["ttl"] = "1h"
        return bool(short) and not model.nova
    before = request.get("prompt_cache_options"), request.get("prompt_cache_retention")
    if model.kimi or (model.takes_breakpoints and isinstance(format, Responses)):
        set_cache_option(request, "ttl", "1h" if model.kimi else "12h")
    elif model.takes_retention and not model.takes_breakpoints:
        request["prompt_cache_retention"] = "24h"
    return before != (request.get("prompt_cache_options"), request.get("prompt_cache_retention"))


def set_key(format: Format, request: Json, key: str) -> bool:
    if isinstance(format, (Anthropic, Gemini)) or request.get("prompt_cache_key") == key:
        return False
    request["prompt_cache_key"] = key
    return True


class Marking:
    """Keeps the last marker ahead of text that is about to be added to the newest message."""

    def __init__(
        self, format: Format, prompt: Prompt, static_end: Json | None, unmarked: int
    ) -> None:
        self._format, self._prompt, self._unmarked = format, prompt, unmarked
        self._last = markers.tail(format, prompt.history, unmarked)
        self._previous = markers.previous_tail(format, prompt.history, unmarked)
        self._static_end, self._head_end = static_end, markers.end_of_head(format, prompt)
        # Text that varies has been put behind the rest of the system prompt.
        self._is_split = static_end is not self._head_end
        # A gateway's marker on a whole message would take in what is added to it.
        for message in prompt.history[-1:]:
            if format.marker_key in message and (blocks := format.blocks(message)):
                blocks[-1][format.marker_key] = message.pop(format.marker_key)

    def place(self, request: Json, *, asked: bool, added: bool) -> bool:
        """`asked` for by place_marker, or needed since text was `added`. Tells of any change."""
        format, prompt = self._format, self._prompt
        automatic = format.automatic_marker(request) is not None
        # Moonshot honours no marker but the automatic one.
        replaces = automatic and bool(added or self._unmarked) and not format.model.kimi
        marks_tail = asked or replaces or self._unmarked
        if not (marks_tail or self._is_split):
            return False
        ttl = markers.take_over(format, request, "5m") if replaces else "5m"
        removed = self._unmarked and markers.unmark_behind(format, prompt.history, self._last)
        last, previous = (self._last, self._previous) if marks_tail else (None, None)
        spare = [None if automatic and not replaces else previous, self._static_end]
        spare += [self._head_end] if asked else ()
        placed = markers.place_markers(format, prompt, request, last, spare, ttl)
        return bool(placed or removed or replaces)
