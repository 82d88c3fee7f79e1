"""Writes a conversation's additions into its history, and takes out thinking that they spoil."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from cachewhy.layout.formats import Format, Prompt
from cachewhy.layout.state import Addition
from cachewhy.layout.values import Json


def spell_as_blocks(format: Format, prompt: Prompt, *, replies: bool) -> None:
    """Where a marker may come to stand. OpenAI takes none in a reply."""
    everywhere = replies and format.needs_markers
    history = prompt.history if everywhere else filter(format.is_input, prompt.history)
    for message in [*prompt.system, *history]:
        format.spell_as_blocks(message)


def drop_thinking(format: Format, history: list[Json], spans: Iterable[tuple[int, int]]) -> bool:
    """Tells whether there was any."""
    if not format.binds_thinking():
        return False
    messages = (message for start, stop in spans for message in history[start:stop])
    return bool([m for m in messages if m.get("role") == "assistant" and format.drop_thinking(m)])


def add(format: Format, history: list[Json], additions: Sequence[Addition]) -> None:
    inserted = 0
    for at, group in groupby(additions, key=lambda addition: addition.at):
        if format.content_key(history[at + inserted]) is None:
            # A screenshot or an approval holds no text, so a user message follows it.
            inserted += 1
            history.insert(at + inserted, format.message("user"))
        for addition in group:
            format.add_text(history[at + inserted], addition.text)


def end_head(format: Format, prompt: Prompt, text: str) -> None:
    """Add text to the end of the system prompt."""
    prompt.system = prompt.system or [format.message(format.system_role)]
    format.add_text(prompt.system[-1], text)


def opening(format: Format, history: list[Json]) -> Json:
    """The user message that opens the history, made if there is none. A compaction stays first."""
    at = 0
    if history and format.compacts(history[0]):
        at = 1
        while history[at:] and format.is_input(history[at]) and not format.opens_turn(history[at]):
            at += 1
    if not (history[at:] and format.opens_turn(history[at])):
        history.insert(at, format.message("user"))
    return history[at]
