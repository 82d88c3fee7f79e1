"""What the logs have in common: replies, each with the one that it continues."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Set
from datetime import UTC, datetime
from typing import Any, ClassVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from cachewhy.fingerprint.fingerprinter import Fingerprinter
from cachewhy.formats.wire import Json
from cachewhy.model.call import Call, Logged, Unseen
from cachewhy.model.exchange import Exchange
from cachewhy_collector.recordings.files import Item

# A reply's lines can lie far apart, if a tool waited for the user between them.
_LONGEST_SECONDS = 3600


class LoggedReply(Struct, kw_only=True, eq=False):
    line: int
    # The same in every file that holds a copy of it.
    id: str
    # As the API sent it, without the content.
    response: Json
    conversation: str
    # No log has the time of sending. This is that of the last input.
    started: float
    ended: float
    earlier: "LoggedReply | None"
    # By the names in `Logged.changed`. None where the log does not say.
    settings: dict[Any, Any]
    subagent: bool
    compacted: bool
    after_reasoning: bool = False


class SessionLog(ABC):
    """Takes a file's lines, and gives its calls at the end."""

    PROGRAM: ClassVar[str]
    PATH: ClassVar[str]

    def __init__(self) -> None:
        self._replies: list[LoggedReply] = []

    @staticmethod
    @abstractmethod
    def is_own(names: Set[str]) -> bool:
        """Whether a line with these fields is one of this program's."""

    @abstractmethod
    def take(self, item: Item) -> None:
        """Raises ValueError if the line is malformed."""

    def calls(self, fingerprinter: Fingerprinter) -> Iterator[tuple[int, Call]]:
        made: dict[LoggedReply, Call] = {}
        # When each reply's prompt was last sent: a user who rewinds continues it again.
        used: dict[LoggedReply, float] = {}
        for reply in self._replies:
            logged = Logged(subagent=reply.subagent, compacted=reply.compacted)
            if (earlier := reply.earlier) and (old := made.get(earlier)):
                logged = _continued(reply, earlier, old, used.get(earlier, earlier.started))
                used[earlier] = reply.started
            call, _ = fingerprinter.call(
                self._exchange(reply),
                id=f"{self.PROGRAM} {reply.id}",
                service=self.PROGRAM,
                release=reply.settings["version"] or "",
                emitter=f"{self.PROGRAM}'s log",
                unseen=(Unseen.PROMPT, Unseen.CACHING),
            )
            caching = replace(call.caching, logged=logged)
            made[reply] = replace(call, model=call.served_model, caching=caching)
            yield reply.line, made[reply]

    def _exchange(self, reply: LoggedReply) -> Exchange:
        return Exchange(
            url=self.PATH,
            request_body=b"{}",
            response_body=msgspec.json.encode(reply.response),
            started=reply.started,
            duration_seconds=min(max(reply.ended - reply.started, 0), _LONGEST_SECONDS),
            conversation=reply.conversation,
            tags=_tags(reply),
        )


def _tags(reply: LoggedReply) -> dict[str, str]:
    """Starting afresh is no loss, but has a price, which these show."""
    thread = "subagent" if reply.subagent else "session"
    start = "compaction" if reply.compacted else None if reply.earlier else thread
    return {"thread": thread} | ({"start": start} if start else {})


def _continued(reply: LoggedReply, earlier: LoggedReply, old: Call, used: float) -> Logged:
    was, now, past = earlier.settings, reply.settings, old.caching.logged or Logged()
    return Logged(
        subagent=reply.subagent,
        compacted=reply.compacted,
        earlier=old.usage,
        idle_seconds=min(max(round(reply.started - used), 0), 2**31 - 1),
        ttl_seconds=old.caching.written_ttl_seconds or past.ttl_seconds,
        changed=tuple(name for name in now if was[name] and now[name] not in (None, was[name])),
        after_reasoning=reply.after_reasoning,
    )


def seconds(time: datetime | None) -> float:
    if time is None:
        raise ValueError("The line has no `timestamp`")
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
