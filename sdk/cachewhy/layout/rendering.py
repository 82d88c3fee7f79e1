"""Writes a conversation's additions into its history, and takes out thinking that they spoil."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from cachewhy.layout.dialects.chat import Dialect, PromptParts
from cachewhy.layout.state import Addition
from cachewhy.layout.values import Json


def spell_as_blocks(dialect: Dialect, prompt: PromptParts, *, replies: bool) -> None:
    """Where a marker may come to stand. OpenAI takes none in a reply."""
    everywhere = replies and dialect.needs_markers
    history = prompt.history if everywhere else filter(dialect.is_input, prompt.history)
    for message in [*prompt.system, *history]:
        dialect.spell_as_blocks(message)


def drop_thinking(dialect: Dialect, history: list[Json], spans: Iterable[tuple[int, int]]) -> bool:
    """Tells whether there was any."""
    if not dialect.binds_thinking():
        return False
    messages = (message for start, stop in spans for message in history[start:stop])
    return bool([m for m in messages if m.get("role") == "assistant" and dialect.drop_thinking(m)])


def add(dialect: Dialect, history: list[Json], additions: Sequence[Addition]) -> None:
    inserted = 0
    for at, group in groupby(additions, key=lambda addition: addition.at):
        if dialect.content_key(history[at + inserted]) is None:
            # A screenshot or an approval holds no text, so a user message follows it.
            inserted += 1
            history.insert(at + inserted, dialect.message("user"))
        for addition in group:
            dialect.add_text(history[at + inserted], addition.text)


def end_head(dialect: Dialect, prompt: PromptParts, text: str) -> None:
    """Add text to the end of the system prompt."""
    prompt.system = prompt.system or [dialect.message(dialect.system_role)]
    dialect.add_text(prompt.system[-1], text)


def opening(dialect: Dialect, history: list[Json]) -> Json:
    """The user message that opens the history, made if there is none. A compaction stays first."""
    at = 0
    if history and dialect.compacts(history[0]):
        at = 1
        while (
            history[at:] and dialect.is_input(history[at]) and not dialect.opens_turn(history[at])
        ):
            at += 1
    if not (history[at:] and dialect.opens_turn(history[at])):
        history.insert(at, dialect.message("user"))
    return history[at]
