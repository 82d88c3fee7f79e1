"""What a process remembers of its conversations, so that moved text can stay where it was sent.

Without it, the text rides on the newest message, and is paid for with every request. That form is
right on any number of processes, so it is used wherever there is doubt.
"""

import re
from functools import cache

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_128

from cachewhy.host import native
from cachewhy.host.memo import Memo
from cachewhy.layout import tools, wording
from cachewhy.layout.dialects.chat import Dialect, PromptParts
from cachewhy.layout.history import History, previous_end
from cachewhy.layout.state import Addition, Source, State
from cachewhy.layout.values import MARKER_KEYS, Json

_REMEMBERED_BYTES = 16_000_000
_MARKERS = {key: re.compile(rb'%s":\{[^{}]*\}' % key.encode()) for key in MARKER_KEYS}
# What a provider makes up for one reply, and so no other conversation has.
_ID = re.compile(rb'"(?:id|call_id|toolUseId|signature|thought_?[sS]ignature)":"[^"]')


class Moved(Struct):
    """The sources that a request's fixes took out of it, by name."""

    lasting: dict[str, Source] = {}
    attached: dict[str, str] = {}


class Placed(Struct):
    additions: list[Addition]
    unbound: list[tuple[int, int]]


class _State(State):
    """Sources start at the tail, so the system prompt is the same with and without a state."""

    def _begin_epoch(self, head: str) -> None:
        super()._begin_epoch(head)
        self.snapshot, self.told = "", {}

    def _waits(self, history: History) -> bool:
        return False

    def _update(self, name: str, told: str | None, text: str) -> str:
        return (
            wording.update(name, None, text) if name in self.told else wording.context(name, text)
        )


class _Seen(Struct, frozen=True):
    """A request of a conversation whose every request came through this process."""

    state: _State | None = None
    held_tools: dict[str, Json] = {}
    moved: Moved = msgspec.field(default_factory=Moved)
    # The sources that had just changed.
    changed: frozenset[str] = frozenset()
    # Its history is known to be no other conversation's.
    unique: bool = False


_START = _Seen()


class Conversations:
    def __init__(self) -> None:
        self._seen: Memo[int, _Seen] = Memo(_REMEMBERED_BYTES)
        self._lock = native.RLock()

    def step(self, dialect: Dialect, prompt: PromptParts, url: str, named: str | None) -> "Step":
        return Step(self, dialect, prompt, url, named)

    def get(self, key: int) -> _Seen | None:
        with self._lock:
            return self._seen.get(key)

    def keep(self, key: int, seen: _Seen, parent: _Seen, size: int) -> _Seen:
        """Two requests with one history and different text may be two users'. Neither is kept."""
        with self._lock:
            rival = self._seen.get(key)
            if rival is None:
                return self._seen.put(key, seen, size)
            if _gist(rival) == _gist(seen):
                return rival
            self._seen.put(key, parent, size)
            return seen


class Step:
    """One request's place in its conversation."""

    def __init__(
        self,
        memory: Conversations,
        dialect: Dialect,
        prompt: PromptParts,
        url: str,
        named: str | None,
    ) -> None:
        self._memory, self._dialect, self._prompt = memory, dialect, prompt
        self._history = History.of(dialect, prompt.history, _by_position)
        self._before = before = previous_end(dialect, prompt.history)
        new = prompt.history[before : len(self._history.digests)]
        hasher = xxh3_128(f"{url.partition('?')[0].rpartition('/')[0]}\n{named}\n".encode())
        hasher.update(_bare(dialect, prompt.history[:before]))
        self._parent = parent = memory.get(hasher.intdigest()) if before else _START
        hasher.update(_bare(dialect, new))
        self._key = hasher.intdigest()
        replies = [message for message in new if before and not dialect.is_input(message)]
        self._unique = bool(
            named or (parent and parent.unique) or _ID.search(msgspec.json.encode(replies))
        )
        if parent is None and self._unique and dialect.binds_thinking():
            self._parent = _START  # A miss costs less than reasoning that is dropped at every step.
        self._held: dict[str, Json] = {}

    def hold_tools(self) -> list[str]:
        """List the functions that the conversation had before, and name the withdrawn ones."""
        earlier = (self._parent or _START).held_tools
        # A server would run one of its own tools without asking.
        self._held = {name: tool for name, tool in earlier.items() if tools.is_function(tool)}
        return tools.arrange(self._dialect, self._prompt, self._held)

    def place(self, moved: Moved, *, disturbed: bool) -> Placed:
        """`disturbed` says that a fix which adds no text may have changed the earlier requests."""
        history, parent = self._history, self._parent
        riding = _riding(moved, history, disturbed)
        if parent is None:
            return riding
        earlier = parent.moved.lasting
        changed = {name for name, each in moved.lasting.items() if earlier.get(name, each) != each}
        seen = _Seen(None, self._held, moved, frozenset(changed), self._unique)
        rest: list[Addition] = []
        if self._unique or not self._before:
            own, rest = self._advance(parent, moved, changed & parent.changed, disturbed)
            seen = replace(seen, state=own)
        state = self._memory.keep(self._key, seen, parent, self._size(seen, parent)).state
        return Placed(state.additions + rest, state.unbound) if state else riding

    def _advance(
        self, parent: _Seen, moved: Moved, restless: set[str], disturbed: bool
    ) -> tuple[_State, list[Addition]]:
        """The new state, and the text that only rides, since it is too brief to replay."""
        history, prompt, binds = self._history, self._prompt, self._dialect.binds_thinking()
        kept = Moved(moved.lasting, moved.attached if binds else {})
        known = parent.moved if binds else Moved(parent.moved.lasting)
        # Text that this request does not hold itself is sent only on proof that it is its own.
        old = parent.state if parent.unique or known == kept else None
        state = _copy(old) if old else _State(api="")
        rides = {name for name in restless if not binds and moved.lasting[name].fix != "freeze"}
        gone = {name: Source(each.fix, "") for name, each in state.sources.items()}
        held = {name: state.sources[name] for name in rides & state.sources.keys()}
        state.sources = gone | {n: s for n, s in moved.lasting.items() if n not in rides} | held
        state.to_attach = dict.fromkeys(state.attached, "") | kept.attached
        missed = len(state.sent) != self._before
        # Only bound thinking minds a changed head.
        head = [*tools.loaded(prompt), *prompt.instructions, *prompt.system] if binds else []
        state.advance(xxh3_128(_bare(self._dialect, head)).hexdigest(), history)
        if not (state.additions or disturbed or (old and (old.additions or old.unbound))):
            state.unbound = []  # No fix has come between the model and its thinking.
        elif missed:
            state.unbound = [(0, len(history.messages))]
        texts = [wording.update(name, None, moved.lasting[name].text) for name in sorted(rides)]
        texts += [wording.moved(moved.attached.values())] * bool(moved.attached and not binds)
        return state, [Addition(history.holder, "", text, is_update=False) for text in texts]

    def _size(self, seen: _Seen, parent: _Seen) -> int:
        texts = [
            *(each.text for each in seen.moved.lasting.values()),
            *seen.moved.attached.values(),
        ]
        new_tools = [
            t for name, t in seen.held_tools.items() if parent.held_tools.get(name) is not t
        ]
        entries = len(seen.held_tools) + len(self._history.digests)
        return (
            1000 + 2 * sum(map(len, texts)) + 4 * len(msgspec.json.encode(new_tools)) + 80 * entries
        )


def _riding(moved: Moved, history: History, disturbed: bool) -> Placed:
    """With no memory. Earlier requests had other text behind their ends, so no thinking holds."""
    texts = [*(source.text for source in moved.lasting.values()), *moved.attached.values()]
    additions = [Addition(history.holder, "", wording.moved(texts), is_update=False)] * bool(texts)
    return Placed(additions, [(0, len(history.messages))] * bool(texts or disturbed))


def _gist(seen: _Seen) -> object:
    return seen.held_tools, seen.unique, seen.state and (seen.state.sent, seen.state.additions)


def _copy(state: _State) -> _State:
    return replace(
        state,
        additions=list(state.additions),
        told=dict(state.told),
        attached=dict(state.attached),
        unbound=list(state.unbound),
    )


def _by_position(messages: list[Json]) -> list[str]:
    """A history is looked up by its whole content, so its messages need no digests."""
    return _numbers(len(messages).bit_length())[: len(messages)]


@cache
def _numbers(bits: int) -> list[str]:
    return list(map(str, range(2**bits)))


def _bare(dialect: Dialect, items: list[Json]) -> bytes:
    """Equal for messages or tools that differ only by markers. Two lists' bytes can be joined."""
    if not dialect.marked:
        return msgspec.json.encode(items)[1:-1] + b"," * bool(items)
    # A client may spell a message as a block while it is marked, and as a string afterwards.
    spelled = [
        item | {"content": blocks[0]["text"]}
        if type(blocks := item.get("content")) is list and len(blocks) == 1 and "text" in blocks[0]
        else item
        for item in items
    ]
    data = _MARKERS[dialect.marker_key].sub(b"", msgspec.json.encode(spelled))
    return data.translate(None, b'[],"')
