"""Caches with coarse blocks, known to the rules or not."""

import json
from dataclasses import replace

from cachewhy_cli.demo.simulator import PrefixCache
from testbed.traffic.targets import ENGINE, LARGE_BLOCKS

from .scene import ANY, scenario

GEMINI = replace(ENGINE, name="gemini", model="google/gemini-2.5-pro", cache=PrefixCache(2030, 0))
DEEPSEEK = replace(
    ENGINE,
    name="deepseek",
    url="https://api.deepseek.com/chat/completions",
    model="deepseek-chat",
    cache=PrefixCache(64, 0),
)
COARSE = (
    GEMINI,
    DEEPSEEK,
    replace(ENGINE, name="engine-256", cache=PrefixCache(256, 0)),
    *LARGE_BLOCKS,
)


@scenario(*COARSE)
def many_users_on_coarse_blocks(scene):
    application = scene.chat()
    chats = [scene.begin(application.fork(), causes=ANY) for _ in range(4)]
    for chat in chats * 5:
        scene.proceed(chat, 1, "hit cold too_short")


@scenario(*LARGE_BLOCKS)
def reads_jitter_around_their_blocks(scene):
    scene.proceed(scene.begin(scene.chat(head_tokens=4500)), 20)
    for record in scene.records[1:]:
        response = json.loads(record["response_body"])
        response["usage"]["prompt_tokens_details"]["cached_tokens"] -= scene.rng.randrange(25)
        record["response_body"] = json.dumps(response)


@scenario(*COARSE)
def clock_on_coarse_blocks(scene):
    chat = scene.chat(head_tokens=4500)
    for call in range(7):
        chat.show("Session", scene.clock(), at=0)
        scene.send(chat.step(), "drift" if call else "cold")
    scene.expect_drift("coarsen attach", "Session", "Local time")


@scenario(*COARSE)
def eviction_on_coarse_blocks(scene):
    chat = scene.begin(scene.chat(head_tokens=4500), steps=6)
    scene.recorder.evict()
    scene.send(chat.step(), "provider")
    scene.expect("provider", "none")


@scenario(LARGE_BLOCKS[-1])
def a_change_in_the_last_large_block(scene):
    """It costs nothing, though the server's block size is not yet known."""
    block = scene.target.cache.block
    chat = scene.chat(head_tokens=block + 3 * block // 5, step_tokens=20, tools=0)
    for call in range(3):
        chat.show("Session", scene.clock(), at=len(chat.sections))
        scene.send(chat.ask(), "hit" if call else "cold")
    assert block < chat.prompt_tokens < 2 * block
