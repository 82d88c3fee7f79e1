"""What a call takes on disk: at first, and once the keys by which calls find it have expired."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

from benchmarks import kinds, player, report, workload
from benchmarks.wires import Chat
from cachewhy_collector.jobs.retention import Retention
from cachewhy_collector.store.days import DAY_SECONDS
from testbed import fleet
from testbed.collector import Collector
from testbed.exports import Export, count_spans

CALLS, SECONDS = 6000, 900
TARGET_BYTES = {fleet.AGENT: 1000, fleet.DRIFTING: 2000, fleet.CHAT: 1000, fleet.RETRIEVAL: 3000}
_USED = """
    SELECT (page_count - freelist_count) * page_size
    FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""


def used_bytes(collector: Collector) -> int:
    with collector.database.read() as connection:
        return connection.exec_driver_sql(_USED).scalar_one()


def measure(exports: Iterable[Export], target: int, path: Path) -> tuple:
    collector, calls = Collector(path), 0
    with closing(collector.database):
        empty = used_bytes(collector)
        for export in exports:
            collector.post(export.plain).raise_for_status()
            collector.worker.step()
            calls += count_spans([export])
        fresh = used_bytes(collector.settle())
        Retention(collector.database, 30, 400).sweep(collector.now + 5 * DAY_SECONDS)
        fresh, kept = ((size - empty) / calls for size in (fresh, used_bytes(collector)))
    return f"{fresh:,.0f}", f"{kept:,.0f}", f"under {target:,}", report.met(kept < target)


def loads(calls: int) -> Iterator[tuple[str, Iterable[Export], int]]:
    for feature, target in TARGET_BYTES.items():
        arrivals = fleet.traffic(calls / SECONDS, SECONDS, mix={feature: 1})
        yield f"Fleet: {feature.name}", fleet.exports(arrivals, seconds=SECONDS / 30), target
    for feature in (fleet.AGENT, fleet.DRIFTING):
        made = workload.calls(workload.AGENT, 20, drift=feature.drifts, seed="disk")
        yield (
            f"SDK: {feature.name}",
            player.exported(islice(made, calls // 2)),
            TARGET_BYTES[feature],
        )
    for name in (name for name in kinds.KINDS if "retrieval" in name):
        made = islice(kinds.KINDS[name](kinds.RETRIEVAL, Chat, "disk"), calls // 10)
        yield f"SDK: {name}", player.exported(made), TARGET_BYTES[fleet.RETRIEVAL]


def run(scale: float, folder: Path) -> None:
    rows = (
        (name, *measure(exports, target, folder / f"{number}.db"))
        for number, (name, exports, target) in enumerate(loads(round(CALLS * scale)))
    )
    header = "Calls", "With keys", "After the horizon", "Target", "Met"
    report.table("Bytes on disk per call", header, rows)
