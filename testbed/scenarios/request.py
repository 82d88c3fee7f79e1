"""Misses that no comparison of content explains: settings, markers, routes, time, the provider."""

import json
from dataclasses import replace

from testbed.traffic.targets import (
    ANTHROPIC,
    AUTOMATIC,
    AZURE,
    BEDROCK,
    CLAUDE,
    ENGINE,
    EVERY,
    EXPLICIT,
    HAIKU,
    IMPLICIT,
    MARKER,
    OPENAI,
    PREFIX,
    RESPONSES,
)

from .history import without_old_thinking
from .scene import ANY, OPENING, scenario


def play_changes(scene, change, values, causes, chat=None):
    """A conversation that misses once after each `change(chat, value)`, and then recovers."""
    chat = scene.begin(chat, steps=3)
    for value in values:
        change(chat, value)
        scene.send(chat.step(), causes)
        scene.proceed(chat, 2)


def expect_model_switch(scene):
    """Return the accepted causes. On Azure another model is also another deployment."""
    if scene.target is AZURE:
        scene.expect("parameter route", "hold_parameter hold_route")
        return "parameter route"
    scene.expect("parameter", "hold_parameter")
    return "parameter"


@scenario(*CLAUDE, *PREFIX, grows=True)
def model_is_switched(scene):
    def switch(chat, model):
        chat.target = replace(chat.target, model=model)

    play_changes(scene, switch, [scene.target.other_model], expect_model_switch(scene))


@scenario(*CLAUDE, *PREFIX)
def model_fails_over_and_returns(scene):
    """Back on the first model, the call reads all that this model ever saw."""
    chat, causes = scene.begin(steps=3), expect_model_switch(scene)
    chat.target = replace(scene.target, model=scene.target.other_model)
    scene.send(chat.step(), causes)
    chat.target = scene.target
    scene.send(chat.step(), f"hit {causes}")
    scene.proceed(chat, 2)


@scenario(ANTHROPIC, AUTOMATIC, BEDROCK, RESPONSES, IMPLICIT, grows=True)
def reasoning_effort_changes(scene):
    def set_effort(chat, effort):
        claude = {"output_config": {"effort": effort}}
        chat.settings = {
            BEDROCK.name: {"additionalModelRequestFields": claude},
            RESPONSES.name: {"reasoning": {"effort": effort}},
            IMPLICIT.name: {"reasoning": {"effort": effort}},
        }.get(scene.target.name, claude)

    chat = scene.chat()
    set_effort(chat, "high")
    play_changes(scene, set_effort, ["low", "medium"], "parameter", chat)
    scene.expect("parameter", "hold_parameter")


@scenario(ANTHROPIC, AUTOMATIC, grows=True)
def tool_choice_is_forced(scene):
    def force(chat, index):
        chat.settings["tool_choice"] = {"type": "tool", "name": chat.tools[index]["name"]}

    play_changes(scene, force, [0, 1], "parameter")
    scene.expect("parameter", "hold_parameter")


@scenario(OPENAI, AZURE, grows=True)
def response_schema_changes(scene):
    def set_schema(chat, name):
        schema = {"name": name, "schema": scene.writer.tool()["schema"]}
        chat.settings["response_format"] = {"type": "json_schema", "json_schema": schema}

    play_changes(scene, set_schema, ["plan", "verdict"], "parameter")
    scene.expect("parameter", "hold_parameter")


@scenario(*EXPLICIT, grows=True)
def marker_is_absent(scene):
    chat = scene.chat()
    chat.marks_head, chat.marks_part = False, None
    scene.proceed(scene.begin(chat, causes="cold marker"), 7, "marker")
    scene.expect("marker", "place_marker")


@scenario(*EXPLICIT, grows=True)
def marker_is_stuck(scene):
    """It stays on the system prompt, or on the first message."""
    chat = scene.chat()
    chat.marks_part = scene.rng.choice((None, 0))
    scene.proceed(scene.begin(chat), 2, "hit marker")
    scene.proceed(chat, 6, "marker")
    scene.expect("marker", "place_marker")


@scenario(*MARKER)
def only_marker_is_behind_the_question(scene):
    """Every one-shot call writes the shared head again, and none reads it."""
    application = scene.chat(step_tokens=60)
    application.marks_head = False
    for call in range(8):
        scene.send(application.fork().ask(), ("cold", ANY, "marker")[min(call, 2)])
    scene.expect("marker", "place_marker")


@scenario(*CLAUDE, grows=True)
def marker_is_out_of_reach(scene):
    def add_rounds(chat, rounds):
        for _ in range(rounds):
            chat.work()

    play_changes(scene, add_rounds, [8, 9], "marker")
    scene.expect("marker", "place_marker")


@scenario(OPENAI, RESPONSES, IMPLICIT, grows=True)
def cache_key_per_request(scene):
    chat = scene.chat()
    for call in range(7):
        chat.settings["prompt_cache_key"] = scene.writer.identifier()
        scene.send(chat.step(), "route" if call else "cold")
    scene.expect("route", "hold_route")


@scenario(BEDROCK, AZURE, grows=True)
def region_changes(scene):
    def move(chat, region):
        chat.target = replace(scene.target, url=scene.target.url.replace("eu-west-1", region))

    play_changes(scene, move, ["eu-north-1", "eu-central-1"], "route")
    scene.expect("route", "hold_route")


@scenario(*PREFIX, grows=True)
def hidden_replicas(scene):
    """The request shows no route, and a partial read matches an older call."""
    chat, provider = scene.begin(steps=5), scene.recorder.provider
    idle = replace(provider.cache)
    for _ in range(3):
        provider.cache, idle = idle, provider.cache
        scene.send(chat.step(), "provider")
        scene.proceed(chat, 2)
    scene.expect("provider", "none hold_route")


@scenario(*EVERY, grows=True)
def entries_are_evicted(scene):
    play_changes(scene, lambda *_: scene.recorder.evict(), range(2), "provider")
    scene.expect("provider", "none hold_route")


@scenario(ENGINE)
def template_drops_old_reasoning(scene):
    """The client only appends; the server rewrites the history at each new user message."""
    chat = scene.begin()
    for _ in range(3):
        for _ in range(3):
            scene.send(chat, served=without_old_thinking(chat.work(thinking=True).history))
        scene.send(chat, "provider", served=without_old_thinking(chat.ask().history))
    scene.expect("provider", "none hold_route")


@scenario(*MARKER, OPENAI, RESPONSES, AZURE, grows=True)
def idle_past_the_lifetime(scene):
    def idle(*_):
        scene.recorder.wait(scene.target.cache.ttl * scene.rng.uniform(1.3, 3))

    play_changes(scene, idle, range(3), "expired")
    scene.expect("expired", "extend_ttl" if scene.target in CLAUDE else "extend_ttl none")


@scenario(*CLAUDE, grows=True)
def idle_past_the_longest_lifetime(scene):
    chat = scene.chat()
    chat.ttl = "1h"
    play_changes(scene, lambda *_: scene.recorder.wait(3 * 3600), range(2), "expired", chat)
    scene.expect("expired", "extend_ttl none")


@scenario(*CLAUDE, grows=True)
def expired_and_changed(scene):
    """Neither fix alone would have saved anything."""

    def come_back(chat, seconds):
        scene.recorder.wait(seconds)
        chat.show("Session", scene.clock())

    chat = scene.chat()
    come_back(chat, 0)
    play_changes(scene, come_back, [900, 1500], "expired", chat)
    scene.expect("expired", "extend_ttl none")
    scene.expect_drift("coarsen attach", "Session", "Local time")


@scenario(*EXPLICIT, IMPLICIT)
def fan_out_on_a_cold_cache(scene):
    application = scene.chat(step_tokens=60)
    scene.begin(application.fork())
    for _ in range(scene.rng.randint(3, 7)):
        scene.send(application.fork().ask(), "concurrent", after=0.04)
    for _ in range(3):
        scene.send(application.fork().ask(), OPENING)
    scene.expect("concurrent", "warm_first")


@scenario(*CLAUDE, HAIKU)
def marked_but_under_the_minimum(scene):
    head_tokens = scene.target.cache.minimum // 2 - 250
    chat = scene.chat(head_tokens=head_tokens, step_tokens=15, tools=0)
    scene.proceed(scene.begin(chat, causes="cold too_short"), 4, "too_short")
    scene.expect("too_short", "none place_marker")


@scenario(ENGINE)
def cache_counts_are_not_reported(scene):
    scene.proceed(scene.begin(causes="unreported"), 5, "unreported")
    for record in scene.records:
        response = json.loads(record["response_body"])
        response["usage"]["prompt_tokens_details"] = None
        record["response_body"] = json.dumps(response)
    scene.expect("unreported", "none")


@scenario(*CLAUDE, grows=True)
def three_causes_in_one_conversation(scene):
    chat = scene.begin(steps=2)
    for _ in range(2):
        scene.send(chat.step(), "expired", after=700)
        chat.tools.append(scene.writer.tool())
        scene.send(chat.step(), "drift")
        scene.proceed(chat, 1)
        scene.recorder.evict()
        scene.send(chat.step(), "provider")
    # The other misses write so much that a longer lifetime would cost more than it saves.
    scene.expect("expired", "none")
    scene.expect("drift", "hold_tools", "tools")
    scene.expect("provider", "none hold_route")
