"""A fleet's traffic in real time: the CPU that a call costs, and how long its verdict takes."""

import time
from pathlib import Path
from statistics import median, quantiles

from benchmarks import report
from benchmarks.servers import Cachewhy
from testbed import fleet
from testbed.exports import Export

RATES = 3, 30, 200
# Until the longest calls end and conversations are under way, the past is sent in bulk.
PAST_SECONDS, IDLE_SECONDS, LIVE_SECONDS = 180, 10, 60
CPU_TARGET_SECONDS, VERDICT_TARGET_SECONDS = 0.001, 2


def play(server: Cachewhy, due: list[tuple[float, list[str], Export]]) -> list[float]:
    """Sends each export at its second, and returns how long each call waited for its verdict."""
    began, sent, waits = time.perf_counter(), {}, []
    while due or sent:
        while due and due[0][0] <= time.perf_counter() - began:
            second, ids, export = due.pop(0)
            sent |= dict.fromkeys(ids, second)
            server.send([export])
        time.sleep(0.05)
        done, now = sent.keys() - server.new_calls(), time.perf_counter() - began
        waits += [now - sent.pop(id) for id in done]
    return waits


def measure(rate: float, seconds: float, folder: Path) -> tuple:
    now, past, due = time.time(), [], []
    for batch in fleet.batches(
        fleet.traffic(rate, PAST_SECONDS + seconds, start=now - PAST_SECONDS)
    ):
        if (second := batch[-1].time - now) < 0:
            past.append(fleet.export(batch))
        elif second < seconds:
            due.append((second, [arrival.call.id for arrival in batch], fleet.export(batch)))
    with Cachewhy(folder).running() as server:
        server.send(past)
        server.wait_for(0)
        time.sleep(IDLE_SECONDS)
        cpu = server.cpu_seconds()
        time.sleep(IDLE_SECONDS)
        idle = (server.cpu_seconds() - cpu) / IDLE_SECONDS
        began, cpu = time.perf_counter(), server.cpu_seconds()
        waits = play(server, due)
        cost = (server.cpu_seconds() - cpu - idle * (time.perf_counter() - began)) / len(waits)
    p95 = quantiles(waits, n=20)[-1]
    costs = f"{idle:.1%}", report.duration(cost), report.met(cost < CPU_TARGET_SECONDS)
    times = map(report.duration, (median(waits), p95))
    return rate, *costs, *times, report.met(p95 < VERDICT_TARGET_SECONDS)


def run(scale: float, folder: Path) -> None:
    header = "Calls a second", "Idle", "CPU per call", "Met", "Verdict", "95th percentile", "Met"
    seconds = max(10, LIVE_SECONDS * scale)
    rows = (measure(rate, seconds, folder / str(rate)) for rate in RATES)
    report.table("A live fleet", header, rows)
