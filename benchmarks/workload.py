"""Growing conversations of a given size, many at once. No request is ever repeated."""

import json
import random
from collections.abc import Iterator
from typing import Any, NamedTuple

from benchmarks.lost_tokens import LINES

Json = dict[str, Any]
URL = "http://127.0.0.1/v1/chat/completions"


class Size(NamedTuple):
    request_bytes: int
    tools: int
    messages: int


SIZES = {"small": Size(2_000, 0, 3), "agent": Size(100_000, 20, 60), "huge": Size(800_000, 20, 400)}


def requests(size: Size, *, drift: bool, conversations: int, turns: int) -> Iterator[Json]:
    """Each conversation passes through `size` halfway through its turns."""
    rng = random.Random(0)
    rules = _text(rng, min(size.request_bytes // 2, 15_000))
    tools = [_tool(rng, number) for number in range(size.tools)]
    turn_bytes = 2 * (size.request_bytes - len(rules) - len(json.dumps(tools))) // size.messages
    histories = [[{"role": "user", "content": _text(rng, 300)}] for _ in range(conversations)]
    first = max(0, (size.messages - turns) // 2)
    for turn in range(first + turns):
        for history in histories:
            if turn >= first:
                state = f"Steps taken: {rng.randrange(10**6) if drift else 0}"
                system = {"role": "system", "content": f"# Rules\n{rules}\n\n# State\n{state}"}
                yield {"model": "gpt-4.1", "tools": tools, "messages": [system, *history]}
            history += _turn(rng, turn_bytes, by_tool=bool(tools) and turn % 4 != 3)


def response(request: Json, *, drift: bool) -> Json:
    """Usage as a prefix cache would roughly report it."""
    sizes = [len(json.dumps(part)) // 4 for part in (request["tools"], *request["messages"])]
    read = (sum(sizes[:2]) - 10 if drift else sum(sizes[:-2])) // 128 * 128
    usage = {"prompt_tokens": sum(sizes), "prompt_tokens_details": {"cached_tokens": read}}
    choice = {"index": 0, "message": {"role": "assistant", "content": "ok"}}
    return {"id": f"chatcmpl-{random.randbytes(12).hex()}", "choices": [choice], "usage": usage}


def _text(rng: random.Random, size: int) -> str:
    lines, start = [f"{rng.randbytes(3).hex()}."], rng.randrange(len(LINES))
    while sum(map(len, lines)) < size:
        lines.append(LINES[(start + len(lines)) % len(LINES)])
    return "\n".join(lines)


def _tool(rng: random.Random, number: int) -> Json:
    fields = {f"field_{n}": {"type": "string", "description": _text(rng, 40)} for n in range(3)}
    parameters = {"type": "object", "properties": fields}
    function = {"name": f"tool_{number}", "description": _text(rng, 200), "parameters": parameters}
    return {"type": "function", "function": function}


def _turn(rng: random.Random, size: int, *, by_tool: bool) -> list[Json]:
    if not by_tool:
        reply, question = _text(rng, size - 300), _text(rng, 300)
        return [{"role": "assistant", "content": reply}, {"role": "user", "content": question}]
    id, arguments = f"call_{rng.randbytes(12).hex()}", json.dumps({"field_0": _text(rng, 60)})
    call = {"id": id, "type": "function", "function": {"name": "tool_0", "arguments": arguments}}
    result = {"role": "tool", "tool_call_id": id, "content": _text(rng, size - 200)}
    return [{"role": "assistant", "tool_calls": [call]}, result]
