"""Treats each source according to how soon the model must see its changes."""

from typing import Any

from cachewhy import Layout
from examples.agent.instructions import INSTRUCTIONS, TOOLS
from examples.agent.session import Session


def build(session: Session) -> dict[str, Any]:
    layout = Layout("openai-chat", session.layout)
    layout.pin("Recalled memories", memories(session))
    # The model makes these changes itself, so its tool results have already told it.
    layout.freeze("Memory index", index(session))
    layout.freeze("Task list", tasks(session))
    # Subagents come and go in the background, and the model must not call one that has left.
    layout.append("Subagent roster", roster(session))
    layout.attach("Skill mentions", skills(session))
    layout.pin_summary(session.summary)

    messages = [{"role": "system", "content": INSTRUCTIONS}, *session.history]
    request = layout.arrange(tools=TOOLS, messages=messages)
    session.layout = layout.to_json()
    return request


def memories(session: Session) -> str:
    ages = {text: Layout.age(saved, session.today) for text, saved in session.memories.items()}
    return "\n".join(f"- {text} (saved: {age})" for text, age in ages.items())


def index(session: Session) -> str:
    return "\n".join(f"- {file}: {title}" for file, title in session.memory_index.items())


def tasks(session: Session) -> str:
    return "\n".join(f"- [{status}] {title}" for title, status in session.tasks.items())


def roster(session: Session) -> str:
    return "\n".join(f"- {name}: {role}" for name, role in session.subagents.items())


def skills(session: Session) -> str:
    return "\n".join(f"- {skill}" for skill in session.skills)
