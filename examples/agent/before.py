"""Renders everything that the agent knows into the system prompt, afresh for each call."""

from typing import Any

from examples.agent.instructions import INSTRUCTIONS, TOOLS
from examples.agent.session import Session


def build(session: Session) -> dict[str, Any]:
    messages = [{"role": "system", "content": system_prompt(session)}]
    if session.summary:
        messages.append({"role": "user", "content": f"Earlier in this session: {session.summary}"})
    return {"tools": TOOLS, "messages": messages + session.history}


def system_prompt(session: Session) -> str:
    sections = [INSTRUCTIONS, memories(session), index(session), tasks(session), roster(session)]
    if session.skills:
        sections.append(skills(session))
    return "\n\n".join(sections)


def memories(session: Session) -> str:
    ages = {text: (session.today - saved).days for text, saved in session.memories.items()}
    lines = [f"- {text} (saved {days} days ago)" for text, days in ages.items()]
    return "\n".join(["## Recalled memories", *lines])


def index(session: Session) -> str:
    lines = [f"- {file}: {title}" for file, title in session.memory_index.items()]
    return "\n".join(["## Memory index", *lines])


def tasks(session: Session) -> str:
    lines = [f"- [{status}] {title}" for title, status in session.tasks.items()]
    return "\n".join(["## Task list", *lines])


def roster(session: Session) -> str:
    lines = [f"- {name}: {role}" for name, role in session.subagents.items()]
    return "\n".join(["## Subagent roster", *lines])


def skills(session: Session) -> str:
    return "\n".join(["## Skill mentions", *(f"- {skill}" for skill in session.skills)])
