"""Traffic with nothing to fix, chosen because it tempts a diagnosis into false blame."""

from testbed.traffic import Part
from testbed.traffic.targets import (
    ANTHROPIC,
    AUTOMATIC,
    AZURE,
    CLAUDE,
    EVERY,
    EXPLICIT,
    IMPLICIT,
    LARGE_BLOCKS,
    OPENAI,
    PREFIX,
    RESPONSES,
)

from .history import reminder, transcript
from .scene import ANY, OPENING, scenario


@scenario(*EVERY)
def only_appends(scene):
    scene.begin(steps=10)


@scenario(*EVERY)
def steps_smaller_than_a_block(scene):
    scene.begin(scene.chat(step_tokens=8, tools=0), steps=12)


def play_small_talk(scene, chats):
    """Every user opens with the same words and is greeted alike. Then they part ways."""
    greeting = scene.writer.sentence()
    for text in ("hi", "yes", None, "yes", "yes", None):
        for chat in scene.rng.sample(chats, len(chats)):
            opening = not chat.history
            scene.send(chat.ask(text), OPENING if opening else "hit", after=scene.rng.uniform(5, 9))
            if opening:
                chat.reply = greeting


@scenario(*EVERY)
def users_who_all_say_hi_and_yes(scene):
    application = scene.chat()
    play_small_talk(scene, [application.fork() for _ in range(4)])


@scenario(*EVERY)
def users_with_a_profile_behind_the_static_head(scene):
    application = scene.chat()
    chats = [application.fork() for _ in range(4)]
    for chat in chats:
        chat.postscript = chat.render({"Customer profile": scene.writer.bullets(8)})
    play_small_talk(scene, chats)


@scenario(*EVERY)
def subagents_with_the_same_tools(scene):
    chat, role = scene.begin(steps=2), scene.chat()
    role.tools = chat.tools
    for _ in range(2):
        subagent = scene.begin(role.fork(), steps=3, causes=OPENING)
        scene.send(chat.work(subagent.reply))


@scenario(*EVERY)
def unrelated_applications(scene):
    chats = [scene.begin(scene.chat(tools=2), causes=OPENING) for _ in range(3)]
    for chat in chats * 3:
        scene.proceed(chat, 1)


@scenario(*EVERY)
def forks(scene):
    chat = scene.begin(steps=2)
    early = chat.fork()
    scene.proceed(chat, 2)
    for branch in [chat.fork(), early, chat] * 3:
        scene.proceed(branch, 1)


@scenario(*EVERY)
def side_call_that_inherits(scene):
    chat, instruction = scene.begin(), scene.writer.sentence()
    for _ in range(3):
        scene.proceed(chat, 2)
        scene.send(chat.fork().ask(instruction))


@scenario(*EVERY)
def regenerations(scene):
    chat = scene.begin()
    for _ in range(3):
        scene.proceed(chat, 2)
        scene.send(chat)


@scenario(*EVERY)
def user_edits_an_earlier_message(scene):
    """The edit has a cost, which may be shown, but it was wanted."""
    chat = scene.begin(steps=2)
    scene.send(chat.ask())
    edited = chat.fork()
    scene.proceed(chat, 2)
    edited.history[-1] = Part("user", f"{scene.writer.sentence()}\n{edited.history[-1].text}")
    scene.send(edited, "hit drift")
    scene.proceed(edited, 2)


@scenario(*EVERY)
def retries_after_errors(scene):
    chat = scene.chat()
    for call, statuses in enumerate([(503,), (), (429, 429), (), (500,), ()]):
        chat.step()
        for status in statuses:
            scene.recorder.wait(5)
            error = {"error": {"type": "overloaded_error", "message": "Try again."}}
            scene.record(chat, chat.request(), error, "failed", status)
        scene.send(chat, "hit" if call else "cold")


@scenario(*EVERY)
def resumed_by_a_process_that_spells_differently(scene):
    chat = scene.begin(steps=3)
    scene.recorder.release = "1.0.1"
    scene.recorder.json_options = {"indent": 1, "ensure_ascii": False}
    chat.terse = False
    scene.proceed(chat, 3)


@scenario(*EVERY)
def warmed_before_we_looked(scene):
    chat = scene.begin(steps=3)
    scene.send(chat.step(), OPENING)
    scene.proceed(chat, 3)
    scene.unobserve(slice(4))


@scenario(*CLAUDE)
def kept_warm_by_calls_that_we_missed(scene):
    """The gap that we see outlasts the lifetime and the look-back, and yet the call hit."""
    chat = scene.begin(steps=2)
    for _ in range(9):
        scene.send(chat.work(), after=100)
    scene.proceed(chat, 2)
    scene.unobserve(slice(3, 11))


@scenario(*EXPLICIT, *PREFIX)
def one_shots_with_long_questions(scene):
    application = scene.chat(step_tokens=1200)
    application.marks_part = None
    for _ in range(8):
        scene.send(application.fork().ask(), OPENING)


@scenario(*EVERY)
def one_shots_from_one_template(scene):
    """The questions share their headings and their closing line, and nothing else."""
    application, closing = scene.chat(), [scene.writer.sentence()]
    for _ in range(8):
        sections = {
            "Customer profile": scene.writer.bullets(4),
            "Retrieved passages": scene.writer.lines(500),
            "Output format": closing,
        }
        scene.send(application.fork().ask("\n\n".join(application.render(sections))), OPENING)


@scenario(*EXPLICIT, *PREFIX)
def one_shots_behind_examples(scene):
    application = scene.chat(tools=0, step_tokens=200)
    for _ in range(4):
        application.ask()
    application.reply, application.marks_part = scene.writer.sentence(), -2
    for _ in range(8):
        scene.send(application.fork().ask(), OPENING)


@scenario(*EXPLICIT, *PREFIX)
def throwaway_tail_behind_the_last_marker(scene):
    chat = scene.chat()
    chat.marks_part = -2
    for call in range(8):
        tail = Part("user", reminder(scene, 200))
        scene.send(chat, "hit" if call else "cold", [*chat.ask().history, tail])


@scenario(*EVERY)
def additions_that_are_replayed(scene):
    chat = scene.begin()
    for _ in range(6):
        chat.ask().history.append(Part("user", "\n".join(scene.clock())))
        scene.send(chat)


@scenario(*PREFIX)
def transcript_inside_one_message(scene):
    chat, closing = scene.chat(tools=0), scene.writer.sentence()
    for call in range(8):
        (message,) = transcript(chat.ask().history)
        scene.send(chat, "hit" if call else "cold", [Part("user", f"{message.text}\n\n{closing}")])


@scenario(RESPONSES, IMPLICIT)
def server_held_histories(scene):
    application = scene.chat()
    application.marks_head = False
    chats = [application.fork(), application.fork()]
    for turn, text in enumerate((None, "yes", None, "yes", "yes")):
        for chat in chats:
            causes = "hit" if turn else "cold hit marker"
            response = scene.send(chat.ask(text), causes, chat.history[-1:])
            chat.settings["previous_response_id"] = response["id"]
    # With no marker behind the instructions, the second opening call cannot read them.
    if scene.target is IMPLICIT:
        scene.tolerate("marker")


@scenario(*LARGE_BLOCKS)
def large_blocks(scene):
    """Until the read has moved a few times, nothing tells the block size."""
    chat = scene.begin(scene.chat(step_tokens=400), causes="cold too_short")
    scene.proceed(chat, 8, ANY)
    scene.proceed(chat, 10)


@scenario(*EVERY)
def compaction_keeps_the_task(scene):
    chat = scene.begin(steps=7)
    chat.history[1:] = [Part("user", scene.writer.prose(250))]
    # It may read all that it has in common with its parent, and so have lost nothing.
    scene.send(chat, "compaction hit")
    scene.proceed(chat, 3)


@scenario(*EVERY)
def compaction_keeps_the_latest_turns(scene):
    chat = scene.begin(steps=7)
    scene.send(chat.ask())
    chat.history = [Part("user", scene.writer.prose(250)), *chat.ask().history[-4:]]
    scene.send(chat, "compaction")
    scene.proceed(chat, 3)


@scenario(*EVERY)
def deploy_edits_the_prompt_once(scene):
    application = scene.chat()
    chats = [scene.begin(application.fork(), steps=1, causes=OPENING) for _ in range(2)]
    scene.recorder.release, rule = "2.0.0", scene.writer.sentence()
    for chat in chats:
        chat.sections["Guidelines"].append(rule)
        scene.send(chat.step(), "drift")
        scene.proceed(chat, 2)
    scene.tolerate("drift")


@scenario(*CLAUDE)
def reads_renew_the_lifetime(scene):
    chat = scene.chat()
    chat.ttl, gap = scene.rng.choice([(None, 270), ("1h", 3000)])
    scene.begin(chat)
    for _ in range(5):
        scene.send(chat.step(), after=gap)


@scenario(*CLAUDE)
def new_conversations_after_long_silences(scene):
    """The shared head has expired, which may be said. Nothing else is to blame."""
    application = scene.chat()
    for _ in range(3):
        scene.begin(application.fork(), steps=2, causes="cold expired")
        scene.recorder.wait(5 * 3600)
    scene.tolerate("expired")


@scenario(ANTHROPIC, AUTOMATIC, IMPLICIT)
def many_parallel_tool_calls(scene):
    chat = scene.begin()
    for _ in range(3):
        scene.send(chat.work(calls=25))


@scenario(*EVERY)
def fan_out_on_a_warm_cache(scene):
    chat = scene.begin(steps=2)
    scene.recorder.wait()
    for _ in range(5):
        scene.send(chat.fork().ask(), after=0.04)


@scenario(ANTHROPIC, AUTOMATIC)
def changes_outside_the_prefix(scene):
    chat = scene.chat()
    for call in range(7):
        chat.preamble = [f"x-anthropic-billing-header: cch={scene.rng.getrandbits(20):05x};"]
        chat.settings = {"max_tokens": 900 + call, "metadata": {"user_id": scene.writer.word()}}
        chat.tools.append(scene.writer.tool() | {"defer_loading": True})
        scene.send(chat.step(), "hit" if call else "cold")


@scenario(OPENAI, RESPONSES, AZURE)
def tool_choice_narrows_the_tools(scene):
    chat = scene.begin()
    for choice in ("none", "auto", "required") * 2:
        chat.settings["tool_choice"] = choice
        scene.send(chat.step())


@scenario(OPENAI, RESPONSES, IMPLICIT)
def cache_key_per_conversation(scene):
    """A new key cannot read the shared head, which may be said of the opening calls."""
    application = scene.chat()
    chats = [application.fork() for _ in range(3)]
    for chat in chats:
        chat.settings["prompt_cache_key"] = scene.writer.identifier()
        scene.begin(chat, causes="cold route")
    for chat in chats * 3:
        scene.proceed(chat, 1)
    scene.tolerate("route")


@scenario(OPENAI, RESPONSES)
def cache_key_per_conversation_that_others_have_used_well(scene):
    """The latest calls all have different keys, as if each call had its own, but they read."""
    application = scene.chat()
    chats = []
    for _ in range(5):
        chats.append(chat := application.fork())
        chat.settings["prompt_cache_key"] = scene.writer.identifier()
        scene.begin(chat, causes="cold")
        for chat in chats:
            scene.proceed(chat, 1)


@scenario(OPENAI, RESPONSES, AZURE, ANTHROPIC)
def short_and_unmarked(scene):
    chat = scene.chat(head_tokens=150, step_tokens=15, tools=0)
    chat.marks_head, chat.marks_part = False, None
    scene.proceed(scene.begin(chat, causes="cold too_short"), 5, "too_short")
