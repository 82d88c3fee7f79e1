"""Kills collectors under load, and compares what is left with an undisturbed run.

python -m testbed.kills [--kills 20] [--seed 0] [--citus]
"""

import argparse
import itertools
import random
import signal
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import NamedTuple

import httpx2
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from cachewhy_collector.store.database import Database
from testbed.citus import citus_cluster
from testbed.collector import (
    Collector,
    export_request,
    results,
    served,
    spans_of,
    wait_until_diagnosed,
)
from testbed.fleet import exports, traffic
from testbed.postgres import postgres_server
from testbed.scenarios import CATALOGUE

SERVICES, SENDERS, BATCH_SPANS = 6, 3, 10
MAX_BATCHES = 2000
PATIENCE_SECONDS, SUMMING_SECONDS = 300, 30
STARTED_NS = 1_750_000_000 * 10**9
PROTOBUF = {"content-type": "application/x-protobuf"}


class Outcome(NamedTuple):
    acknowledged: int
    lost: int
    counted_twice: int
    same_results: bool
    # By HTTP status, where 0 is a broken connection.
    answers: dict[int, int]


class Collectors(ExitStack):
    """Collector processes on one database."""

    def __init__(self, location, size):
        super().__init__()
        self._location, self.size, self.running = location, size, {}

    def start(self, number):
        process, url = self.enter_context(served(self._location, stderr=subprocess.DEVNULL))
        httpx2.get(f"{url}/readyz", timeout=PATIENCE_SECONDS).raise_for_status()
        self.running[number] = process, url

    def kill(self, number, how):
        process, _ = self.running[number]
        process.send_signal(how)
        process.wait(PATIENCE_SECONDS)
        del self.running[number]


def batches(rng, scenes):
    """The scenes again and again, as new spans of later hours, each round in a random order."""
    for hour in itertools.count():
        spans = []
        for scene in scenes:
            shift = STARTED_NS + hour * 3600 * 10**9 - scene[0].start_time_unix_nano
            for span in scene:
                copy = Span(attributes=span.attributes)
                copy.trace_id, copy.span_id = rng.randbytes(16), rng.randbytes(8)
                copy.start_time_unix_nano = span.start_time_unix_nano + shift
                copy.end_time_unix_nano = span.end_time_unix_nano + shift
                spans.append(copy)
        rng.shuffle(spans)
        yield from (spans[n : n + BATCH_SPANS] for n in range(0, len(spans), BATCH_SPANS))


def fleet_batches(seed):
    """One service with many conversations at once, which a cluster has to share out."""
    arrivals = traffic(rate=10, seconds=10**6, start=STARTED_NS / 1e9, seed=seed)
    for export in exports(arrivals, BATCH_SPANS, seconds=600):
        yield export.spans


def send(fleet, load, seed, enough):
    """Offers each batch to any collector until one takes it, and never after that."""
    rng, taken, answers = random.Random(seed), [], []
    with httpx2.Client(headers=PROTOBUF, timeout=60) as client:
        for batch in load:
            body, deadline = export_request(batch).SerializeToString(), patience()
            while True:
                if running := list(fleet.running.values()):
                    answers.append(offer(client, rng.choice(running)[1], body))
                    if answers[-1] == 200:
                        break
                assert time.monotonic() < deadline, "No collector takes spans."
                time.sleep(0.05)
            taken += batch
            if enough.wait(0.02 * fleet.size):
                break
            assert len(taken) < MAX_BATCHES * BATCH_SPANS, "The load ended before the kills did."
    return taken, answers


def patience():
    return time.monotonic() + PATIENCE_SECONDS


def offer(client, url, body):
    with suppress(httpx2.TransportError):
        return client.post(f"{url}/v1/traces", content=body).status_code
    return 0


def disturb(fleet, rng, kills, postgres):
    for kill in range(kills):
        time.sleep(rng.uniform(0.2, 1.2))
        victim = rng.randrange(fleet.size)
        fleet.kill(victim, (signal.SIGKILL, signal.SIGTERM)[kill % 2])
        if postgres and kill % 5 == 0:
            postgres.stop()
            time.sleep(rng.uniform(0.2, 1.2))
            postgres.start()
        # The last one stays dead if there are others, which then have to finish its work.
        if kill < kills - 1 or fleet.size == 1:
            fleet.start(victim)


def run(location, *, kills, seed=0, collectors=1, postgres=None):
    """`postgres` is a server to crash and restart as well."""
    rng, enough = random.Random(seed), Event()
    scenes = [
        spans_of(CATALOGUE[name](seed).records, f"service-{n % SERVICES}")
        for n, name in enumerate(rng.sample(sorted(CATALOGUE), 2 * SERVICES))
    ]
    with Collectors(location, collectors) as fleet, ThreadPoolExecutor(SENDERS) as pool:
        list(pool.map(fleet.start, range(collectors)))  # At once, so that their migrations meet.
        loads = [batches(random.Random(rng.random()), scenes) for _ in range(SENDERS - 1)]
        loads.append(fleet_batches(seed))
        senders = [pool.submit(send, fleet, load, rng.random(), enough) for load in loads]
        try:
            disturb(fleet, rng, kills, postgres)
        finally:
            enough.set()
        taken = [span for sender in senders for span in sender.result()[0]]
        answers = Counter(answer for sender in senders for answer in sender.result()[1])
        with closing(Database(location)) as database:
            wait_until_diagnosed(database, PATIENCE_SECONDS)
            expected = undisturbed(taken)
            # Conversations that lost a call are summed again a little after the last verdict.
            deadline = time.monotonic() + SUMMING_SECONDS
            while (found := results(database)) != expected and time.monotonic() < deadline:
                time.sleep(0.25)
    ids, expected_ids = ({row.call_id for row in r["verdict"]} for r in (found, expected))
    twice = sum(row.calls for row in found["traffic"]) - len(ids & expected_ids)
    return Outcome(len(taken), len(expected_ids - ids), twice, found == expected, dict(answers))


def undisturbed(spans):
    with TemporaryDirectory() as folder:
        collector = Collector(Path(folder, "undisturbed.db"))
        with closing(collector.database):
            for start in range(0, len(spans), 500):
                collector.send(spans[start : start + 500])
            return results(collector.settle().database)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--citus", action="store_true", help="on a cluster with two workers")
    options = vars(parser.parse_args())
    if options.pop("citus"):
        with citus_cluster() as cluster:
            outcome = run(
                cluster.new_database(), collectors=3, postgres=cluster.workers[0], **options
            )
        print("Three collectors on Citus, and a worker crashes too:", outcome)
        return
    with TemporaryDirectory() as folder, postgres_server() as postgres:
        print("SQLite:", run(Path(folder, "kills.db"), **options), flush=True)
        print("PostgreSQL:", run(postgres.new_database(), **options), flush=True)
        outcome = run(postgres.new_database(), collectors=3, postgres=postgres, **options)
        print("Three collectors, and PostgreSQL crashes too:", outcome)


if __name__ == "__main__":
    main()
