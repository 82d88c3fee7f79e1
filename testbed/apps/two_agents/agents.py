def bullets(items):
    return "\n".join("- " + item for item in items)


async def reviewer(now, alerts):
    prompt = "You review incidents.\n\n"
    prompt += "## Review window\n"
    prompt += f"Now: {now} UTC\n"
    prompt += "## Alerts\n"
    for name, level in alerts:
        prompt += f"- {name} at {level}%\n"
    return prompt


async def responder(now, alerts, on_call):
    header = f"You respond to incidents. The engineer on call is {on_call}."
    clock = f"Now: {now} UTC"
    firing = [f"- {name} at {level}%" for name, level in alerts]
    recent = bullets([on_call, now])
    sections = [
        header,
        "## Shift\n" + clock,
        "## Firing\n" + "\n".join(firing),
        "## Recent pages\n" + recent,
    ]
    if alerts:
        sections.append(f"IMPORTANT: {alerts[0][1] - 80} customers are affected.")
    return "\n\n".join(sections)
