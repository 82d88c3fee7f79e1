"""How late an event loop runs under 500 concurrent streams, with the SDK and without."""

import asyncio
import json
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import median, quantiles
from typing import NamedTuple

from benchmarks import peers, report
from benchmarks.streams import STREAM_SECONDS
from benchmarks.wires import Chat, Usage
from testbed.exports import Sink

STREAMS, CALLS_EACH, ROUNDS = 500, 3, 3
P99_TIMES, WORST_SECONDS = 2, 0.025
_EVENTS = Chat.stream(Usage(4500, 3840))[-12:]
_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n"


class Lags(NamedTuple):
    all: list[float]
    # Without the ticks in which Python's garbage collector went through the whole heap.
    ordinary: list[float]
    full_collections: int


async def _answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(ConnectionError):
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
        pause = 0 if json.loads(body)["model"] == "instant" else STREAM_SECONDS / len(_EVENTS)
        writer.write(_HEAD)
        for event in _EVENTS:
            await asyncio.sleep(pause)
            writer.write(event)
            await writer.drain()
    writer.close()


async def _lags(*endpoint: str) -> Lags:
    """Of a new process, so that the SDK's imports and its index of the code are in them."""
    async with await asyncio.start_server(_answer, "127.0.0.1", backlog=STREAMS) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        arguments = "-m", "benchmarks.streams", url, str(STREAMS), str(CALLS_EACH), *endpoint
        process = await asyncio.create_subprocess_exec(
            sys.executable, *arguments, stdout=asyncio.subprocess.PIPE, cwd=peers.ROOT
        )
        ticks, full_collections = json.loads((await process.communicate())[0])
    ordinary = [lag for lag, collected in ticks if not collected]
    return Lags([lag for lag, _ in ticks], ordinary, full_collections)


def run(scale: float, folder: Path) -> None:
    plain, observed = [], []
    with Sink() as sink:
        for _ in range(max(1, round(ROUNDS * scale))):
            plain.append(asyncio.run(_lags()))
            observed.append(asyncio.run(_lags(sink.url)))
            sink.take(STREAMS * CALLS_EACH)

    def row(name: str, figure: Callable[[Lags], float], limit: float | None = None) -> list[str]:
        without, with_sdk = ([figure(lags) for lags in rounds] for rounds in (plain, observed))
        target = [report.duration(limit), report.met(median(with_sdk) <= limit)] if limit else []
        return [name, _range(without), _range(with_sdk), *(target or ["", ""])]

    rows = [
        row("Median", lambda lags: median(lags.all)),
        row("p99", _p99, P99_TIMES * median(map(_p99, plain))),
        row("Worst", lambda lags: max(lags.all), WORST_SECONDS),
        row("Worst outside full collections", lambda lags: max(lags.ordinary)),
    ]
    title = f"Event-loop lag under {STREAMS} streams"
    report.table(title, ("Lag", "Without the SDK", "With it", "At most", "Met"), rows)
    full = [median(lags.full_collections for lags in rounds) for rounds in (plain, observed)]
    report.note(
        f"The median of {len(plain)} rounds, with the lowest and the highest. A round has "
        f"{full[0]:g} full garbage collections without the SDK, and {full[1]:g} with it."
    )


def _p99(lags: Lags) -> float:
    return quantiles(lags.all, n=100)[-1]


def _range(seconds: list[float]) -> str:
    middle, low, high = (report.duration(pick(seconds)) for pick in (median, min, max))
    return f"{middle} ({low} to {high})"
