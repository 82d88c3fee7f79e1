"""A coding agent: joined lists, dedent, and headings made by a helper."""

from textwrap import dedent

from observer import send


def section(title, body):
    return f"## {title}\n{body}"


def environment(turn):
    return dedent(f"""\
        <environment>
        Working directory: /srv/app
        Branch: fix-{turn}
        Uptime: {turn * 3}s
        </environment>""")


def changed(files):
    rows = []
    for path, added in files:
        rows.append(f"{path} (+{added})")
    return "\n".join(rows)


def build(turn):
    parts = ["You are a careful coding agent.", environment(turn)]
    parts.append(section("Changed files", changed([("a.py", turn), ("b.py", turn * 2)])))
    parts.append("## Plan")
    for number, step in enumerate(["read", "edit", "test"][: turn + 1], 1):
        parts.append(f"{number}. {step}")
    parts.append("## Failures")
    parts.extend(f"{count}. failing since run {turn}" for count in range(1))
    parts.append("## Budget")
    parts.append(
        " ".join(
            [
                f"You have used {turn * 900} tokens.",
                "Wrap up before the limit.",
            ]
        )
    )
    return "\n\n".join(parts)


for turn in range(3):
    send(build(turn))
