"""Text that calls have in common, behind text that they do not."""

import json

from testbed.traffic import Part
from testbed.traffic.targets import CLAUDE, EVERY, EXPLICIT, MARKER, PREFIX

from .scene import ANY, OPENING, scenario


def one_shots(scene, texts, causes, application=None):
    application = application or scene.chat(head_tokens=30, tools=0)
    for text, cause in zip(texts, causes, strict=False):
        scene.send(application.fork().ask(text), cause)


@scenario(*PREFIX)
def input_ahead_of_a_rubric(scene):
    rubric = scene.writer.lines(2500)
    parts = ({"Customer profile": scene.writer.lines(400), "Guidelines": rubric} for _ in range(6))
    texts = ("\n\n".join(scene.style.render(each.items())) for each in parts)
    one_shots(scene, texts, ["cold", *["drift"] * 5])
    scene.expect("drift", "reorder")


@scenario(*PREFIX)
def input_ahead_of_rules_in_one_line_of_json(scene):
    rules = [{"rule": line} for line in scene.writer.lines(3500)]
    texts = (json.dumps({"ticket": scene.writer.prose(300), "rules": rules}) for _ in range(5))
    one_shots(scene, texts, ["cold", *["drift"] * 4])
    scene.expect("drift", "reorder")


@scenario(*PREFIX)
def examples_are_drawn_from_a_pool(scene):
    writer, chat = scene.writer, scene.chat(head_tokens=3000, tools=0)
    pool = [
        [Part("user", writer.prose(250)), Part("assistant", writer.sentence())] for _ in range(45)
    ]
    for _ in range(15):
        examples = [part for pair in scene.rng.sample(pool, 4) for part in pair]
        scene.send(chat, OPENING, [*examples, Part("user", writer.sentence())])


@scenario(*PREFIX)
def examples_with_one_word_answers_are_drawn_from_a_pool(scene):
    writer, chat = scene.writer, scene.chat(head_tokens=3000, tools=0)
    for _ in range(15):
        answers = (Part("assistant", scene.rng.choice(["yes", "no"])) for _ in range(5))
        examples = [part for a in answers for part in (Part("user", writer.prose(250)), a)]
        scene.send(chat, OPENING, [*examples, Part("user", writer.sentence())])


@scenario(*EVERY)
def tagged_examples_in_a_new_order_each_time(scene):
    chat, examples = (
        scene.chat(),
        [f"<example>\n{scene.writer.prose(150)}\n</example>" for _ in range(6)],
    )
    for call in range(6):
        examples = [*scene.rng.sample(examples[1:], 5), examples[0]]
        chat.preamble = ["\n\n".join(examples)]
        scene.send(chat.step(), "drift" if call else "cold")
    scene.expect("drift", "sort")


@scenario(*PREFIX)
def long_input_ahead_of_shorter_instructions(scene):
    """Two calls could share so little by chance, and three do not."""
    instructions = scene.writer.prose(2600)
    texts = (f"{scene.writer.prose(5000)}\n\n{instructions}" for _ in range(6))
    one_shots(scene, texts, ["cold", OPENING, *["drift"] * 4])
    scene.expect("drift", "reorder")


def retrieved(scene, documents):
    found = "\n".join(f"<document>\n{text}\n</document>" for text in documents)
    return f"<documents>\n{found}\n</documents>\n\n{scene.writer.sentence()}"


@scenario(*PREFIX)
def documents_are_drawn_from_a_library(scene):
    library = [scene.writer.prose(250) for _ in range(200)]
    texts = (retrieved(scene, scene.rng.sample(library, 8)) for _ in range(20))
    one_shots(scene, texts, [OPENING] * 20, scene.chat(head_tokens=3000, tools=0))


@scenario(*PREFIX)
def each_user_has_documents_in_a_new_order_each_time(scene):
    shelves = [[scene.writer.prose(300) for _ in range(8)] for _ in range(10)]
    texts = (retrieved(scene, own[turn:] + own[:turn]) for turn in range(2) for own in shelves)
    one_shots(scene, texts, [*[OPENING] * 10, *["drift"] * 10])
    scene.expect("drift", "sort")


@scenario(*PREFIX)
def tasks_take_turns_with_instructions_between_long_inputs(scene):
    writer = scene.writer
    tasks = [(scene.chat(head_tokens=60, tools=0), writer.prose(1900)) for _ in range(10)]
    for causes in (OPENING, OPENING, f"{OPENING} drift", "drift"):
        for task, instructions in tasks:
            text = f"{writer.prose(3000)}\n\n{instructions}\n\n{writer.prose(3000)}"
            scene.send(task.fork().ask(text), causes)
    scene.expect("drift", "reorder")
    scene.tolerate("drift")  # Each task is an agent, with a finding of its own.


@scenario(*PREFIX)
def one_document_behind_several_tasks(scene):
    tasks = [scene.chat(head_tokens=60, tools=0) for _ in range(3)]
    for _ in range(3):
        document = scene.writer.prose(4000)
        for number, task in enumerate(tasks):
            scene.send(task.fork().ask(document), "drift" if number else OPENING)
    scene.expect("drift", "reorder inherit")


@scenario(*PREFIX, *EXPLICIT)
def examples_in_a_new_order_each_time(scene):
    writer, chat = scene.writer, scene.chat(head_tokens=60, tools=0)
    pairs = [
        [Part("user", writer.prose(250)), Part("assistant", writer.sentence())] for _ in range(9)
    ]
    chat.marks_head, chat.marks_part = False, -2
    for call in range(7):
        pairs = [*scene.rng.sample(pairs[1:], 8), pairs[0]]
        history = [*(part for pair in pairs for part in pair), Part("user", writer.sentence())]
        scene.send(chat, "drift" if call else "cold", history)
    scene.expect("drift", "sort")


@scenario(*EVERY)
def name_in_a_prompt_that_is_one_paragraph(scene):
    application = scene.chat(head_tokens=2000, tools=0)
    rules = " ".join(line for lines in application.sections.values() for line in lines)
    application.sections = {}
    for user in range(4):
        chat = application.fork()
        chat.sections = {"Role": [f"{scene.writer.phrase(2)} {rules}"]}
        scene.begin(chat, steps=1, causes="drift" if user else "cold")
    scene.expect("drift", "reorder")


@scenario(*EXPLICIT, *PREFIX)
def history_grows_ahead_of_a_file(scene):
    chat, file = scene.chat(tools=0), Part("user", scene.writer.prose(3000))
    chat.marks_part = -3
    for call in range(6):
        *earlier, newest = chat.ask(scene.writer.sentence()).history
        history = [*earlier, file, Part("assistant", "Ok."), newest]
        scene.send(chat, ("cold", ANY, "drift")[min(call, 2)], history)
    scene.expect("drift", "reorder pin")
    scene.tolerate("drift")


@scenario(*EXPLICIT)
def steady_text_behind_an_unmarked_clock(scene):
    chat, handbook = scene.chat(step_tokens=30), scene.writer.prose(5000)
    for call in range(5):
        chat.postscript = ["\n".join(["## Session", *scene.clock(), "", "## Handbook", handbook])]
        chat.marks_part = None
        scene.send(chat.ask(), "marker drift" if call else "cold")
    scene.expect("drift", "reorder", "Session")
    scene.expect("marker", "place_marker")


@scenario(*MARKER)
def one_shots_write_what_nobody_reads(scene):
    application = scene.chat(tools=0)
    texts = (scene.writer.prose(3000) for _ in range(8))
    one_shots(scene, texts, ["cold", *["hit"] * 3, *["marker"] * 4], application)
    scene.expect("marker", "place_marker", "never read")


@scenario(*CLAUDE)
def long_questions_that_get_a_second_turn(scene):
    application = scene.chat(tools=0)
    for _ in range(7):
        chat = application.fork()
        scene.send(chat.ask(scene.writer.prose(3000)), OPENING)
        scene.proceed(chat, 1)


@scenario(*PREFIX, *EXPLICIT)
def retrieval_now_and_then_finds_the_same_passage(scene):
    application, pool = scene.chat(tools=0), [scene.writer.prose(400) for _ in range(60)]
    application.marks_part = None
    texts = ("\n\n".join([*scene.rng.sample(pool, 4), scene.writer.sentence()]) for _ in range(12))
    one_shots(scene, texts, [OPENING] * 12, application)
