"""Traffic of awkward shapes, through the SDK and the collector."""

import base64
import random
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from benchmarks import growth, player, stages, workload
from benchmarks.growth import Costs, Subject
from benchmarks.wires import Chat, Usage
from benchmarks.workload import AGENT, Call, Size
from testbed.exports import Sink

CALLS = 200


def live_conversations(count: int) -> Iterable[Call]:
    size = Size(system_bytes=6_000, tools=0, messages=8, turn_bytes=600)
    return islice(workload.calls(size, at_once=count), 2 * count)


def one_conversation(turns: int) -> Iterable[Call]:
    return workload.Agent(AGENT._replace(turn_bytes=400), drift=True).conversation(turns)


def many_tools(tools: int) -> Iterable[Call]:
    size = AGENT._replace(system_bytes=2_000, tools=tools, messages=8, turn_bytes=600)
    return islice(workload.calls(size, at_once=10, drift=True), CALLS)


def with_an_image(kilobytes: int) -> Iterator[Call]:
    """Each conversation opens with an image of its own, which every call sends again."""
    rng, agent = random.Random(), workload.Agent(AGENT)
    for _ in range(4):
        data = base64.b64encode(rng.randbytes(kilobytes * 1000)).decode()
        image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
        for call in agent.conversation(turns=10):
            call.request["messages"].insert(1, {"role": "user", "content": [image]})
            yield call


def new_system_prompts(kilobytes: int) -> Iterator[Call]:
    """No line of one was in another."""
    rng = random.Random()
    for request, usage in islice(workload.calls(workload.SMALL, at_once=10), CALLS // 4):
        lines = workload.text(rng, kilobytes * 1000).split("\n")
        system = "\n".join(f"{line} {rng.randbytes(3).hex()}" for line in lines)
        tokens = usage.prompt_tokens + len(system) // workload.BYTES_PER_TOKEN
        yield Call(Chat.request(system, [], request["messages"][1:]), Usage(tokens, 0))


class Shape(NamedTuple):
    name: str
    calls: Callable[[int], Iterable[Call]]
    sized: str
    size: int
    unit: str = "MB"

    def costs(self, sink: Sink, size: int) -> Costs:
        calls = list(self.calls(size))
        units = stages.megabytes(calls) if self.unit == "MB" else len(calls)
        seconds, exports = stages.sdk(calls, sink)
        return {
            f"{self.name}: SDK": seconds / units,
            f"{self.name}: collector": stages.collector_seconds(exports) / units,
        }


SHAPES = (
    Shape("Live conversations", live_conversations, "{} under one system prompt", 1000, "call"),
    Shape("One conversation", one_conversation, "{} turns", 200),
    Shape("Many tools", many_tools, "{} tools", 50),
    Shape("An image", with_an_image, "{} KB", 500),
    Shape("A new system prompt in every call", new_system_prompts, "{} KB", 10),
)


def run(scale: float, folder: Path) -> None:
    with player.instrumented() as sink:
        subjects = (
            Subject(s.sized, max(1, round(s.size * scale)), s.unit, partial(s.costs, sink))
            for s in SHAPES
        )
        growth.table("Awkward shapes", subjects)
