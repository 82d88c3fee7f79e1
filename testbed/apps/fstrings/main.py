"""A task assistant: f-strings, a helper for each part, and a module imported late."""

import logging

from observer import send

log = logging.getLogger(__name__)


def render_tasks(tasks):
    return "\n".join(f"- {number}: {status}" for number, status in tasks)


def build_system(user, now, tasks, notes):
    from usage import quota

    log.info(f"Current time: {now}")
    remembered = "\n".join(f"- {note}" for note in notes)
    return f"""You are Tally, an assistant that keeps a team's work moving.

## Session
Current time: {now}
{user} has been idle for {len(tasks)} minutes
{quota(len(tasks))}

## Task list
{render_tasks(tasks)}

## Notes for {user}
{remembered}
"""


for turn in range(3):
    tasks = [(f"T{number}", "open") for number in range(turn + 1)]
    send(build_system("Ada", f"12:0{turn}", tasks, [f"likes tea no. {turn}", "editor: vim"]))
