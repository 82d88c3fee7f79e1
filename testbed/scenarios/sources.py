"""One fault that shows in many places or under many names, and echoes that are not the whole."""

from testbed.traffic import Part
from testbed.traffic.targets import EVERY

from .head import add_bullet
from .scene import scenario


@scenario(*EVERY, grows=True)
def clock_inside_every_tool(scene):
    chat = scene.chat(tools=12)
    descriptions = [tool["description"] for tool in chat.tools]
    for call in range(4):
        for tool, description in zip(chat.tools, descriptions, strict=True):
            tool["description"] = f"{description}\n{scene.clock()[1]}"
        scene.send(chat.step(), "drift" if call else "cold")
    scene.expect("drift", "coarsen attach hold_tools", "tools")


@scenario(*EVERY, grows=True)
def ages_under_a_heading_for_each_record(scene):
    chat, writer = scene.chat(), scene.writer
    notes = {writer.phrase(2): writer.sentence() for _ in range(6)}
    ages = dict.fromkeys(notes, 5)
    for call in range(6):
        for title in scene.rng.sample(list(notes), 2):
            ages[title] += 1
        records = (f"### {t}\n{note}\n{writer.age(ages[t])}" for t, note in notes.items())
        chat.preamble = ["\n\n".join(["## Memories", *records])]
        scene.send(chat.step(), "drift" if call else "cold")
    scene.expect("drift", "coarsen", "Memories")


@scenario(*EVERY)
def attachments_under_their_own_names_are_not_replayed(scene):
    chat = scene.chat()
    for turn in range(6):
        *earlier, newest = chat.ask().history
        attached = Part("user", f"## {scene.writer.phrase(2)}\n{scene.writer.prose(300)}")
        scene.send(chat, "drift" if turn else "cold", [*earlier, attached, newest])
    scene.expect("drift", "pin")


@scenario(*EVERY)
def note_is_put_into_messages_with_the_users_headings(scene):
    chat, note = scene.chat(), scene.writer.sentence()
    for turn in range(6):
        heading, text = f"# {scene.writer.phrase(2)}", scene.writer.prose(500)
        *earlier, _ = chat.ask(f"{heading}\n{text}").history
        noted = Part("user", f"{heading}\n{note}\n{text}")
        scene.send(chat, "drift" if turn else "cold", [*earlier, noted])
    scene.expect("drift", "pin")


@scenario(*EVERY)
def tools_tell_of_additions_but_not_of_removals(scene):
    chat = scene.chat()
    chat.show("Open tickets", scene.writer.bullets(6))
    scene.begin(chat)
    for _ in range(3):
        del chat.sections["Open tickets"][1]
        scene.send(chat.work(add_bullet(scene, chat, "Open tickets")), "drift")
    scene.expect_drift("append", "Open tickets")


@scenario(*EVERY)
def tools_tell_of_each_new_status(scene):
    chat, tickets = scene.chat(), scene.writer.bullets(4)
    lines = [f"{ticket}: open" for ticket in tickets]
    chat.preamble = ["## Tickets\n(none)"]
    scene.begin(chat)
    chat.preamble = ["\n".join(["## Tickets", *lines])]
    scene.send(chat.work(" ".join(lines)), "drift")
    for n, ticket in enumerate(tickets):
        lines[n] = f"{ticket}: closed"
        chat.preamble = ["\n".join(["## Tickets", *lines])]
        scene.send(chat.work(lines[n]), "drift")
    scene.expect("drift", "freeze", "Tickets")
