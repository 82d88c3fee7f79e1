"""`Layout`, which arranges the requests of one conversation."""

from collections.abc import Iterable
from datetime import date
from itertools import groupby, takewhile
from typing import Any, Literal, TypeVar

import msgspec

from cachewhy.layout import wording
from cachewhy.layout.formats import FORMATS, Api, Prompt, is_system, setting
from cachewhy.layout.history import History, positions_to_keep
from cachewhy.layout.markers import end_of_head, place_markers
from cachewhy.layout.state import Fix, Source, State
from cachewhy.layout.tools import hold, sort_tools, take_marker, tool_name
from cachewhy.layout.values import Json, plain

Message = TypeVar("Message")


class Layout:
    """Arranges one conversation's requests so that each extends the one before.

        layout = Layout("anthropic", saved)   # `saved` is None in a new conversation
        layout.pin("Customer", profile)
        layout.freeze("Tasks", render_tasks())
        layout.append("Subagents", render_roster())
        layout.attach("Skills", hints)
        request = layout.arrange(system=RULES, tools=tools, messages=history)
        response = client.messages.create(model=model, max_tokens=1024, **request)
        saved = layout.to_json()

    Declare each source's current text before every request. The history stays the application's
    own: store `history` and the state, never the arranged messages.

    `markers` is on by default where the provider caches nothing without them, and `ttl` is their
    lifetime there. `hold_tools` keeps a withdrawn tool listed, and tells the model not to call it.
    """

    def __init__(
        self,
        api: Api,
        state: str | bytes | None = None,
        *,
        markers: bool | None = None,
        ttl: Literal["5m", "1h"] = "5m",
        hold_tools: bool = False,
    ) -> None:
        if api not in FORMATS:
            raise ValueError(f"Unknown API {api!r}. Choose from: {', '.join(FORMATS)}.")
        format = FORMATS[api]
        if ttl not in ("5m", "1h"):
            raise ValueError(f"The ttl must be '5m' or '1h', not {ttl!r}.")
        if ttl != "5m" and not format.needs_markers:
            raise ValueError("OpenAI's markers have no ttl. Set prompt_cache_options instead.")
        self._format = format(marked=format.needs_markers if markers is None else markers)
        self._state = State.load(state, api) if state else State(api=api)
        self._ttl = ttl
        self._hold_tools = hold_tools

    @property
    def epoch(self) -> int:
        """Counts the requests that began afresh: the first, and each after a compaction or trim."""
        return self._state.epoch

    def pin(self, name: str, text: str) -> None:
        """Keep per-conversation text right after the system prompt. A change starts an epoch."""
        self._declare("pin", name, text)

    def freeze(self, name: str, text: str) -> None:
        """Class A: show `text` as it was when the epoch began.

        Only for state whose changes reach the model another way, such as its own tool calls.
        """
        self._declare("freeze", name, text)

    def append(self, name: str, text: str) -> None:
        """Class B: as `freeze`, but each change goes out at the tail of the very next request."""
        self._declare("append", name, text)

    def attach(self, name: str, text: str) -> None:
        """Class C: add `text` to this turn, once, and replay it there for the rest of the epoch."""
        self._state.to_attach[name] = _checked(name, text)

    def pin_summary(self, text: str) -> None:
        """Open the history with a summary of what was compacted away. A new one starts an epoch."""
        text = _checked("the summary", text).strip()
        self._state.summary = text and wording.summary(text)

    @staticmethod
    def age(then: date, now: date | None = None) -> str:
        """Say "today", "this week", "this month" or "older", by the calendar."""
        return wording.age(then, now)

    def trim(self, history: Iterable[Message], limit: int) -> list[Message]:
        """Return the newest `limit` messages at most, dropping half of `limit` at a time.

        Opening system messages stay and are not counted. A tool call keeps its results, even
        where that one step is over the limit.
        """
        if limit < 2:
            raise ValueError(f"The limit must be at least 2 messages, not {limit}.")
        originals = list(history)
        messages = plain(originals)
        start = len(list(takewhile(is_system, messages)))
        kept = positions_to_keep(self._format, messages[start:], limit)
        return originals[:start] + [originals[start + at] for at in kept]

    def arrange(self, **request: Any) -> dict[str, Any]:
        """Take the client's own keyword arguments, and return new ones with everything in place.

        Arguments that are no part of the prompt pass through. None is changed.
        """
        self._check(request)
        format, state = self._format, self._state
        prompt = format.read(request)
        if state.summary and not (prompt.history and format.opens_turn(prompt.history[0])):
            prompt.history.insert(0, {"role": "user", "content": ""})
        history = History.of(format, prompt.history)
        prefix_tools = self._arrange_tools(prompt)
        state.advance([prefix_tools, prompt.system, request.get("instructions") or ""], history)
        self._render(prompt, request)
        return format.write(prompt, request)

    def to_json(self) -> str:
        """The state, to store with the history after `arrange`. It holds the declared text."""
        return msgspec.json.encode(self._state).decode()

    def _declare(self, fix: Fix, name: str, text: str) -> None:
        self._state.sources[name] = Source(fix, _checked(name, text))

    def _check(self, request: Json) -> None:
        for name in ("previous_response_id", "conversation", "thread"):
            if setting(request, name):
                raise ValueError(f"A Layout needs the whole history, and {name} hides it.")
        if self._format.history_key not in request:
            raise TypeError(f"arrange() needs {self._format.history_key}= for {self._state.api}.")

    def _arrange_tools(self, prompt: Prompt) -> list[Json]:
        """Put the tools in order, and return those that are part of the cached prefix."""
        marker = take_marker(prompt.tools, self._format.marker_key)
        if self._hold_tools:
            offered = set(map(tool_name, prompt.tools))
            prompt.tools = hold(self._state.held_tools, prompt.tools)
            withdrawn = sorted(self._state.held_tools.keys() - offered)
            self.append("Unavailable tools", wording.withdrawn(withdrawn))
        prompt.tools = sort_tools(prompt.tools)
        loaded = [tool for tool in prompt.tools if not tool.get("defer_loading")]
        if marker and loaded:
            loaded[-1][self._format.marker_key] = marker
        return loaded

    def _render(self, prompt: Prompt, request: Json) -> None:
        format, state = self._format, self._state
        if format.marked:
            for message in [*prompt.system, *filter(format.is_input, prompt.history)]:
                format.spell_as_blocks(message)
        static_end = end_of_head(format, prompt)
        if state.snapshot:
            prompt.system = prompt.system or [{"role": format.system_role, "content": ""}]
            format.add_text(prompt.system[-1], state.snapshot)
        if state.summary:
            format.add_text(prompt.history[0], state.summary, first=True)
        self._render_additions(prompt.history)
        if format.marked:
            ends = [static_end, end_of_head(format, prompt)]
            place_markers(format, prompt, ends, format.automatic_marker(request), self._ttl)

    def _render_additions(self, history: list[Json]) -> None:
        inserted = 0
        for at, additions in groupby(self._state.additions, key=lambda addition: addition.at):
            if self._format.content_key(history[at + inserted]) is None:
                # A screenshot or an approval holds no text, so a user message follows it.
                inserted += 1
                history.insert(at + inserted, {"role": "user", "content": ""})
            for addition in additions:
                self._format.add_text(history[at + inserted], addition.text)


def _checked(name: str, text: object) -> str:
    if not isinstance(text, str):
        raise TypeError(f"The text of {name} must be a string, not {type(text).__name__}.")
    return str.__str__(text)  # msgspec refuses subclasses, which template engines return.
