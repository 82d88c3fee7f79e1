"""Causes that hide each other, and caches that fail without a word."""

import json
from dataclasses import replace

from cachewhy_cli.demo.simulator import PrefixCache
from testbed.traffic import Part
from testbed.traffic.targets import (
    ANTHROPIC,
    ENGINE,
    EVERY,
    EXPLICIT,
    OPENAI,
    OPENROUTER,
    PREFIX,
    RESPONSES,
)

from .scene import ANY, scenario


def rewrite_usage(record, **counts):
    response = json.loads(record["response_body"])
    response["usage"] |= counts
    record["response_body"] = json.dumps(response)


def play_clock(scene, chat, causes, before=lambda: None):
    for call in range(6):
        before()
        chat.show("Session", scene.clock(), at=0)
        scene.send(chat.step(), causes if call else "cold")
    scene.expect_drift("coarsen attach", "Session", "Local time")


@scenario(*EXPLICIT, grows=True)
def clock_behind_a_missing_marker(scene):
    chat = scene.chat()
    chat.marks_head, chat.marks_part = False, None
    play_clock(scene, chat, "marker drift")
    scene.expect("marker", "place_marker")


@scenario(OPENAI, RESPONSES, grows=True)
def clock_behind_a_cache_key_for_each_request(scene):
    chat = scene.chat()
    play_clock(
        scene,
        chat,
        "route",
        lambda: chat.settings.update(prompt_cache_key=scene.writer.identifier()),
    )
    scene.expect("route", "hold_route", "prompt_cache_key")


@scenario(ANTHROPIC)
def markers_are_stripped_on_the_way(scene):
    scene.proceed(scene.begin(), 4, "marker")
    for record in scene.records:
        usage = json.loads(record["response_body"])["usage"]
        cached = dict.fromkeys(("cache_read_input_tokens", "cache_creation_input_tokens"), 0)
        rewrite_usage(record, input_tokens=sum(usage[key] for key in cached), **cached)
    scene.expect("marker", "none", "ignored")


@scenario(ENGINE, grows=True)
def server_never_reads(scene):
    chat = scene.begin(scene.chat(head_tokens=3000))
    for _ in range(5):
        scene.recorder.evict()
        scene.send(chat.step(), "provider")
    scene.expect("provider", "none", "never reads")


@scenario(ENGINE, OPENAI)
def two_replicas_take_turns(scene):
    chat, provider = scene.chat(head_tokens=3000), scene.recorder.provider
    other = replace(provider.cache)
    for call in range(8):
        provider.cache, other = other, provider.cache
        scene.send(chat.step(), ("cold", ANY, ANY, "provider")[min(call, 3)])
    scene.expect("provider", "hold_route", "replicas")


@scenario(replace(RESPONSES, model="gpt-4.1-mini"))
def no_cache_key_where_one_is_needed(scene):
    chat = scene.begin(steps=1)
    scene.recorder.evict()
    scene.send(chat.step(), "provider")
    scene.expect("provider", "hold_route", "prompt_cache_key")


@scenario(ANTHROPIC, OPENAI, ENGINE)
def a_setting_that_no_rule_knows(scene):
    """Another changes on every call, hit or miss, and so is no suspect."""
    chat = scene.chat(head_tokens=3000)
    for call in range(6):
        chat.settings = {"audit_tag": call, "persona_mode": call >= 4}
        if call == 4:
            scene.recorder.evict()
        scene.send(chat.step(), "parameter" if call == 4 else "hit" if call else "cold")
    scene.expect("parameter", "hold_parameter", "persona_mode")


@scenario(ANTHROPIC)
def long_lifetime_is_not_granted(scene):
    chat = scene.chat()
    chat.ttl = "1h"
    scene.begin(chat, steps=1)
    written = {"ephemeral_5m_input_tokens": 400, "ephemeral_1h_input_tokens": 0}
    rewrite_usage(scene.records[-1], cache_creation=written)
    scene.recorder.evict()
    scene.send(chat.step(), "expired", after=600)
    scene.expect("expired", "none", "not granted")


@scenario(ANTHROPIC)
def usage_of_all_zeros(scene):
    chat = scene.chat()
    play_clock(scene, chat, "drift")
    zeros = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    rewrite_usage(scene.records[2], **dict.fromkeys(zeros, 0))
    scene.labels.causes[2] = ["unreported"]
    scene.tolerate("unreported")


@scenario(ANTHROPIC)
def first_image(scene):
    chat = scene.begin(steps=2)
    chat.ask().history.insert(-1, Part("file", scene.rng.randbytes(900).hex()))
    scene.recorder.evict()
    scene.send(chat, "parameter")
    scene.expect("parameter", "hold_parameter", "images")


@scenario(
    replace(
        OPENROUTER,
        model="anthropic/claude-4.5-haiku-20251001",
        cache=replace(OPENROUTER.cache, minimum=4096),
    )
)
def version_ahead_of_the_family(scene):
    chat = scene.chat(head_tokens=1500, step_tokens=30, tools=0)
    scene.proceed(scene.begin(chat, causes="too_short"), 3, "too_short")
    scene.expect("too_short", "none")


@scenario(
    replace(ENGINE, model="Qwen3.5-27B-Claude-4.6-Opus-Distilled", cache=PrefixCache(528, 0)),
    replace(ENGINE, model="gemini-3-flash-preview", cache=PrefixCache(4075, 0)),
)
def rounding_under_a_telling_name(scene):
    scene.proceed(scene.begin(scene.chat(head_tokens=6000)), 8)


@scenario(*EVERY)
def tool_calls_are_pruned_and_questions_stay(scene):
    chat = scene.chat()
    for turn in range(5):
        scene.send(chat.ask(), "drift" if turn > 1 else "hit" if turn else "cold")
        scene.send(chat.work())
        if turn:
            start = next(n for n, part in enumerate(chat.history) if part.kind == "call")
            del chat.history[start - 1 : start + 2]
    scene.expect("drift", "batch_trim", "tool calls")


@scenario(*EVERY)
def window_whose_first_step_takes_only_a_question(scene):
    chat = scene.chat()
    for turn in range(9):
        causes = "drift" if turn > 4 else "hit" if turn else "cold"
        scene.send(chat, causes, chat.ask().history[-10:])
    scene.expect("drift", "batch_trim")


@scenario(*PREFIX)
def long_instructions_follow_the_history(scene):
    chat, rules = scene.chat(tools=0), scene.writer.prose(2000)
    for turn in range(6):
        *earlier, newest = chat.ask(scene.writer.sentence()).history
        context = Part("user", f"{rules}\n\n{scene.writer.prose(300)}")
        scene.send(chat, "drift" if turn else "cold", [*earlier, context, newest])
    scene.expect("drift", "pin reorder")


@scenario(*PREFIX, *EXPLICIT)
def two_agents_each_with_a_window(scene):
    for chat in (scene.chat(), scene.chat()):
        for turn in range(10):
            causes = "drift" if turn > 5 else "hit" if turn else "cold"
            scene.send(chat, causes, chat.ask().history[-11:])
        scene.expect("drift", "batch_trim")


@scenario(*EVERY, grows=True)
def every_message_is_stamped_anew(scene):
    chat = scene.chat(tools=0)
    for call in range(6):
        stamp = scene.writer.clock(scene.recorder.now)
        history = [replace(part, text=f"[{stamp}]\n{part.text}") for part in chat.ask().history]
        scene.send(chat, "drift" if call else "cold", history)
    scene.expect("drift", "pin")
    scene.tolerate("drift")
