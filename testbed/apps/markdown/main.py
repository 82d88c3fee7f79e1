"""A tutor: a Markdown prompt, and a file of the pupil's notes that the application keeps."""

import json
from pathlib import Path
from string import Template

from observer import send

HERE = Path(__file__).parent
NOTES = HERE / "memory.md"


def scores(turn):
    return "\n".join(f"| {topic} | {turn + 4}/10 |" for topic in ("algebra", "geometry"))


for turn in range(3):
    with NOTES.open("a") as notes:
        notes.write(json.loads((HERE / "chat.json").read_text())[turn] + "\n")
    template = Template((HERE / "prompts" / "tutor.md").read_text())
    send(template.substitute(lesson=turn, table=scores(turn), notes=NOTES.read_text()))
