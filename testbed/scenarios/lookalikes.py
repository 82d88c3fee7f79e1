"""Calls that look related and are not, and related calls that do not look it."""

from testbed.traffic import Part
from testbed.traffic.targets import ENGINE, EVERY, EXPLICIT, PREFIX

from .scene import ANY, OPENING, scenario


def one_shots(scene, texts):
    application = scene.chat(tools=0)
    application.marks_part = None
    for text in texts:
        scene.send(application.fork().ask(text), OPENING)


@scenario(*EXPLICIT, *PREFIX)
def one_shots_over_chunks_that_overlap(scene):
    lines = [scene.writer.sentence() for _ in range(500)]
    one_shots(scene, ("\n".join(lines[start : start + 100]) for start in range(0, 400, 80)))


@scenario(*EXPLICIT, *PREFIX)
def one_shots_over_rows_that_differ_only_in_numbers(scene):
    def table():
        readings = scene.rng.sample(range(10**5), scene.rng.randint(80, 160))
        return "\n".join([task, *(f"sensor {n % 97} reported {n} units" for n in readings)])

    task = scene.writer.sentence()
    one_shots(scene, (table() for _ in range(6)))


@scenario(*EVERY)
def users_pick_the_same_suggested_question(scene):
    application, question = scene.chat(), scene.writer.prose(40)
    scene.send(scene.begin(application.fork(), steps=3).ask(question))
    chat = application.fork()
    scene.send(chat.ask(question), OPENING)
    scene.proceed(chat, 2)


@scenario(*EXPLICIT, ENGINE)
def replies_are_prefilled(scene):
    chat = scene.chat()
    chat.marks_part = -2
    for call in range(6):
        if call % 2 == 0:
            chat.show("Session", scene.clock(), at=3)
        causes = "hit" if call % 2 else "drift"
        scene.send(chat, causes if call else "cold", [*chat.ask().history, Part("assistant", "{")])
    scene.expect_drift("coarsen attach", "Session", "Local time")


@scenario(*EXPLICIT, *PREFIX)
def state_of_each_user_changes_in_short_conversations(scene):
    """That it differs between users does not make it content for one turn."""
    application = scene.chat()
    for _ in range(6):
        chat, lines = application.fork(), ["## Profile", *scene.writer.bullets(4)]
        for causes in (ANY, "drift"):
            lines += scene.writer.bullets(1)
            chat.preamble = ["\n".join(lines)]
            scene.send(chat.ask(), causes)
    scene.expect("drift", "append", "Profile")


@scenario(*EVERY)
def sliding_window_over_stock_replies(scene):
    chat = scene.chat()
    for turn in range(10):
        causes = "hit" if turn < 6 else "drift"
        scene.send(chat, causes if turn else "cold", chat.ask().history[-11:])
        chat.reply = "Noted."
    scene.expect("drift", "batch_trim")
