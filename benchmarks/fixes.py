"""What a fix string adds to a request on the application's thread, by the request's size."""

import json
import random
from pathlib import Path
from statistics import median
from time import thread_time

from benchmarks import report
from cachewhy.layout.fixes.fixer import Fixer
from cachewhy.layout.fixes.strings import parse
from testbed.traffic import Writer
from testbed.wire_app import APIS, WireApp

FIVE = "append=Roster;attach=Current time;sort;place_marker;extend_ttl"
LISTS = (
    "append=Roster", "freeze=Roster", "attach=Current time", "reorder=Roster", "sort", "hold_tools",
    "place_marker", "extend_ttl", "cache_key", FIVE,
)  # fmt: skip
# Of a request's bytes: the share of the system prompt and of the tools, and a tool result's size.
SHAPES = {
    "An agent": (0.15, 0.15, 2000),
    "Short turns": (0.05, 0.02, 300),
    "A long system prompt": (0.75, 0.02, 1000),
}
_CALLS = 9


def requests(api: str, shape: str, size: int) -> tuple[str, list[bytes]]:
    """A conversation from its start. Its last few requests have about that size."""
    writer, app = Writer(random.Random(1)), WireApp(api)
    system, tools, result = SHAPES[shape]
    paragraphs = [writer.prose(100) for _ in range(int(size * system / 450))]
    app.sections = {f"Part {n}": "\n\n".join(paragraphs[n::12]) for n in range(12)}
    app.tools = [f"tool {n} {writer.prose(50)}" for n in range(int(size * tools / 550), 0, -1)]
    app.say("user", "Start")
    bodies: list[bytes] = []
    while len(bodies) < _CALLS or len(bodies[-_CALLS // 2]) < size:
        call = len(bodies)
        app.sections["Roster"] = (
            f"- scout\n- clerk {call // 4}\n\nCurrent time: 09:00:{call % 60:02}"
        )
        bodies.append(json.dumps(app.request()).encode())
        if api == "anthropic":  # As such applications do, it asks for markers.
            app.extra = {"cache_control": {"type": "ephemeral"}}
        app.use_tool(writer.prose(max(result, size // 1000) // 4))
    return app.url, bodies


def seconds(fixes: str, url: str, bodies: list[bytes]) -> float:
    fixer, times = Fixer(parse(fixes)), []
    for body in bodies if len(bodies[-1]) < 200_000 else bodies[-_CALLS - 1 :]:
        began = thread_time()
        fixer.attempt(url, body)
        times.append(thread_time() - began)
    return median(times[-_CALLS:])


def run(scale: float, folder: Path) -> None:
    traffic = {shape: [requests(api, shape, 100_000) for api in APIS] for shape in SHAPES}
    rows = [
        [
            f"`{fixes}`",
            *(f"{1000 * max(seconds(fixes, *each) for each in traffic[s]):.2f} ms" for s in SHAPES),
        ]
        for fixes in LISTS
    ]
    report.table("A fix, on 100 KB in the slowest format", ["Strings", *SHAPES], rows)
    sizes = {size: requests("anthropic", "An agent", size) for size in (30_000, 100_000, 1_000_000)}
    rows = [
        [f"{len(b[-5]) // 1000:,} KB", f"{1000 * seconds(FIVE, url, b):.2f} ms"]
        for url, b in sizes.values()
    ]
    report.table("Five fixes, by the request's size", ["Request", "Time"], rows)
