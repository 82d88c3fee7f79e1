"""Codex's rollouts. Newer ones have a record for each response, and all have running counts."""

from collections.abc import Set
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct
from xxhash import xxh3_64_intdigest

from cachewhy.formats.wire import Json, dig
from cachewhy_collector.recordings.files import Item
from cachewhy_collector.recordings.sessions.log import LoggedReply, SessionLog, seconds


class _Thread(Struct):
    id: str = ""
    forked_from_id: str | None = None
    parent_thread_id: str | None = None
    cli_version: str | None = None
    source: Any = None


class CodexLog(SessionLog):
    PROGRAM, PATH = "codex", "/responses"

    @staticmethod
    def is_own(names: Set[str]) -> bool:
        return names >= {"type", "payload"}

    def __init__(self) -> None:
        super().__init__()
        self._ids: set[str] = set()
        self._ancestor = ""
        self._open(_Thread())

    def _open(self, thread: _Thread) -> None:
        self._thread = thread
        self._settings: Json = dict.fromkeys(("model", "effort", "tools"))
        self._last: LoggedReply | None = None
        self._compacted = self._has_records = False
        # The time of the latest input, and of the latest ahead of the reply that is under way.
        self._input = self._asked = 0.0

    def take(self, item: Item) -> None:
        payload = msgspec.json.decode(item.fields["payload"], type=Json)
        match item.get("type"), payload.get("type"):
            case "session_meta", _:
                self._meet(msgspec.convert(payload.get("meta") or payload, _Thread))
            case "turn_context", _:
                self._settings |= {name: payload.get(name) for name in ("model", "effort")}
            case "dynamic_tools_updated", _:
                tools = msgspec.json.encode(payload.get("tools"))
                self._settings["tools"] = xxh3_64_intdigest(tools)
            case "compacted", _:
                self._compacted = True
            case "response_item", kind:
                if str(kind).endswith("_output") or payload.get("role") in ("user", "developer"):
                    self._input = _time(item)
                else:
                    self._asked = self._asked or self._input
            case "token_usage_record", _:
                self._recorded(item, payload)
            case "event_msg", "token_count" if not self._has_records:
                # The totals tell a new call from a repeat, also in a fork's copy of it.
                id = f"{self._ancestor} {dig(payload, 'info', 'total_token_usage') or item.line}"
                self._add(item, id, None, dig(payload, "info", "last_token_usage"))

    def _meet(self, thread: _Thread) -> None:
        """A fork's file goes on with its parent's lines, the first one included."""
        is_parent = thread.id in (self._thread.id, self._thread.forked_from_id, self._ancestor)
        if not is_parent:
            self._open(thread)
        self._ancestor = thread.forked_from_id or thread.id

    def _recorded(self, item: Item, payload: Json) -> None:
        id, usage, last = str(payload.get("response_id") or ""), payload.get("usage"), self._last
        had_records, self._has_records = self._has_records, True
        if last and not had_records and last.response["usage"] == _usage(usage):
            last.id, last.response["id"] = id or last.id, id  # Its running count came first.
            self._ids.add(last.id)
        else:
            self._add(item, id or f"{self._thread.id} {item.line}", id, usage)

    def _add(self, item: Item, id: str, response_id: object, usage: object) -> None:
        # After a compaction comes a count of the context, which is no call's.
        if id in self._ids or not dig(usage, "input_tokens"):
            return
        thread, time = self._thread, _time(item)
        self._last = LoggedReply(
            line=item.line,
            id=id,
            response={"id": response_id, "model": self._settings["model"], "usage": _usage(usage)},
            conversation=thread.id,
            started=min(self._asked or self._input or time, time),
            ended=time,
            earlier=self._last,
            settings=self._settings | {"version": thread.cli_version},
            subagent=bool(thread.parent_thread_id or dig(thread.source, "subagent")),
            compacted=self._compacted,
        )
        self._replies.append(self._last)
        self._ids.add(id)
        # A tool's output may be logged ahead of the count, and belongs to the next call.
        self._input = self._input if self._input > self._last.started else time
        self._asked, self._compacted = 0, False


def _usage(logged: object) -> Json:
    return {
        "input_tokens": dig(logged, "input_tokens"),
        "input_tokens_details": {
            "cached_tokens": dig(logged, "cached_input_tokens"),
            "cache_write_tokens": dig(logged, "cache_write_input_tokens"),
        },
        "output_tokens": dig(logged, "output_tokens"),
    }


def _time(item: Item) -> float:
    return seconds(msgspec.convert(item.get("timestamp"), datetime | None))
