"""Claude Code's transcripts. Lines form a tree, and a reply has a line for each of its blocks."""

from collections.abc import Set
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from cachewhy.formats.wire import Json, dig
from cachewhy_collector.recordings.files import Item
from cachewhy_collector.recordings.sessions.log import LoggedReply, SessionLog, seconds

_IDS = ("sessionId", "parentUuid", "leafUuid", "messageId")
_BOUNDARIES = ("compact_boundary", "microcompact_boundary")


class _Line(Struct, rename="camel"):
    type: str
    uuid: str | None = None
    parent_uuid: str | None = None
    session_id: str | None = None
    agent_id: str | None = None
    is_sidechain: bool = False
    timestamp: datetime | None = None
    subtype: str | None = None
    is_compact_summary: bool = False
    is_api_error_message: bool = False
    request_id: str | None = None
    version: str | None = None
    effort: Any = None


_READ = [field.encode_name for field in msgspec.structs.fields(_Line)]


class _Block(Struct):
    type: str = ""


class _Message(Struct):
    id: str | None = None
    model: str | None = None
    usage: Json | None = None
    diagnostics: Any = None
    context_management: Any = None
    content: str | list[_Block] | None = None

    def has(self, kind: str) -> bool:
        return isinstance(self.content, list) and any(b.type == kind for b in self.content)


class _Branch(Struct, frozen=True):
    """How a conversation stands behind one of its lines."""

    conversation: str
    reply: LoggedReply | None = None
    time: float = 0
    system: int | None = None
    compacted: bool = False
    reasoned: bool = False
    after_reasoning: bool = False


class ClaudeCodeLog(SessionLog):
    PROGRAM, PATH = "claude-code", "/v1/messages"

    @staticmethod
    def is_own(names: Set[str]) -> bool:
        # A Langfuse observation has a type and a session too.
        return "type" in names and "startTime" not in names and not names.isdisjoint(_IDS)

    def __init__(self) -> None:
        super().__init__()
        self._by_id: dict[str, LoggedReply] = {}
        self._branches: dict[str | None, _Branch] = {}
        self._latest: dict[tuple[object, ...], _Branch] = {}

    def take(self, item: Item) -> None:
        if "uuid" not in item.fields and "message" not in item.fields:
            return
        line = msgspec.convert({n: v for n in _READ if (v := item.get(n)) is not None}, _Line)
        thread = line.session_id, line.agent_id, line.is_sidechain
        branch = self._branches.get(line.parent_uuid) or self._root(line, thread, item)
        if line.type == "assistant":
            branch = self._answered(item, line, branch)
        elif line.subtype in _BOUNDARIES or line.is_compact_summary:
            branch = replace(branch, compacted=True, time=seconds(line.timestamp))
        elif line.type == "user":
            branch = _asked(item, line, branch)
        elif line.type == "attachment" and (system := dig(item.get("attachment"), "systemPrompt")):
            branch = replace(branch, system=xxh3_64_intdigest(msgspec.json.encode(system)))
        self._latest[thread] = branch
        if line.uuid:
            self._branches[line.uuid] = branch

    def _root(self, line: _Line, thread: tuple[object, ...], item: Item) -> _Branch:
        """Where the line's parent is missing, it goes on from the last one of its thread."""
        opens = "parentUuid" in item.fields and not line.parent_uuid
        if (not opens or line.subtype in _BOUNDARIES) and thread in self._latest:
            return self._latest[thread]
        # Older logs hold several subagents at once, under no name.
        agent = line.agent_id or (line.uuid if line.is_sidechain else None)
        return _Branch("/".join(filter(None, [line.session_id, agent])))

    def _answered(self, item: Item, line: _Line, branch: _Branch) -> _Branch:
        message = _message(item)
        if not message.usage or message.model == "<synthetic>" or line.is_api_error_message:
            return branch
        ids = [id for id in (message.id, line.request_id) if id] or [f"{line.uuid} {item.line}"]
        response, time = (
            msgspec.to_builtins(replace(message, content=None)),
            seconds(line.timestamp),
        )
        if reply := next(filter(None, map(self._by_id.get, ids)), None):
            reply.ended = max(reply.ended, time)
            # Its first lines may bear the counts of a stream that had only begun.
            if _output(response) >= _output(reply.response):
                reply.response |= {name: value for name, value in response.items() if value}
        else:
            reply = LoggedReply(
                line=item.line,
                id=ids[0],
                response=response,
                conversation=branch.conversation,
                started=min(branch.time or time, time),
                ended=time,
                earlier=branch.reply,
                settings={
                    "model": message.model,
                    "effort": line.effort,
                    "system prompt": branch.system,
                    "version": line.version,
                },
                subagent=bool(line.agent_id) or line.is_sidechain,
                compacted=branch.compacted,
                after_reasoning=branch.after_reasoning,
            )
            self._replies.append(reply)
        self._by_id |= dict.fromkeys(ids, reply)
        reasoned = branch.reasoned or message.has("thinking")
        return _Branch(branch.conversation, reply, time, branch.system, reasoned=reasoned)


def _asked(item: Item, line: _Line, branch: _Branch) -> _Branch:
    # A message that was queued bears the time at which it was typed.
    branch = replace(branch, time=max(branch.time, seconds(line.timestamp)))
    if branch.reasoned and not _message(item).has("tool_result"):
        return replace(branch, reasoned=False, after_reasoning=True)
    return branch


def _message(item: Item) -> _Message:
    return msgspec.json.decode(item.fields.get("message", Raw(b"{}")), type=_Message)


def _output(response: Json) -> int:
    count = dig(response, "usage", "output_tokens")
    return count if isinstance(count, int) else 0
