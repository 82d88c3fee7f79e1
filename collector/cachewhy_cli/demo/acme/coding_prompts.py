"""The coding agent's prompt. Five things that change are written into one system string."""

from dataclasses import dataclass, field

from cachewhy_cli.demo.stage import Json

RULES = """You are Acme's coding agent. You work in the shop's repository, beside its engineers.

## How to work
Read the code before you change it, and run the tests afterwards.
Keep the task list up to date, and save what a later session should know.
Do not edit a file that a teammate is working on without asking them.
"""
SKILLS = {
    "review": "Read the whole diff first. Report faults before matters of taste.",
    "migrate": "Write the way back before the way forward. Never drop a column in use.",
    "profile": "Measure before and after. Change one thing at a time.",
}


@dataclass
class Workspace:
    repository_map: str
    synced_at: float
    teammates: list[str]
    memories: dict[str, str] = field(default_factory=dict)
    tasks: dict[str, str] = field(default_factory=dict)


def render_branch(workspace: Workspace, now: float) -> str:
    return f"## Branch\nLast synced with main {(now - workspace.synced_at) // 60:.0f} minutes ago."


def render_memory(workspace: Workspace) -> str:
    notes = [f"- {topic}: {note}" for topic, note in workspace.memories.items()]
    return "\n".join(["## Memory index", *notes])


def render_tasks(workspace: Workspace) -> str:
    tasks = [f"- [{status}] {title}" for title, status in workspace.tasks.items()]
    return "\n".join(["## Task list", *tasks])


def render_roster(workspace: Workspace) -> str:
    return "\n".join(["## Teammates online", *(f"- {name}" for name in workspace.teammates)])


def render_skill(name: str) -> str:
    return f"## Active skill\nFor this turn, follow the {name} skill. {SKILLS[name]}"


def build_system(workspace: Workspace, now: float, skill: str | None) -> str:
    sections = [
        RULES,
        f"## Repository map\n{workspace.repository_map}",
        render_branch(workspace, now),
        render_memory(workspace),
        render_tasks(workspace),
        render_roster(workspace),
    ]
    return "\n\n".join([*sections, render_skill(skill)] if skill else sections)


def tool(name: str, description: str, *arguments: str) -> Json:
    properties = {argument: {"type": "string"} for argument in arguments}
    schema = {"type": "object", "properties": properties, "required": arguments}
    return {"name": name, "description": description, "input_schema": schema}


TOOLS = [
    tool("read_file", "Returns the text of a file.", "path"),
    tool("edit_file", "Applies a patch to a file.", "path", "patch"),
    tool("run_tests", "Runs the tests that cover a file.", "path"),
    tool("set_task", "Adds a task to the list, or changes its status.", "title", "status"),
    tool("save_memory", "Keeps a note for later sessions.", "topic", "note"),
]


def build_request(system: str, history: list[Json]) -> Json:
    marker = {"cache_control": {"type": "ephemeral"}}
    return {
        "model": "claude-fable-5",
        "max_tokens": 8192,
        "tools": TOOLS,
        "system": [{"type": "text", "text": system, **marker}],
        "messages": history,
        **marker,
    }
