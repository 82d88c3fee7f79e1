"""Ten minutes of a large fleet through one collector: what it costs, and whether it is right."""

import gc
import pickle
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

from sqlalchemy import Connection

from benchmarks import report
from benchmarks.servers import Cachewhy
from cachewhy.model.call import Call
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.sequencer import Sequencer
from cachewhy_collector.diagnosis.verdict import Verdict
from cachewhy_collector.store.database import Database
from cachewhy_collector.store.ids import start_of
from cachewhy_collector.store.records import calls
from cachewhy_collector.store.records.outlines import StoredOutlines
from cachewhy_collector.store.tables import CALL
from testbed import fleet
from testbed.collector import export_request
from testbed.exports import Export

SERVICE = "fleet"
RATE, SECONDS = 1200, 600
MEMORY_TARGET_MIB, RESTART_TARGET_SECONDS = 350, 2
# The calls that are timed after a restart.
FIRST_CALLS = 100
AGES = (3600, "an hour back"), (300, "five minutes back"), (0, "just before")


def write(folder: Path, seconds: float) -> int:
    truth = {}
    with (folder / "exports").open("wb") as file:
        for batch in fleet.batches(fleet.traffic(RATE, seconds, service=SERVICE)):
            pickle.dump((batch[-1].time - fleet.START, len(batch), fleet.export(batch)), file)
            truth |= {arrival.call.id: (arrival.cause, arrival.parent) for arrival in batch}
    (folder / "truth").write_bytes(pickle.dumps(truth))
    return len(truth)


def read(folder: Path) -> Iterator[tuple[float, int, Export]]:
    """Each export with its second and its number of calls."""
    with (folder / "exports").open("rb") as file:
        while file.peek(1):
            yield pickle.load(file)


def stints(folder: Path, seconds: float, total: int) -> Iterator[tuple]:
    """The collector is restarted after a tenth of the calls, and when only stragglers are left."""
    server, tape, sent = Cachewhy(folder), read(folder), 0
    ends = {
        "The first tenth": lambda _: sent >= total / 10,
        "The rest": lambda second: second >= seconds + 60,
        "The longest calls, and late spans": lambda _: False,
    }
    for name, is_over in ends.items():
        with server.running():
            before, cpu = sent, server.cpu_seconds()
            first_verdicts, taken = _first_verdicts(server, tape)
            sent += taken
            for second, count, export in tape:
                # Simulated time goes on only while the diagnosis is under two seconds behind.
                while server.waiting() > 2 * RATE:
                    time.sleep(0.1)
                server.send([export])
                sent += count
                if is_over(second):
                    break
            server.wait_for(sent)
            cpu, peak = server.cpu_seconds() - cpu, server.peak_mib()
            server.require(sent)
        met = peak < MEMORY_TARGET_MIB and first_verdicts < RESTART_TARGET_SECONDS
        times = map(report.duration, (cpu / (sent - before), first_verdicts))
        yield name, f"{sent - before:,}", *times, f"{peak:.0f} MiB", report.met(met)


def _first_verdicts(server: Cachewhy, tape: Iterator[tuple]) -> tuple[float, int]:
    """How long the next calls wait for their verdicts, and how many it took from the tape."""
    spans = []
    while len(spans) < FIRST_CALLS and (upcoming := next(tape, None)):
        spans += upcoming[-1].spans
    first, rest = (
        Export(export_request(some).SerializeToString(), gzipped=False)
        for some in (spans[:FIRST_CALLS], spans[FIRST_CALLS:])
    )
    began = time.perf_counter()
    server.send([first])
    while server.new_calls():
        time.sleep(0.02)
    seconds = time.perf_counter() - began
    server.send([rest])
    return seconds, len(spans)


def in_one_pass(connection: Connection) -> Iterator[tuple[Call, Verdict, Verdict | None]]:
    """Each call with the verdict that `analyze` would give it, and the collector's."""
    sequencer, stored, last = Sequencer(StoredOutlines(connection, SERVICE), Rules()), {}, ""
    first = calls.query(SERVICE).order_by(CALL.c.id).limit(500)
    while some := calls.load(connection, SERVICE, first.where(CALL.c.id > last)):
        for each in some:
            stored[last := each.call.id] = each.verdict
            yield from ((c, v, stored.pop(c.id)) for c, v in sequencer.take(each.call))
    yield from ((c, v, stored.pop(c.id)) for c, v in sequencer.finish())


def checks(folder: Path) -> list[tuple]:
    gc.disable()  # It holds millions of objects, and makes no cycles.
    truth, seen, right = pickle.loads((folder / "truth").read_bytes()), Counter(), Counter()
    with closing(Database(Cachewhy(folder).database)) as database, database.read() as connection:
        for call, expected, verdict in in_one_pass(connection):
            cause, parent = truth[call.id]
            found = {"The verdict is that of `analyze`": verdict == expected}
            found["The cause is the true one"] = verdict.cause is cause
            if parent:
                gap = call.started - start_of(parent)
                age = next((name for least, name in AGES if gap >= least), "later by its clock")
                found[f"Parent found, {age}"] = verdict.earlier_call == parent
            seen.update(found.keys())
            right.update(name for name, holds in found.items() if holds)
    return [(name, f"{right[name]:,}", f"{count:,}") for name, count in sorted(seen.items())]


def run(scale: float, folder: Path) -> None:
    seconds = SECONDS * scale
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:  # To give their memory back.
        total = pool.submit(write, folder, seconds).result()
        header = "Part", "Calls", "CPU per call", "First verdicts", "Most memory", "Met"
        title = f"{RATE:,} calls a second for {seconds:.0f} seconds"
        report.table(title, header, stints(folder, seconds, total))
        report.table("Its verdicts", ("Check", "Right", "Of"), pool.submit(checks, folder).result())
