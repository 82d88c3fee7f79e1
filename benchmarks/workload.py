"""Growing conversations of a given size, many at once. No request is ever repeated.

Peers run this in their own environments, so it needs only the standard library.
"""

import json
import random
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from benchmarks.wires import Chat, Json, Usage, Wire
from testbed.prose import LINES

BYTES_PER_TOKEN = 4


class Size(NamedTuple):
    """A conversation starts with one question and ends twice as long, so this is its mean."""

    system_bytes: int
    tools: int
    messages: int
    turn_bytes: int


SMALL = Size(system_bytes=1_000, tools=0, messages=3, turn_bytes=900)
AGENT = Size(system_bytes=15_000, tools=20, messages=60, turn_bytes=2_200)
HUGE = Size(system_bytes=15_000, tools=20, messages=400, turn_bytes=3_600)


class Call(NamedTuple):
    request: Json
    usage: Usage


def calls(
    size: Size, at_once: int, *, drift: bool = False, wire: Wire = Chat, seed: str | None = None
) -> Iterator[Call]:
    return interleaved(Agent(size, wire, seed, drift=drift), size.messages - 1, at_once)


def interleaved(agent: "Agent", turns: int, at_once: int) -> Iterator[Call]:
    """Endless. The conversations take turns, and their ages are spread so that the mix stays."""
    live = [agent.conversation(turns, (2 * n + 1) * turns // (2 * at_once)) for n in range(at_once)]
    while True:
        for place, conversation in enumerate(live):
            if (call := next(conversation, None)) is None:
                live[place] = agent.conversation(turns)
                call = next(live[place])
            yield call


class Agent:
    """One system prompt and one list of tools. With `drift`, a line of the first never repeats."""

    def __init__(
        self, size: Size, wire: Wire = Chat, seed: str | None = None, *, drift: bool = False
    ):
        self._size, self._wire, self._drift = size, wire, drift
        self._rng = random.Random(seed)
        self._rules = text(self._rng, size.system_bytes)
        self._tools = [self._tool(number) for number in range(size.tools)]
        self._tool_tokens = _tokens(self._tools)
        self._steps = count(1)

    def conversation(self, turns: int, first: int = 0) -> Iterator[Call]:
        """The calls from turn `first` on, with the counts that a prefix cache would report."""
        history = [self._wire.user(text(self._rng, 300))]
        head = cached = self._tool_tokens + _tokens(self._rules)
        tokens = head + _tokens(history)
        for turn in range(turns):
            if turn >= first:
                if self._drift:
                    cached = self._wire.read_after_drift(self._tool_tokens, head)
                request = self._wire.request(self._system(), self._tools, history)
                yield Call(request, Usage(tokens, cached if cached >= 1024 else 0))
            history += (added := self._turn(by_tool=bool(self._tools) and turn % 4 != 3))
            cached, tokens = tokens, tokens + _tokens(added)

    def _system(self) -> str:
        steps = next(self._steps) if self._drift else 0
        return f"# Rules\n{self._rules}\n\n# State\nSteps taken so far: {steps}"

    def _tool(self, number: int) -> Json:
        fields = {
            f"field_{n}": {"type": "string", "description": text(self._rng, 40)} for n in range(3)
        }
        schema = {"type": "object", "properties": fields}
        return self._wire.tool(f"tool_{number}", text(self._rng, 200), schema)

    def _turn(self, *, by_tool: bool) -> list[Json]:
        rng, wire, size = self._rng, self._wire, self._size.turn_bytes
        if by_tool:
            id, arguments = f"call_{rng.randbytes(12).hex()}", {"field_0": text(rng, 60)}
            return wire.tool_turn(id, "tool_0", arguments, text(rng, size - 200))
        return [wire.assistant(text(rng, size - 300)), wire.user(text(rng, 300))]


def text(rng: random.Random, size: int) -> str:
    lines, start = [f"{rng.randbytes(4).hex()}."], rng.randrange(len(LINES))
    # Two passages of one text that overlap would look like a window that slides.
    stride = rng.randrange(1, 1000)
    while size > 0:
        lines.append(LINES[(start + stride * len(lines)) % len(LINES)])
        size -= len(lines[-1]) + 1
    return "\n".join(lines)


def _tokens(content: object) -> int:
    return len(json.dumps(content)) // BYTES_PER_TOKEN
