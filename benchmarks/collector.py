"""What one collector process takes in, keeps and needs, beside MLflow and Phoenix."""

import shutil
import time
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks import peers, player, report, sdk, workload
from benchmarks.servers import Cachewhy, MLflow, Phoenix, Server
from benchmarks.workload import AGENT, SMALL, Call, Size
from testbed.exports import Export, count_spans

CALLS, AT_ONCE = 20_000, 100
PEER_CALLS_A_ROUND, ROUNDS = 256, 3
PEERS = (MLflow, Phoenix)
FOOTPRINT_TARGET = 3


class Load(NamedTuple):
    name: str
    size: Size
    # Whose spans the peers are sent.
    emitter: sdk.Tool
    times_mlflow: int


LOADS = (Load("agent", AGENT, sdk.OPENLLMETRY, 20), Load("small", SMALL, sdk.OFFICIAL, 6))


class Intake(NamedTuple):
    """For one call."""

    seconds: float
    cpu_seconds: float
    disk_bytes: float

    @property
    def rate(self) -> str:
        return f"{1 / self.seconds:,.0f} ({report.duration(self.cpu_seconds)})"


def intake(server: Server, exports: list[Export]) -> Intake:
    """From the first export until the last call is stored, and by cachewhy diagnosed."""
    calls, disk, cpu = count_spans(exports), server.disk_bytes(), server.cpu_seconds()
    server.calls += calls
    began = time.perf_counter()
    server.send(exports)
    server.wait_for(server.calls)
    totals = time.perf_counter() - began, server.cpu_seconds() - cpu, server.disk_bytes() - disk
    if isinstance(server, Cachewhy):
        server.require(server.calls)
    return Intake(*(total / calls for total in totals))


def ours(calls: Iterator[Call], at_once: int, folder: Path) -> Intake:
    """After each conversation's first call, which brings a history that nobody saw grow."""
    with player.instrumented() as sink:
        first = sink.take(player.play(islice(calls, at_once)))
        rest = sink.take(player.play(calls))
    shutil.rmtree(folder / Cachewhy.__name__, ignore_errors=True)
    with Cachewhy(folder / Cachewhy.__name__).running() as server:
        intake(server, first)
        return intake(server, rest)


def theirs(load: Load, calls: int, servers: list[Server]) -> list[Intake]:
    """Medians of rounds, after one in which each peer warms up."""
    traffic = sdk.Load(load.name, load.size, AT_ONCE, calls, target=0)
    with sdk.application(load.emitter, "openai") as application:
        rounds = [application.play(traffic, drift=True)[1] for _ in range(ROUNDS + 1)]
    intakes = [[intake(server, exports) for server in servers] for exports in rounds]
    by_peer = zip(*intakes[1:], strict=True)
    return [Intake(*map(median, zip(*own, strict=True))) for own in by_peer]


def disk_around(turn: int, drift: bool, conversations: int, folder: Path) -> float:
    """Bytes for each call of the sixteen turns around this one, which fill whole stored runs."""
    agent = workload.Agent(AGENT, seed="growth", drift=drift)
    live = [agent.conversation(turn + 9, first=turn - 8) for _ in range(conversations)]
    calls = (call for calls in zip(*live, strict=True) for call in calls)
    return ours(calls, conversations, folder).disk_bytes


def footprints(folder: Path) -> Iterator[tuple]:
    """Each restarts on the database that it has filled."""
    kinds = (Cachewhy, *PEERS)
    memory, start = {kind: [] for kind in kinds}, {kind: [] for kind in kinds}
    for _, kind in product(range(ROUNDS), kinds):
        with kind(folder / kind.__name__).running() as server:
            time.sleep(1)
            memory[kind].append(server.memory_mib())
            start[kind].append(server.start_seconds)
    measures = ("Memory when idle", memory, "{:.0f} MiB"), ("Start-up", start, "{:.2f} s")
    for name, samples, unit in measures:
        own, *others = figures = [median(samples[kind]) for kind in kinds]
        yield name, *map(unit.format, figures), *report.ratio(min(others) / own, FOOTPRINT_TARGET)


def run(scale: float, folder: Path) -> None:
    mlflow, phoenix = (peer(folder / peer.__name__) for peer in PEERS)
    with mlflow.running(), phoenix.running():
        calls = max(32, round(PEER_CALLS_A_ROUND * scale))
        rivals = [theirs(load, calls, [mlflow, phoenix]) for load in LOADS]
    rates, disks = [], []
    for load, others in zip(LOADS, rivals, strict=True):
        for drift in (False, True):
            made = workload.calls(load.size, AT_ONCE, drift=drift, seed=load.name)
            own = ours(islice(made, AT_ONCE + round(CALLS * scale)), AT_ONCE, folder)
            label = load.name + ", drifting" * drift
            verdict = report.ratio(others[0].seconds / own.seconds, load.times_mlflow)
            rates.append((label, *(each.rate for each in (own, *others)), *verdict))
            if load.size is AGENT:
                disks.append((label, *(f"{each.disk_bytes:,.0f}" for each in (own, *others))))
    names, verdict = ("cachewhy", "MLflow", "Phoenix"), ("Target", "Met")
    header = "Call", *names, "Ratio to MLflow", *verdict
    report.table("Collector: calls a second (CPU per call)", header, rates)
    report.table("Collector: bytes on disk per call, with keys", ("Call", *names), disks)
    header = "Call", "Turn 10", "Turn 400", *verdict
    report.table("Collector: bytes on disk as a conversation grows", header, _growth(scale, folder))
    header = "Measure", *names, "Ratio", *verdict
    report.table("Collector: memory and start-up", header, footprints(folder))
    report.note(f"Versions: {peers.versions('mlflow', 'phoenix')}.")


def _growth(scale: float, folder: Path) -> Iterator[tuple]:
    for drift in (False, True):
        early, late = (disk_around(t, drift, max(5, round(80 * scale)), folder) for t in (10, 400))
        sizes = f"{early:,.0f}", f"{late:,.0f}"
        yield "agent" + ", drifting" * drift, *sizes, "no more", report.met(late <= early)
