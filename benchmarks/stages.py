"""The CPU that given calls cost the SDK and the collector, each run in this process."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from benchmarks import peers, player
from benchmarks.growth import cpu_seconds
from benchmarks.wires import Chat, Wire
from benchmarks.workload import Call
from testbed.collector import Collector
from testbed.exports import Export, Sink


def sdk(calls: list[Call], sink: Sink, wire: Wire = Chat) -> tuple[float, list[Export]]:
    """What the SDK, which already exports to `sink`, adds to these calls, and what it sends."""
    without = cpu_seconds(partial(player.play, calls, wire, seen=False))
    return cpu_seconds(partial(player.play, calls, wire)) - without, sink.take(len(calls))


@contextmanager
def collector() -> Iterator[Collector]:
    with TemporaryDirectory(dir=peers.TOOLS) as folder:
        made = Collector(Path(folder, "calls.db"))
        with closing(made.database):
            yield made


def diagnose(into: Collector, exports: Iterable[Export]) -> None:
    for export in exports:
        # An answer has content only if spans were rejected.
        if answer := into.post(export.plain).raise_for_status().content:
            raise RuntimeError(f"The collector answered {answer!r}.")
    while into.worker.step():
        pass


def collector_seconds(exports: list[Export]) -> float:
    """To store and diagnose them."""
    with collector() as made:
        return cpu_seconds(lambda: diagnose(made, exports))


def megabytes(calls: list[Call]) -> float:
    return sum(len(msgspec.json.encode(call.request)) for call in calls) / 1e6
