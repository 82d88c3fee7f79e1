"""`Layout`, which arranges the requests of one conversation."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date
from itertools import takewhile
from typing import Any, Literal, TypeVar

import msgspec

from cachewhy.layout import markers, rendering, tools, wording
from cachewhy.layout.dialects import DIALECTS, Api
from cachewhy.layout.dialects.chat import Dialect, PromptParts
from cachewhy.layout.dialects.fields import held_history, is_system
from cachewhy.layout.history import History, positions_to_keep, readable
from cachewhy.layout.models import model
from cachewhy.layout.state import Fix, Source, State
from cachewhy.layout.values import Json, plain

Message = TypeVar("Message")

_PROMPT_KEYS = ("tools", "functions", "toolConfig", "system", "messages", "input")


class Layout:
    """Arranges one conversation's requests so that each extends the one before.

        layout = Layout("anthropic", saved)   # `saved` is None in a new conversation
        layout.pin("Customer", profile)
        layout.freeze("Tasks", render_tasks())
        layout.append("Subagents", render_roster())
        layout.attach("Skills", hints)
        request = layout.arrange(model=model, system=RULES, tools=tools, messages=history)
        response = client.messages.create(max_tokens=1024, **request)
        saved = layout.to_json()

    Declare each source's current text before every request. The history stays the application's
    own: store `history` and the state, never the arranged messages.

    `markers` is on by default where the provider caches nothing without them, and `ttl` is their
    lifetime there. `hold_tools` keeps a withdrawn tool listed, and tells the model not to call it.
    `unmarked` leaves that many blocks at the end of the history behind the last marker, for content
    that no later request repeats.
    """

    def __init__(
        self,
        api: Api,
        state: str | bytes | None = None,
        *,
        markers: bool | None = None,
        ttl: Literal["5m", "1h"] = "5m",
        hold_tools: bool = False,
        unmarked: int = 0,
    ) -> None:
        if api not in DIALECTS:
            raise ValueError(f"Unknown API {api!r}. Choose from: {', '.join(DIALECTS)}.")
        dialect = DIALECTS[api]
        if ttl not in ("5m", "1h"):
            raise ValueError(f"The ttl must be '5m' or '1h', not {ttl!r}.")
        if ttl != "5m" and not dialect.needs_markers:
            raise ValueError("OpenAI's markers have no ttl. Set prompt_cache_options instead.")
        if not isinstance(unmarked, int) or unmarked < 0:
            raise ValueError(f"unmarked must be a number of blocks, not {unmarked!r}.")
        if unmarked and markers is False:
            raise ValueError("unmarked says where markers go, and markers=False places none.")
        marked = dialect.needs_markers or unmarked > 0 if markers is None else markers
        self._dialect = dialect(model(""), marked)
        self._unmarked = unmarked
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
        where that one step is over the limit, and the server's compaction stays. LangChain's
        messages are understood too.
        """
        if limit < 2:
            raise ValueError(f"The limit must be at least 2 messages, not {limit}.")
        originals = list(history)
        messages = [readable(self._dialect, message) for message in originals]
        start = len(list(takewhile(is_system, messages)))
        kept = positions_to_keep(self._dialect, messages[start:], limit)
        return originals[:start] + [originals[start + at] for at in kept]

    def arrange(self, **request: Any) -> dict[str, Any]:
        """Take the client's own keyword arguments, and return new ones with everything in place.

        Arguments that are no part of the prompt pass through. None is changed. Include the model:
        what it accepts decides where markers go, and whether old thinking is kept.
        """
        self._check(request)
        request |= {key: _copied(request[key]) for key in _PROMPT_KEYS if request.get(key)}
        named = model(str(request.get("model") or request.get("modelId") or ""))
        dialect, state = replace(self._dialect, model=named), self._state
        prompt = dialect.read(request)
        opening = rendering.opening(dialect, prompt.history) if state.summary else None
        history = History.of(dialect, prompt.history)
        withdrawn = tools.arrange(dialect, prompt, state.held_tools if self._hold_tools else None)
        if self._hold_tools:
            prompt.tools = plain(prompt.tools)
            self.append(tools.UNAVAILABLE, wording.withdrawn(withdrawn))
        head = [tools.loaded(prompt), prompt.system, request.get("instructions") or ""]
        state.advance(head, history)
        self._render(dialect, prompt, opening, request)
        return dialect.write(prompt, request)

    def to_json(self) -> str:
        """The state, to store with the history after `arrange`. It holds the declared text."""
        return msgspec.json.encode(self._state).decode()

    def _declare(self, fix: Fix, name: str, text: str) -> None:
        self._state.sources[name] = Source(fix, _checked(name, text))

    def _check(self, request: Json) -> None:
        if name := held_history(request):
            raise ValueError(f"A Layout needs the whole history, and {name} hides it.")
        if self._dialect.history_key not in request:
            raise TypeError(f"arrange() needs {self._dialect.history_key}= for {self._state.api}.")

    def _render(
        self, dialect: Dialect, prompt: PromptParts, opening: Json | None, request: Json
    ) -> None:
        state, history, unmarked = self._state, prompt.history, self._unmarked
        ttl: str = self._ttl
        rendering.drop_thinking(dialect, history, state.unbound)
        if dialect.marked:
            rendering.spell_as_blocks(dialect, prompt, replies=bool(unmarked))
        static_end = markers.end_of_head(dialect, prompt)
        if state.snapshot:
            rendering.end_head(dialect, prompt, state.snapshot)
        if opening is not None:
            dialect.add_text(opening, state.summary, first=True)
        if not unmarked:  # Otherwise the blocks are counted as the caller passed them.
            rendering.add(dialect, history, state.additions)
        last = markers.tail(dialect, history, unmarked)
        previous = markers.previous_tail(dialect, history, unmarked)
        if unmarked:
            rendering.add(dialect, history, state.additions)
            markers.unmark_behind(dialect, history, last)
            ttl = markers.take_over(dialect, request, ttl)
        if dialect.marked:
            # OpenAI's implicit marker looks back by itself, and its explicit ones do not.
            looks_back = dialect.automatic_marker(request) == {}
            far = not looks_back and markers.is_out_of_reach(dialect, history)
            spare = [previous if far else None, static_end, markers.end_of_head(dialect, prompt)]
            markers.place_markers(dialect, prompt, request, last, spare, ttl)


def _copied(value: Any) -> Any:
    return plain(value if isinstance(value, (str, Mapping)) else list(value))


def _checked(name: str, text: object) -> str:
    if not isinstance(text, str):
        raise TypeError(f"The text of {name} must be a string, not {type(text).__name__}.")
    return str.__str__(text)  # msgspec refuses subclasses, which template engines return.
