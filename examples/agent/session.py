"""What the agent knows during one session."""

from dataclasses import dataclass, field
from datetime import date
from typing import Any

SKILLS = {
    "migration": "schema-change: how to write and rehearse a safe migration",
    "changelog": "release-notes: the format and tone of our announcements",
}


@dataclass
class Session:
    today: date
    memories: dict[str, date]
    memory_index: dict[str, str]
    tasks: dict[str, str]
    subagents: dict[str, str]
    skills: list[str] = field(default_factory=list)
    summary: str = ""
    history: list[dict[str, Any]] = field(default_factory=list)
    layout: str | None = None

    def hear(self, text: str) -> None:
        self.history.append({"role": "user", "content": text})
        self.skills = [skill for word, skill in SKILLS.items() if word in text]

    def save_memory(self, file: str, title: str) -> str:
        self.memory_index[file] = title
        return f"Saved {file}: {title}"

    def set_task(self, title: str, status: str) -> str:
        self.tasks[title] = status
        return f"{title} is now {status}"

    def compact(self, summary: str) -> None:
        self.summary, self.history = summary, []
