"""Drift in the tools and the system prompt."""

from testbed.traffic import STYLES
from testbed.traffic.targets import EVERY, EXPLICIT, PREFIX, RESPONSES

from .scene import ANY, OPENING, scenario


def play_section(scene, topic, lines, *, every=1, calls=7):
    """A conversation in which a section is rendered anew, by `lines()`, on some calls."""
    chat = scene.chat()
    chat.show(topic, lines())
    scene.begin(chat)
    for call in range(1, calls):
        if call % every == 0:
            chat.show(topic, lines())
        scene.send(chat.step(), "hit" if call % every else "drift")


def add_bullet(scene, chat, topic):
    """Add a line to a section, and return its words."""
    words = scene.writer.phrase()
    chat.show(topic, [*chat.sections[topic], f"- {words}"])
    return words


def echo_fixes(scene):
    # Where a list is one line, the new line also has words that the tool exchange lacks.
    return "freeze append" if scene.style is STYLES["keys"] else "freeze"


def aged(scene, events, minutes):
    return [f"{event} ({scene.writer.age(minutes + 7 * n)})" for n, event in enumerate(events)]


@scenario(*EVERY, grows=True)
def clock_in_system(scene):
    play_section(scene, "Session", scene.clock)
    scene.expect_drift("coarsen attach", "Session", "Local time")


@scenario(*EVERY, grows=True)
def id_in_system(scene):
    play_section(scene, "Session", lambda: scene.session("Trace", scene.writer.identifier()))
    scene.expect_drift("attach", "Session", "Trace")


@scenario(*EVERY, grows=True)
def ages_in_system(scene):
    events, minutes = scene.writer.bullets(4), iter(range(5, 60))
    play_section(scene, "Latest activity", lambda: aged(scene, events, next(minutes)), every=2)
    scene.expect_drift("coarsen", "Latest activity")


@scenario(*EVERY, grows=True)
def counter_in_system(scene):
    left = iter(range(91_250, 0, -1375))
    play_section(scene, "Session", lambda: scene.session("Budget left", next(left)))
    scene.expect_drift("append attach", "Session", "Budget left")


@scenario(*EVERY, grows=True)
def list_in_unstable_order(scene):
    members = scene.writer.bullets(9)
    play_section(scene, "Team online", lambda: scene.rng.sample(members, 9), every=2)
    scene.expect_drift("sort", "Team online")


@scenario(*EVERY, grows=True)
def state_that_tools_already_told(scene):
    chat = scene.chat()
    chat.show("Open tickets", scene.writer.bullets(3))
    scene.begin(chat)
    for _ in range(4):
        scene.send(chat.work(add_bullet(scene, chat, "Open tickets")), "drift")
        scene.proceed(chat, 1)
    scene.expect_drift(echo_fixes(scene), "Open tickets")


@scenario(*EVERY, grows=True)
def state_that_nothing_else_tells(scene):
    chat = scene.chat()
    chat.show("Team online", scene.writer.bullets(3))
    scene.begin(chat)
    for _ in range(4):
        add_bullet(scene, chat, "Team online")
        scene.send(chat.step(), "drift")
        scene.proceed(chat, 1)
    scene.expect_drift("append", "Team online")


@scenario(*EVERY, grows=True)
def state_that_tools_tell_only_sometimes(scene):
    """Freezing it would hide the changes that no tool made."""
    chat = scene.chat()
    chat.show("Open tickets", scene.writer.bullets(3))
    scene.begin(chat)
    for change in range(5):
        words = add_bullet(scene, chat, "Open tickets")
        scene.send(chat.work(None if change == 2 else words), "drift")
        scene.proceed(chat, 1)
    scene.expect_drift("append", "Open tickets")


@scenario(*EVERY)
def passages_retrieved_for_each_turn(scene):
    chat = scene.chat()
    for turn in range(7):
        chat.show("Retrieved passages", scene.writer.lines(150))
        scene.send(chat.ask(), "drift" if turn else "cold")
    scene.expect_drift("attach", "Retrieved passages")


@scenario(*EVERY)
def section_present_for_one_turn(scene):
    chat = scene.begin(steps=1)
    for _ in range(3):
        for lines in (scene.writer.lines(90), []):
            chat.show("Retrieved passages", lines)
            scene.send(chat.ask(), "drift")
        scene.send(chat.ask())
    scene.expect_drift("attach", "Retrieved passages")


@scenario(*EVERY, grows=True)
def four_sources_in_one_system_prompt(scene):
    """The clock changes on every call, so it hides any source that stands behind it."""
    chat, members = scene.chat(), scene.writer.bullets(9)
    chat.show("Session", scene.clock())
    chat.show("Team online", members)
    chat.show("Open tickets", scene.writer.bullets(3))
    chat.show("Customer profile", scene.writer.bullets(2))
    scene.begin(chat)
    for call in range(1, 13):
        chat.show("Session", scene.clock())
        if call % 4 == 0:
            chat.show("Team online", scene.rng.sample(members, 9))
        if call % 4 == 2:
            add_bullet(scene, chat, "Customer profile")
        told = add_bullet(scene, chat, "Open tickets") if call % 3 == 0 else None
        scene.send(chat.work(told) if told else chat.step(), "drift")
    scene.expect_drift("coarsen attach", "Session", "Local time")
    scene.expect_drift("sort", "Team online")
    scene.expect_drift(echo_fixes(scene), "Open tickets")
    scene.expect_drift("append", "Customer profile")


@scenario(*EVERY)
def one_clock_in_interleaved_conversations(scene):
    application = scene.chat()
    application.show("Session", scene.clock())
    chats = [application.fork() for _ in range(3)]
    for turn in range(5):
        for chat in chats:
            chat.show("Session", scene.clock())
            scene.send(chat.step(), "drift" if turn else "cold hit drift")
    scene.expect_drift("coarsen attach", "Session", "Local time")


@scenario(*EXPLICIT, *PREFIX)
def row_data_in_the_head_of_a_batch(scene):
    application = scene.chat(tools=0, step_tokens=40)
    application.marks_part = None
    for row in range(8):
        application.show("Customer profile", scene.writer.bullets(3), at=0)
        scene.send(application.fork().ask(), ("cold", ANY, "drift")[min(row, 2)])
    scene.expect_drift("reorder", "Customer profile")


@scenario(*EXPLICIT, *PREFIX)
def release_puts_an_id_ahead_of_one_shots(scene):
    application = scene.chat(step_tokens=40)
    application.marks_part = None
    for _ in range(5):
        scene.send(application.fork().ask(), OPENING)
    scene.recorder.release = "1.1.0"
    for call in range(6):
        application.show("Session", scene.session("Trace", scene.writer.identifier()), at=0)
        scene.send(application.fork().ask(), "drift" if call else ANY)
    scene.expect_drift("attach", "Session", "Trace")


@scenario(RESPONSES, grows=True)
def clock_ahead_of_a_server_held_history(scene):
    chat = scene.chat()
    for call in range(9):
        if call % 2 == 0:
            chat.show("Session", scene.clock())
        causes = "hit" if call % 2 else "drift"
        response = scene.send(chat.ask(), causes if call else "cold", chat.history[-1:])
        chat.settings["previous_response_id"] = response["id"]
    scene.expect_drift("coarsen attach", "Session", "Local time")


def play_tools(scene, change, chat=None):
    chat = scene.begin(chat, steps=1)
    for _ in range(3):
        change(chat.tools)
        scene.send(chat.step(), "drift")
        scene.proceed(chat, 1)
    return chat.tools


@scenario(*EVERY, grows=True)
def tools_in_unstable_order(scene):
    play_tools(scene, lambda tools: tools.append(tools.pop(0)), scene.chat(tools=5))
    scene.expect("drift", "sort", "tools")


@scenario(*EVERY, grows=True)
def schema_keys_in_unstable_order(scene):
    def rotate(tools):
        properties = tools[1]["schema"]["properties"]
        first = next(iter(properties))
        properties[first] = properties.pop(first)

    tools = play_tools(scene, rotate)
    scene.expect("drift", "sort", tools[1]["name"])


@scenario(*EVERY, grows=True)
def tools_are_added(scene):
    play_tools(scene, lambda tools: tools.insert(scene.rng.randint(0, 2), scene.writer.tool()))
    scene.expect("drift", "hold_tools", "tools")


@scenario(*EVERY)
def tools_are_swapped(scene):
    def swap(tools):
        tools[scene.rng.randrange(len(tools))] = scene.writer.tool()

    play_tools(scene, swap)
    scene.expect("drift", "hold_tools", "tools")


@scenario(*EVERY, grows=True)
def enum_grows_inside_a_tool(scene):
    def extend(tools):
        first, *_ = tools[1]["schema"]["properties"].values()
        first.setdefault("enum", []).append(scene.writer.word())

    tools = play_tools(scene, extend)
    scene.expect("drift", "hold_tools append", tools[1]["name"])


@scenario(*EVERY, grows=True)
def clock_inside_a_tool(scene):
    chat = scene.chat()
    description = chat.tools[0]["description"]

    def stamp(tools):
        tools[0]["description"] = f"{description}\n{scene.clock()[1]}"

    stamp(chat.tools)
    play_tools(scene, stamp, chat)
    scene.expect("drift", "coarsen attach hold_tools", chat.tools[0]["name"])
