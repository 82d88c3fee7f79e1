"""Places cache markers, within the provider's limit and in the order that it demands."""

from collections.abc import Iterator

from cachewhy.layout.formats import Format, Prompt
from cachewhy.layout.values import Json

LIMIT = 4
# A marker finds an earlier entry only among this many blocks, its own included.
LOOK_BACK_BLOCKS = 20


def end_of_head(format: Format, prompt: Prompt) -> Json | None:
    """The last block of the tools and system prompt that can take a marker."""
    tools = [tool for tool in prompt.tools if format.marks_tools and not tool.get("defer_loading")]
    return _last_block(format, prompt.system) or (tools[-1] if tools else None)


def place_markers(
    format: Format, prompt: Prompt, head_ends: list[Json | None], automatic: Json | None, ttl: str
) -> None:
    """Mark the tail, keep the caller's markers, and spend the slots left on `head_ends`."""
    key = format.marker_key
    places = list(_places(format, prompt))
    head = list(_places(format, Prompt(prompt.tools, prompt.system, [])))
    # A caller's oldest markers in the history are worth least, so they are the first to go.
    theirs = [place for place in head + places[len(head) :][::-1] if place.get(key)]
    tail = _last_block(format, _inputs(format, prompt.history)) if automatic is None else None
    wanted = [tail, *theirs, _out_of_reach(format, prompt.history), *head_ends]
    ranked = list(dict.fromkeys(id(place) for place in wanted if place is not None))
    chosen = ranked[: LIMIT - (automatic is not None)]

    # One-hour markers must come first. Lengthening one is free: the later one pays for the write.
    long_lived = automatic is not None and automatic.get("ttl") == "1h"
    for place in reversed(places):
        if id(place) not in chosen:
            place.pop(key, None)
            continue
        marker = place[key] = place.get(key) or format.marker(ttl)
        long_lived = long_lived or marker.get("ttl") == "1h"
        if long_lived:
            marker["ttl"] = "1h"


def _places(format: Format, prompt: Prompt) -> Iterator[Json]:
    """Everything that could hold a marker, in the order that the provider reads it."""
    yield from prompt.tools
    for message in prompt.system + prompt.history:
        for block in format.blocks(message):
            if isinstance(block.get("content"), list):
                yield from block["content"]
            yield block
        yield message  # Some gateways take a marker on the message itself.


def _out_of_reach(format: Format, history: list[Json]) -> Json | None:
    """The previous request's tail, if so much came since that the new tail would not find it."""
    blocks, answered = 0, False
    for message in reversed(history):
        if not format.is_input(message):
            answered = answered or blocks > 0
        elif answered:
            return _last_block(format, [message]) if blocks >= LOOK_BACK_BLOCKS else None
        blocks += (len(format.blocks(message)) or 1) + len(message.get("tool_calls") or ())
    return None


def _inputs(format: Format, history: list[Json]) -> list[Json]:
    return [message for message in history if format.is_input(message)]


def _last_block(format: Format, messages: list[Json]) -> Json | None:
    for message in reversed(messages):
        for block in reversed(format.blocks(message)):
            if block.get("text") != "":  # A marker on empty text is refused.
                return block
    return None
