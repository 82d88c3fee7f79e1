"""Drift in the messages."""

import json
from dataclasses import replace

from testbed.traffic import Part
from testbed.traffic.targets import (
    ANTHROPIC,
    BEDROCK,
    CLAUDE,
    ENGINE,
    EVERY,
    IMPLICIT,
    PREFIX,
)

from .scene import ANY, OPENING, scenario


def reminder(scene, tokens=50):
    return f"<reminder>\n{scene.writer.prose(tokens)}\n</reminder>"


def transcript(parts):
    lines = (f"{part.kind.title()}: {part.text}" for part in parts)
    return [Part("user", "\n".join(lines))]


def without_old_thinking(history):
    turn = max(index for index, part in enumerate(history) if part.kind == "user")
    return [part for part in history[:turn] if part.kind != "thinking"] + history[turn:]


def play_injection(scene, inject, causes):
    """Each call carries `inject(newest user message)`, while the stored history stays bare."""
    chat = scene.chat()
    for turn in range(7):
        *earlier, newest = chat.ask().history
        scene.send(chat, ("cold", ANY, causes)[min(turn, 2)], [*earlier, *inject(newest)])


@scenario(*CLAUDE)
def reminder_block_under_the_marker(scene):
    block = Part("user", reminder(scene))
    play_injection(scene, lambda newest: [newest, block], "drift marker")
    scene.expect("drift marker", "pin place_marker")


@scenario(*CLAUDE, IMPLICIT)
def reminder_joined_to_the_last_user_string(scene):
    text = reminder(scene)
    play_injection(scene, lambda newest: [Part("user", f"{newest.text}\n\n{text}")], "drift")
    scene.expect("drift", "pin")


@scenario(*EVERY)
def fresh_context_ahead_of_the_last_user_string(scene):
    """It is already on its turn's message, so what is left to fix is that it is not replayed."""
    play_injection(
        scene, lambda newest: [Part("user", f"{reminder(scene)}\n\n{newest.text}")], "drift"
    )
    scene.expect("drift", "pin")


@scenario(*EVERY)
def fixed_context_follows_the_tail(scene):
    block = Part("user", scene.writer.prose(500))
    play_injection(scene, lambda newest: [block, newest], "drift")
    scene.expect("drift", "pin")


def play_restores(scene, kind, change):
    """Three times, the history comes back from storage with one kind of part respelled."""
    chat = scene.begin()
    for _ in range(3):
        for _ in range(3):
            scene.send(chat.work())
        chat.rewrite(kind, change)
        scene.send(chat.ask(), "drift")


def respelled(**options):
    return lambda text: json.dumps(json.loads(text), ensure_ascii=False, **options)


@scenario(*EVERY, grows=True)
def arguments_are_sorted_by_storage(scene):
    play_restores(scene, "call", respelled(sort_keys=True))
    scene.expect("drift", "sort pin")


@scenario(*EVERY)
def results_are_reformatted_by_storage(scene):
    play_restores(scene, "result", respelled(indent=1))
    scene.expect("drift", "pin")


@scenario(ANTHROPIC, BEDROCK, IMPLICIT, ENGINE)
def reasoning_is_dropped_at_each_turn(scene):
    chat = scene.begin()
    for _ in range(3):
        for _ in range(2):
            scene.send(chat.work(thinking=True))
        chat.history = without_old_thinking(chat.ask().history)
        scene.send(chat, "drift")
    scene.expect("drift", "pin")


@scenario(*EVERY)
def sliding_window(scene):
    chat, turns = scene.chat(), scene.rng.randint(4, 6)
    for turn in range(turns + 5):
        causes = "hit" if turn < turns else "drift compaction" if turn == turns else "drift"
        window = chat.ask().history[1 - 2 * turns :]
        scene.send(chat, causes if turn else "cold", window)
    scene.expect("drift", "batch_trim")


@scenario(*EVERY)
def sliding_window_behind_a_kept_task(scene):
    chat = scene.begin()
    for _ in range(4):
        scene.send(chat.work())
    for call in range(5):
        del chat.work().history[1:4]
        scene.send(chat, "drift" if call else "drift compaction")
    scene.expect("drift", "batch_trim")


@scenario(*EVERY)
def old_results_are_pruned(scene):
    chat = scene.begin()
    for call in range(9):
        results = [n for n, part in enumerate(chat.work().history) if part.kind == "result"]
        for index in results[:-3]:
            chat.history[index] = replace(chat.history[index], text="[output removed]")
        scene.send(chat, "hit" if call < 3 else "drift")
    scene.expect("drift", "batch_trim pin")


@scenario(*EVERY)
def summary_moves_into_the_system_prompt(scene):
    chat, summary = scene.begin(steps=6), scene.writer.lines(300)
    chat.history = [Part("user", "\n".join(summary)), chat.ask().history[-1]]
    # No message is kept, so nothing proves that the conversation goes on.
    scene.send(chat, "compaction cold hit")
    scene.proceed(chat, 2)
    chat.show("Earlier conversation", summary, at=3)
    del chat.history[0]
    scene.send(chat.ask(), "drift")
    scene.proceed(chat, 2)
    scene.expect("drift", "pin")


@scenario(*EVERY)
def side_call_under_its_own_head(scene):
    application, summariser = scene.chat(), scene.chat(head_tokens=120, tools=0)
    instruction = scene.writer.sentence()
    for _ in range(3):
        chat = scene.begin(application.fork(), steps=3, causes=OPENING)
        side = chat.fork()
        side.tools, side.sections = [], summariser.sections
        scene.send(side.ask(instruction), "drift")
        scene.proceed(chat, 1)
    scene.expect("drift", "inherit")


@scenario(*EVERY)
def side_call_without_the_tools(scene):
    application = scene.chat()
    for _ in range(3):
        chat = scene.begin(application.fork(), causes=OPENING)
        for _ in range(3):
            scene.send(chat.ask())
        side = chat.fork()
        side.tools = []
        scene.send(side.ask(scene.writer.sentence()), "drift")
        scene.proceed(chat, 2)
    scene.expect("drift", "inherit hold_tools")


@scenario(*EVERY)
def side_call_flattened_to_text(scene):
    """It shares no message with its parent, so it may pass for a new conversation."""
    chat = scene.begin(steps=4)
    scene.send(scene.chat(head_tokens=120, tools=0), "cold drift", transcript(chat.history))
    scene.proceed(chat, 2)
    scene.tolerate("drift")


def briefing(scene, chat, document):
    return "\n\n".join(chat.render({"Session": scene.clock(), "Retrieved passages": document}))


@scenario(*EVERY, grows=True)
def clock_atop_the_first_user_message(scene):
    chat, document = scene.chat(), scene.writer.lines(1500)
    for call in range(7):
        chat.step().history[0] = Part("user", briefing(scene, chat, document))
        scene.send(chat, "drift" if call else "cold")
    scene.expect_drift("coarsen attach", "Session", "Local time")


@scenario(*PREFIX)
def clock_atop_a_document_that_one_shots_share(scene):
    """The question at the end differs as well, but that is the new tail and no fault."""
    application, document = scene.chat(tools=0), scene.writer.lines(3000)
    for call in range(7):
        text = f"{briefing(scene, application, document)}\n\n{scene.writer.sentence()}"
        scene.send(application.fork().ask(text), ("cold", ANY, "drift")[min(call, 2)])
    scene.expect_drift("coarsen attach", "Session", "Local time")


@scenario(*PREFIX, grows=True)
def clock_ahead_of_a_transcript(scene):
    chat = scene.chat(tools=0)
    for call in range(8):
        chat.show("Session", scene.clock())
        scene.send(chat, "drift" if call else "cold", transcript(chat.ask().history))
    scene.expect_drift("coarsen attach", "Session", "Local time")


@scenario(*PREFIX)
def transcript_drops_its_oldest_lines(scene):
    chat = scene.chat(tools=0)
    for turn in range(10):
        causes = "hit" if turn < 5 else "drift compaction" if turn == 5 else "drift"
        scene.send(chat, causes if turn else "cold", transcript(chat.ask().history[-9:]))
    scene.expect("drift", "batch_trim")


@scenario(*CLAUDE, IMPLICIT, grows=True)
def transcript_grows_inside_the_marked_block(scene):
    chat = scene.chat(tools=0)
    for turn in range(8):
        causes = ("cold", "hit drift marker", "drift marker")[min(turn, 2)]
        scene.send(chat, causes, transcript(chat.ask().history))
    scene.expect("drift marker", "place_marker pin append")


@scenario(*EVERY)
def deep_cuts_every_other_call(scene):
    """Each alone would pass for a compaction."""
    chat = scene.begin(scene.chat(tools=0), steps=3)
    for cut in range(3):
        chat.history = chat.ask().history[-3:]
        scene.send(chat, "drift" if cut else "compaction")
        scene.proceed(chat, 1)
    scene.expect("drift", "batch_trim")
