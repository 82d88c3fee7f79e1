"""What the chat server keeps between requests."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Conversation:
    account: str
    summary: str = ""
    history: list[dict[str, Any]] = field(default_factory=list)
    layout: str | None = None

    def compact(self, summary: str) -> None:
        self.summary, self.history = summary, []
