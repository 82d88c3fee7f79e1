"""A prompt that is edited in an admin page and kept in SQLite. No code wrote its lines."""

import sqlite3
from pathlib import Path

from observer import send

database = sqlite3.connect(":memory:")
database.executescript((Path(__file__).parent / "seed.sql").read_text())


def report(rows):
    """The admin page's own text, which looks like the prompt's."""
    return "\n".join([f"Stock: {len(rows)}", *(f"- {key}: {value}" for key, value in rows)])


for turn in range(3):
    (prompt,) = database.execute("select body from prompts").fetchone()
    send(prompt.format(stock=40 - turn, driver=["Ines", "Omar", "Pia"][turn]))
