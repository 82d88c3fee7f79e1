"""The CPU that given calls cost the SDK and the collector, each run in this process."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from benchmarks import peers, player
from benchmarks.growth import cpu_seconds
from benchmarks.sink import Export
from benchmarks.wires import Chat, Wire
from benchmarks.workload import Call
from tests.support.collector import Collector


def sdk(calls: Callable[[], Iterable[Call]], wire: Wire = Chat) -> tuple[float, list[Export]]:
    """What the SDK adds to making these calls, and what it exports."""
    made = []
    without = cpu_seconds(lambda: made.append(player.play(calls(), wire)))
    with player.instrumented() as sink:
        # The first call of all has the SDK read the code.
        sink.take(player.play([player.greeting(wire)], wire))
        return cpu_seconds(lambda: player.play(calls(), wire)) - without, sink.take(*made)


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


def megabytes(call: Call) -> float:
    return len(msgspec.json.encode(call.request)) / 1e6
