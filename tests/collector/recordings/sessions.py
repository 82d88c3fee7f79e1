"""Session logs as Claude Code and Codex write them."""

from datetime import UTC, datetime, timedelta
from uuid import uuid4

SECRET = "the launch code is tangerine"


class _Log:
    def __init__(self, id):
        self.id, self.lines, self.time = id, [], datetime(2026, 3, 4, 9, tzinfo=UTC)

    def stamp(self, seconds=1):
        self.time += timedelta(seconds=seconds)
        return self.time.isoformat().replace("+00:00", "Z")


class Claude(_Log):
    def __init__(self, id="session", **common):
        super().__init__(id)
        self.common, self.parent = {"sessionId": id, "version": "2.1.9", **common}, None

    def line(self, type, wait=1, **fields):
        own = {"parentUuid": self.parent, "uuid": str(uuid4()), "timestamp": self.stamp(wait)}
        self.lines.append({"type": type, **self.common, **own, **fields})
        self.parent = own["uuid"]
        return self

    def call(self, read, written, wait=1, model="claude-sonnet-4-6", ttl="5m", reason=None):
        self.line("user", wait, message={"role": "user", "content": SECRET})
        id = uuid4().hex
        for kind, output in (("text", 1), ("tool_use", 40)):
            usage = {
                "input_tokens": 3,
                "cache_read_input_tokens": read,
                "cache_creation_input_tokens": written,
                "cache_creation": {f"ephemeral_{ttl}_input_tokens": written},
                "output_tokens": output,
            }
            message = {"id": f"msg_{id}", "model": model, "usage": usage}
            message["content"] = [{"type": kind, "text": SECRET}]
            message["diagnostics"] = reason and {"cache_miss_reason": {"type": reason}}
            self.line("assistant", message=message, requestId=f"req_{id}")
        return self

    def compact(self):
        return self.line("system", subtype="compact_boundary", parentUuid=None)


class Codex(_Log):
    def __init__(self, id="thread", records=True, **meta):
        super().__init__(id)
        self.records, self.total = records, 0
        self.line("session_meta", id=id, cli_version="0.167.0", **meta)

    def line(self, kind, wait=1, /, **payload):
        self.lines.append({"timestamp": self.stamp(wait), "type": kind, "payload": payload})
        return self

    def call(self, read, prompt, wait=1, model="gpt-5", effort="high"):
        self.line("turn_context", wait, model=model, effort=effort)
        self.line("response_item", type="message", role="user", content=SECRET)
        self.line("response_item", type="message", role="assistant", content=SECRET)
        usage = {"input_tokens": prompt, "cached_input_tokens": read, "output_tokens": 40}
        self.total += prompt
        info = {"last_token_usage": usage, "total_token_usage": {"input_tokens": self.total}}
        self.line("event_msg", type="token_count", info=info)
        if self.records:
            self.line("token_usage_record", response_id=f"resp_{uuid4().hex}", usage=usage)
        # It comes again whenever the rate limits change.
        return self.line("event_msg", type="token_count", info=info)
