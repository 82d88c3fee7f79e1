"""What a conversation has declared and been sent, and what the next request must add."""

from collections.abc import Callable
from typing import Literal

import msgspec
from msgspec import Struct

from cachewhy.layout import wording
from cachewhy.layout.history import History
from cachewhy.layout.values import Json, digest

VERSION = 1

Fix = Literal["pin", "freeze", "append"]


class Source(Struct, array_like=True):
    fix: Fix
    text: str


class Addition(Struct, array_like=True):
    """Text bound to the message at one position. It is kept as sent, to outlast a new wording."""

    at: int
    name: str
    text: str
    is_update: bool


class State(Struct, kw_only=True):
    version: int = VERSION
    api: str

    # What the application has declared.
    sources: dict[str, Source] = {}
    summary: str = ""
    to_attach: dict[str, str] = {}
    held_tools: dict[str, Json] = {}

    # What this epoch has sent.
    epoch: int = 0
    head: str = ""
    snapshot: str = ""
    sent: list[str] = []
    additions: list[Addition] = []
    # Each source as the model last saw it, or None once the message that said so is gone.
    told: dict[str, str | None] = {}
    # The position of the server's latest compaction: the model sees no addition ahead of it.
    visible: int = 0
    # Stretches of the history whose thinking was made for another prompt.
    unbound: list[tuple[int, int]] = []

    # The digest of the message that opened this turn, and what is attached to the turn.
    turn: str = ""
    attached: dict[str, str] = {}

    @classmethod
    def load(cls, saved: str | bytes, api: str) -> "State":
        try:
            version = msgspec.json.decode(saved, type=_Versioned).version
            state = msgspec.json.decode(saved, type=cls) if version == VERSION else None
        except msgspec.DecodeError as error:
            raise ValueError(f"This is not the JSON of a Layout: {error}") from None
        if state is None:
            raise ValueError(f"The state has version {version}, and cachewhy reads {VERSION}.")
        if state.api != api:
            raise ValueError(f"The state was saved for {state.api!r}, not for {api!r}.")
        return state

    def advance(self, static: object, history: History) -> None:
        """Move on to the request that has this history, behind the `static` tools and system."""
        shared = history.shared_with(self.sent)
        rewound = shared < len(self.sent)
        # Once the head has changed nothing behind it can be read, so new snapshots are free.
        head = digest([static, self._texts("pin"), self.summary])
        fresh = head != self.head or history.is_trim_of(self.sent)
        if fresh:
            self._begin_epoch(head)
        elif rewound:
            self._rewind(shared)
        if (compaction := history.compaction(0 if fresh else shared)) is not None:
            self._forget(lambda at: at < compaction)
            self.visible = compaction
        if self.attached or self.to_attach:
            self._note_turn(history, rewound)
        count = len(self.additions)
        if fresh or not self._waits(history):
            self._add_updates(history.holder)
            if self.attached:
                self._add_attachments(history)
        # Thinking is bound to all that stands ahead of it.
        end = len(history.messages)
        changed = 0 if fresh else shared if rewound else end
        changed = min(changed, history.holder + 1) if self.additions[count:] else changed
        if changed < end:
            self.unbound.append((changed, end))
        self.sent = history.digests

    def _waits(self, history: History) -> bool:
        """Only the tail may change, so new text waits for a message that can hold it."""
        return history.awaits_server

    def _update(self, name: str, told: str | None, text: str) -> str:
        return wording.update(name, told, text)

    def _texts(self, *fixes: Fix) -> dict[str, str]:
        sources = self.sources.items()
        return {name: each.text for name, each in sources if each.fix in fixes and each.text}

    def _begin_epoch(self, head: str) -> None:
        texts = self._texts("pin") | self._texts("freeze", "append")
        self.epoch += 1
        self.head = head
        self.snapshot = "\n\n".join(wording.context(*item) for item in texts.items())
        self.told = {name: source.text for name, source in self.sources.items()}
        self.additions, self.visible, self.unbound = [], 0, []

    def _rewind(self, shared: int) -> None:
        """Forget what rode on messages that were edited or taken back."""
        self._forget(lambda at: at >= shared)
        self.additions = [addition for addition in self.additions if addition.at < shared]
        self.visible = self.visible if self.visible < shared else 0
        self.unbound = [
            (start, min(stop, shared)) for start, stop in self.unbound if start < shared
        ]

    def _forget(self, is_gone: Callable[[int], bool]) -> None:
        """Have the model told again of what it learned from messages that it no longer sees."""
        for addition in self.additions:
            if addition.is_update and is_gone(addition.at):
                self.told[addition.name] = None
        # The tool result that told the model of a frozen source's change may be gone as well.
        for name, source in self.sources.items():
            if source.fix == "freeze" and self.told.get(name, "") != source.text:
                self.told[name] = None

    def _add_updates(self, at: int) -> None:
        for name, source in self.sources.items():
            if not source.text:
                self.told.setdefault(name, "")
            told = self.told.get(name)
            if told is None or (source.fix != "freeze" and told != source.text):
                text = self._update(name, told, source.text)
                self.additions.append(Addition(at, name, text, is_update=True))
                self.told[name] = source.text

    def _note_turn(self, history: History, rewound: bool) -> None:
        opener = history.opener
        if opener is not None:
            is_new = not rewound and opener >= len(self.sent)
            if is_new or history.digests[opener] != self.turn:
                self.turn, self.attached = history.digests[opener], {}
        self.attached |= self.to_attach
        self.to_attach = {}

    def _add_attachments(self, history: History) -> None:
        # A tool loop or a retry declares the turn's attachments again, and a new epoch drops them.
        start = max(history.opener or 0, self.visible)
        in_turn = [each for each in self.additions if each.at >= start]
        shown = {each.name: each.text for each in in_turn if not each.is_update}
        for name, content in self.attached.items():
            text = wording.attachment(name, content)
            if content and shown.get(name) != text:
                self.additions.append(Addition(history.holder, name, text, is_update=False))


class _Versioned(Struct):
    version: int
