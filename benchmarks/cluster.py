"""What one service's fleet costs each part of a cluster: three collectors, and Citus.

python -m benchmarks.cluster [--rate 1200] [--seconds 60]
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import psycopg

from benchmarks import report
from benchmarks.servers import Cachewhy
from testbed import fleet
from testbed.citus import Cluster, citus_cluster
from testbed.exports import count_spans

COLLECTORS = 3


def cpu_seconds(process: psutil.Process) -> float:
    """With that of its children, also of those that have ended."""
    total = sum(process.cpu_times()[:4])
    for child in process.children():
        with suppress(psutil.NoSuchProcess):
            total += sum(child.cpu_times()[:2])
    return total


def disk_bytes(cluster: Cluster, url: str) -> list[int]:
    sizes = []
    for node in cluster.nodes:
        with psycopg.connect(node.url(url.rpartition("/")[2])) as connection:
            sizes += connection.execute("SELECT pg_database_size(current_database())").fetchone()
    return sizes


def measure(cluster: Cluster, collectors: list[Cachewhy], url: str, exports: list) -> None:
    processes = [c.process for c in collectors] + [psutil.Process(n.pid) for n in cluster.nodes]
    calls, cpu, disk = (
        count_spans(exports),
        [*map(cpu_seconds, processes)],
        disk_bytes(cluster, url),
    )
    began = time.monotonic()
    shares = (exports[n::COLLECTORS] for n in range(COLLECTORS))
    with ThreadPoolExecutor() as pool:
        list(pool.map(Cachewhy.send, collectors, shares))
    collectors[0].wait_for(calls)
    seconds = time.monotonic() - began
    spent = [(cpu_seconds(p) - before) / calls for p, before in zip(processes, cpu, strict=True)]
    collectors[0].require(calls)
    grown = [(now - was) / calls for now, was in zip(disk_bytes(cluster, url), disk, strict=True)]
    held, costs = [0, *cluster.rows(url, "call", "fleet")], map(report.duration, spent)
    rows = [("Collector", next(costs), f"{c.memory_mib():.0f} MiB", "", "") for c in collectors]
    for n, cost in enumerate(costs):
        rows.append(
            ("Worker" if n else "Coordinator", cost, "", f"{held[n]:,}", f"{grown[n]:,.0f}")
        )
    header = "Part", "CPU per call", "Memory", "Calls held", "Bytes on disk per call"
    report.table(f"{calls:,} calls of one service in {seconds:.0f} s", header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=float, default=1200)
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    start = time.time() - fleet.MAX_LATE_SECONDS - options.seconds
    # The last late spans would otherwise come one to an export.
    exports = list(fleet.exports(fleet.traffic(**vars(options), start=start), seconds=600))
    with TemporaryDirectory() as folder, citus_cluster() as cluster, ExitStack() as stack:
        url = cluster.new_database()
        servers = (Cachewhy(Path(folder, str(n)), url).running() for n in range(COLLECTORS))
        measure(cluster, list(map(stack.enter_context, servers)), url, exports)


if __name__ == "__main__":
    main()
