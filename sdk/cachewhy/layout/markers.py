"""Places cache markers, within the provider's limit and in the order that it demands."""

from collections.abc import Iterable, Iterator
from itertools import islice, takewhile

from cachewhy.layout.dialects.chat import Dialect, PromptParts
from cachewhy.layout.history import end_of_inputs, previous_end
from cachewhy.layout.values import Json

LIMIT = 4


def end_of_head(dialect: Dialect, prompt: PromptParts) -> Json | None:
    """The last block of the tools and system prompt that can take a marker."""
    blocks = (block for message in prompt.system for block in dialect.blocks(message))
    tools = [tool for tool in prompt.tools if dialect.marks_tools and not tool.get("defer_loading")]
    return next(reversed(tools + list(filter(dialect.can_mark, blocks))), None)


def tail(dialect: Dialect, history: list[Json], unmarked: int = 0) -> Json | None:
    """The last block that can take a marker, ahead of the last `unmarked` and of any prefill."""
    behind_inputs = history[end_of_inputs(dialect, history, len(history)) :]
    skipped = max(unmarked, sum(len(dialect.segments(message)) for message in behind_inputs))
    backwards = (block for each in reversed(history) for block in reversed(dialect.segments(each)))
    return next(filter(None, islice(backwards, skipped, None)), None)


def previous_tail(dialect: Dialect, history: list[Json], unmarked: int = 0) -> Json | None:
    return tail(dialect, history[: previous_end(dialect, history)], unmarked)


def is_out_of_reach(dialect: Dialect, history: list[Json]) -> bool:
    """Whether so much came since the previous request that the new tail would not find its end."""
    since = history[previous_end(dialect, history) : end_of_inputs(dialect, history, len(history))]
    blocks = sum((len(dialect.blocks(m)) or 1) + len(m.get("tool_calls") or ()) for m in since)
    return blocks >= dialect.look_back_blocks


def unmark_behind(dialect: Dialect, history: list[Json], last: Json | None) -> bool:
    """Tells whether there was a marker."""
    backwards = reversed(list(places(dialect, PromptParts([], [], history))))
    behind = takewhile(lambda place: place is not last, backwards)
    return bool([place for place in behind if place.pop(dialect.marker_key, None)])


def place_markers(
    dialect: Dialect,
    prompt: PromptParts,
    request: Json,
    last: Json | None,
    spare: Iterable[Json | None],
    ttl: str,
) -> bool:
    """Mark `last`, keep the caller's markers, and spend the slots left on `spare`.

    Tells whether a marker was added.
    """
    key, automatic = dialect.marker_key, dialect.automatic_marker(request)
    everywhere = list(places(dialect, prompt))
    head = list(places(dialect, PromptParts(prompt.tools, prompt.system, [])))
    # A caller's oldest markers in the history are worth least, so they are the first to go.
    theirs = [place for place in head + everywhere[len(head) :][::-1] if key in place]
    wanted = [last if automatic is None else None, *(p for p in theirs if p[key]), *spare]
    ranked = list(dict.fromkeys(id(place) for place in wanted if place is not None))
    chosen = ranked[: LIMIT - (automatic is not None)]
    for place in theirs:
        if id(place) not in chosen:
            del place[key]

    # One-hour markers must come first. Lengthening one is free: the later one pays for the write.
    long_lived, added = automatic is not None and automatic.get("ttl") == "1h", False
    for place in [place for place in reversed(everywhere) if id(place) in chosen]:
        added |= not place.get(key)
        marker = place[key] = place.get(key) or dialect.marker(ttl)
        long_lived = long_lived or marker.get("ttl") == "1h"
        if long_lived:
            marker["ttl"] = "1h"
    return added


def take_over(dialect: Dialect, request: Json, ttl: str) -> str:
    """Turn off the provider's own marker, which would take in the tail. Gives its lifetime."""
    if (automatic := dialect.automatic_marker(request)) is None:
        return ttl
    dialect.stop_automatic_marker(request)
    return "1h" if automatic.get("ttl") == "1h" else ttl


def places(dialect: Dialect, prompt: PromptParts) -> Iterator[Json]:
    """Everything that could hold a marker, in the order that the provider reads it."""
    yield from prompt.tools
    for message in prompt.system + prompt.history:
        for block in dialect.blocks(message):
            if isinstance(inner := block.get("content"), list):
                yield from inner
            yield block
        yield message  # Some gateways take a marker on the message itself.
