"""Lifetimes, overlapping calls, broken calls and releases, alone and together with drift."""

from testbed.traffic import Part
from testbed.traffic.targets import CLAUDE, EVERY, EXPLICIT, IMPLICIT, RESPONSES

from .scene import OPENING, scenario


@scenario(*CLAUDE)
def clock_changes_while_forks_keep_the_entry_alive(scene):
    chat = scene.chat()
    chat.show("Session", scene.clock())
    scene.begin(chat, steps=1)
    for _ in range(2):
        for _ in range(3):
            scene.send(chat.fork().ask(), after=200)
        chat.show("Session", scene.clock())
        scene.send(chat.step(), "drift")
    scene.expect_drift("coarsen attach", "Session", "Local time")


@scenario(*EXPLICIT)
def eviction_despite_keep_warm_calls(scene):
    chat = scene.begin(steps=2)
    ping = chat.fork()
    ping.history, ping.marks_part = [*chat.history, Part("user", "ping")], -2
    for _ in range(3):
        scene.send(ping, after=240)
    scene.recorder.evict()
    scene.send(chat.step(), "provider")
    scene.expect("provider", "none")


@scenario(*EXPLICIT, IMPLICIT)
def eviction_under_heavy_traffic(scene):
    """Every recent call is still running, but none of them had to write the head."""
    application = scene.chat(step_tokens=20)
    scene.begin(application.fork())
    scene.recorder.wait()
    for _ in range(18):
        scene.send(application.fork().ask(), after=0.02)
    scene.recorder.evict()
    scene.send(application.fork().ask(), "provider", after=0.02)
    scene.expect("provider", "none")


@scenario(*EVERY)
def eviction_in_records_whose_times_overlap(scene):
    """A call that holds an earlier call's answer did not run beside it."""
    chat = scene.begin(steps=2)
    scene.recorder.evict()
    scene.send(chat.step(), "provider")
    for record in scene.records:
        record["duration"] = 60
    scene.expect("provider", "none")


@scenario(*EVERY)
def conversation_goes_on_after_an_error(scene):
    chat = scene.begin(steps=2)
    for _ in range(2):
        scene.recorder.wait()
        scene.record(chat.ask(), chat.request(), {"error": {"type": "api_error"}}, "failed", 500)
        chat.history.append(Part("user", scene.writer.sentence()))
        scene.send(chat)
        scene.proceed(chat, 1)


@scenario(*EVERY, grows=True)
def release_that_leaves_a_clock_as_it_was(scene):
    chat = scene.chat()
    for call in range(6):
        scene.recorder.release = f"1.{call // 2}"
        chat.show("Session", scene.clock())
        scene.send(chat.step(), "drift" if call else "cold")
    scene.expect_drift("coarsen attach", "Session", "Local time")


@scenario(*EVERY)
def clock_and_compaction(scene):
    chat = scene.chat()
    for call in range(12):
        chat.show("Session", scene.clock())
        chat.ask()
        if call == 8:
            chat.history = [Part("user", scene.writer.prose(200)), *chat.history[-4:]]
        scene.send(chat, "compaction" if call == 8 else "drift" if call else "cold")
    scene.expect_drift("coarsen attach", "Session", "Local time")


@scenario(*EVERY)
def one_script_under_two_prompts_run_many_times(scene):
    script = [(scene.writer.prose(300), scene.writer.sentence()) for _ in range(3)]
    variants = [scene.chat(), scene.chat()]
    for run in range(6):
        chat = variants[run % 2].fork()
        for turn, (question, answer) in enumerate(script):
            scene.send(chat.ask(question), "hit" if turn else OPENING, after=6)
            chat.reply = answer


@scenario(*EVERY)
def conversations_open_with_the_same_block(scene):
    """The block also rides on later turns, where it stays."""
    application, block = scene.chat(), Part("user", scene.writer.prose(60))
    for _ in range(3):
        chat = application.fork()
        for turn in range(3):
            chat.ask().history.insert(-1, block)
            scene.send(chat, "hit" if turn else OPENING)


@scenario(RESPONSES, IMPLICIT)
def server_held_forks_of_an_unseen_parent(scene):
    chat, ids = scene.chat(), []
    chat.marks_head = False
    for call in range(8):
        ids.append(scene.send(chat.ask(), "hit" if call else "cold", chat.history[-1:])["id"])
        chat.settings["previous_response_id"] = scene.rng.choice(ids)
    scene.unobserve(slice(2))


@scenario(*EVERY)
def one_request_is_sampled_several_times_at_once(scene):
    chat = scene.begin(steps=1)
    scene.send(chat.ask(scene.writer.prose(2000)))
    for _ in range(3):
        scene.send(chat, "concurrent", after=0.04)
    scene.expect("concurrent", "warm_first")
