"""Answers from documents: XML tags, a string buffer, and a table of settings."""

import io
import json

from observer import send

SYSTEM = """Answer from the documents only.

<context>
{context}
</context>

<documents>
{documents}
</documents>

<preferences>
{preferences}
</preferences>

Today's date is {today}."""


def format_documents(hits):
    out = io.StringIO()
    for rank, (path, score) in enumerate(hits, 1):
        out.write(f'<document index="{rank}" score="{score:.2f}">\n')
        out.write(f"<source>{path}</source>\n")
        out.write("</document>\n")
    return out.getvalue()


def format_context(turn):
    fields = {"Session": f"s-{turn}", "Locale": "en-GB"}
    return "\n".join(f"{key}: {value}" for key, value in fields.items())


for turn in range(3):
    values = {
        "context": format_context(turn),
        "documents": format_documents([(f"guide{turn}.pdf", 0.9 - turn / 10)]),
        "preferences": json.dumps({"depth": turn}),
        "today": f"2030-01-0{turn + 1}",
    }
    send(SYSTEM.format(**values))
