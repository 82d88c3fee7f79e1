"""Prompts whose parts differ in tokens per byte, and counts that are not the prompt's size."""

import json

from testbed.traffic import Part
from testbed.traffic.targets import (
    ANTHROPIC,
    AZURE,
    ENGINE,
    EVERY,
    EXPLICIT,
    OPENAI,
    PREFIX,
    RESPONSES,
)

from .scene import OPENING, scenario

WITH_FILES = (ANTHROPIC, OPENAI, AZURE, ENGINE)


def document(scene, tokens=12_000):
    """A file that costs far more than the typical image."""
    return Part("file", scene.rng.randbytes(tokens).hex())


def figures(scene, count):
    return " ".join(str(scene.rng.randrange(10)) for _ in range(count))


def with_document(scene, chat):
    chat.history = [document(scene), Part("user", scene.writer.sentence())]
    return chat


def inflate(scene, tokens):
    """Add to the latest call's counts what a tool that the server ran made the model read."""
    response = json.loads(scene.records[-1]["response_body"])
    usage = response["usage"]
    anthropic = "cache_read_input_tokens" in usage
    usage["cache_read_input_tokens" if anthropic else "input_tokens"] += tokens
    scene.records[-1]["response_body"] = json.dumps(response)


@scenario(*WITH_FILES)
def one_shots_about_long_documents(scene):
    cacheable = scene.rng.random() < 0.5
    application = scene.chat(head_tokens=2000 if cacheable else 400, tools=0)
    application.marks_head, application.marks_part = cacheable, None
    for _ in range(5):
        scene.send(with_document(scene, application.fork()), OPENING)


@scenario(*EXPLICIT, *PREFIX)
def one_shots_about_tables_of_figures(scene):
    """The head is too short to be cached, though scaling by size would say otherwise."""
    application = scene.chat(head_tokens=650, tools=0)
    application.marks_head, application.marks_part = False, None
    for _ in range(5):
        scene.send(application.fork().ask(figures(scene, 6000)), OPENING)


@scenario(*WITH_FILES, grows=True)
def clock_ahead_of_a_long_document(scene):
    chat = with_document(scene, scene.chat(head_tokens=6000, step_tokens=2500))
    for call in range(4):
        chat.show("Session", scene.clock(), at=3)
        scene.send(chat.ask() if call else chat, "drift" if call else "cold")
    scene.expect_drift("coarsen attach", "Session", "Local time")


@scenario(*WITH_FILES)
def sliding_window_behind_a_long_document(scene):
    chat = with_document(scene, scene.chat())
    scene.send(chat, "cold")
    for _ in range(5):
        scene.send(chat.work())
    for _ in range(4):
        del chat.work().history[2:5]
        scene.send(chat, "drift")
    scene.expect("drift", "batch_trim")


@scenario(*EVERY, grows=True)
def eviction_after_a_dense_turn(scene):
    chat = scene.chat(head_tokens=1300, step_tokens=6000)
    scene.send(chat.ask(figures(scene, 5000)), "cold")
    scene.recorder.evict()
    scene.send(chat.ask(), "provider")
    scene.expect("provider", "none")


@scenario(ANTHROPIC, RESPONSES)
def server_tools_inflate_the_counts(scene):
    chat = scene.begin()
    for call in range(6):
        scene.send(chat.work(thinking=call > 1))
        inflate(scene, (1200, chat.prompt_tokens, 3 * chat.prompt_tokens)[call // 2])
        scene.send(chat.ask())


@scenario(ANTHROPIC, RESPONSES)
def server_tools_inflate_the_counts_a_little(scene):
    """So little that the count still fits in the next call's."""
    chat = scene.begin(scene.chat(step_tokens=2000))
    for _ in range(4):
        scene.send(chat.ask())
        inflate(scene, 300)
        scene.send(chat.ask())


@scenario(RESPONSES)
def server_tools_inflate_a_server_held_history(scene):
    chat = scene.chat()
    for call in range(7):
        response = scene.send(chat.ask(), "hit" if call else "cold", chat.history[-1:])
        chat.settings["previous_response_id"] = response["id"]
        inflate(scene, 9000 * (call % 2))


@scenario(*PREFIX, grows=True)
def state_at_the_end_of_one_long_line(scene):
    chat = scene.chat(head_tokens=6000, step_tokens=300, tools=0)
    rules = " ".join(line for lines in chat.sections.values() for line in lines)
    for call in range(5):
        chat.sections = {"Role": [f"{rules} {scene.writer.phrase()}"]}
        scene.send(chat.ask(), ("cold", "drift")[min(call, 1)])
    scene.expect("drift", "append attach")
