"""A JSON Lines recording of calls, by default an agent's of about 100 KB each."""

from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path

import msgspec

from benchmarks import workload
from benchmarks.wires import Chat
from benchmarks.workload import AGENT, Size

AT_ONCE = 100
STEP = timedelta(seconds=0.2)


def write(
    path: Path, calls: int, *, drift: bool, strings: bool = False, size: Size = AGENT
) -> Path:
    """With `strings`, a body is a string of JSON and not an object."""
    body = (lambda value: msgspec.json.encode(value).decode()) if strings else dict
    made = islice(workload.calls(size, AT_ONCE, drift=drift), calls)
    start = datetime.now(UTC) - calls * STEP
    with path.open("wb") as file:
        for number, (request, usage) in enumerate(made):
            record = {
                "url": f"https://api.openai.com{Chat.PATH}",
                "time": start + number * STEP,
                "duration": 2,
                "request_body": body(request),
                "response_body": body(Chat.response(usage)),
            }
            file.write(msgspec.json.encode(record) + b"\n")
    return path
