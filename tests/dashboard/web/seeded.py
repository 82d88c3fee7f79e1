"""Traffic that is awkward to show: long, many, unpriced, and with text that is hard to read."""

import random
from datetime import UTC, datetime

from cachewhy.model.outline import Capture
from testbed.collector import Collector, spans_of
from testbed.scenarios.scene import Scene
from testbed.traffic.targets import ANTHROPIC, ENGINE

START = datetime(2024, 3, 5, 12, tzinfo=UTC).timestamp()
# The calls of the conversation "long", and the numbers of those in which its task list changed.
LONG_CALLS, DRIFTS = 530, (151, 305, 520)
TOOLS = [f"mcp__company_internal_knowledge_base__search_{what}" for what in ("pages", "people")]
SHORT_CONVERSATIONS = 30


def seed(path):
    collector = Collector(path)
    for service, scene, capture in (
        ("long", _long(), Capture.TEXT),
        ("tools", _tools(), Capture.NAMES),
        ("text", _text(), Capture.TEXT),
        ("desk", _desk(), Capture.TEXT),
    ):
        spans = spans_of(scene.records, service, capture)
        for span, record in zip(spans, scene.records, strict=True):
            span.attributes.add(key="gen_ai.conversation.id", value={"string_value": record["id"]})
        collector.send(spans)
    collector.settle().database.close()


def _scene(target, hours):
    scene = Scene(random.Random(hours), target, "markdown")
    scene.recorder.now = START + 3600 * hours
    return scene


def _chat(scene, **sizes):
    chat = scene.chat(**{"head_tokens": 1300, "step_tokens": 20, "tools": 0} | sizes)
    chat.title = str
    return chat


def _send(scene, chat, conversation, tags=""):
    scene.send(chat)
    scene.records[-1]["id"] = conversation
    scene.records[-1]["request_headers"]["x-cachewhy-tags"] = tags


def _long():
    scene = _scene(ANTHROPIC, 0)
    chat = _chat(scene)
    for number in range(1, LONG_CALLS + 1):
        if number in (1, *DRIFTS):
            chat.show("Tasks", [f"- {scene.writer.phrase()}"], at=2)
        if number % 12 == 0:
            chat.history = []
        _send(scene, chat.ask(), "long")
    return scene


def _tools():
    """On a model with no price, under more sections than get a row each."""
    scene = _scene(ENGINE, 6)
    chat = _chat(scene, tools=8)
    for number in range(30):
        chat.show(scene.writer.phrase(), scene.writer.lines(10), at=number)
    for tool, name in zip(chat.tools[5:], TOOLS, strict=False):
        tool["name"] = name
    for edited in (None, None, 5, None, 6):
        if edited:
            chat.tools[edited]["description"] += " It is new."
        _send(scene, chat.ask(), "tools")
    return scene


def _text():
    """Each conversation has one kind of change, in its second call."""
    scene = _scene(ANTHROPIC, 12)
    filler, items = "Keep every answer short. " * 120, [scene.writer.phrase() for _ in range(40)]
    changes = {
        "far": ([f"{filler}Reply in {name}. {filler}"] for name in ("French", "German")),
        "invisible": (["Always be polite."], ["Always be\u200b polite."]),
        "hebrew": (["שלום עולם טוב!"], ["שלום עולם \u202eיפה!"]),
        "many": (items[:20], items[20:]),
        "reorder": (items[:3], items[2::-1]),
    }
    for name, versions in changes.items():
        chat = _chat(scene)
        for lines in versions:
            chat.show("Notes", lines, at=1)
            _send(scene, chat.ask(), name)
    chat = _chat(scene, tools=1, step_tokens=400).ask()
    _send(scene, chat.work().work(), "result")
    chat.rewrite("result", str.upper)
    _send(scene, chat.ask(), "result")
    return scene


def _desk():
    """Two agents with a task list. It drifts in the oldest calls, all of one customer."""
    scene = _scene(ANTHROPIC, 18)
    agents = [_chat(scene), _chat(scene)]
    for number in range(SHORT_CONVERSATIONS):
        chat, drifts = agents[number % 2].fork(), number < 2
        scene.recorder.release = "1" if number < 10 else "2"
        for call in range(4 - number if drifts else 2):
            chat.show(
                "Tasks", [f"- {scene.writer.phrase()}" if drifts and call else "- none"], at=2
            )
            _send(scene, chat.ask(), f"case-{number}", f"customer={'fjord' if drifts else 'birch'}")
    return scene
