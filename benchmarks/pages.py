"""How long every page and JSON route takes with ten million stored calls, while more arrive."""

import shutil
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import product
from pathlib import Path
from statistics import median, quantiles
from threading import Event
from urllib.parse import urlencode

from xxhash import xxh32_hexdigest

from benchmarks import hours, peers, report
from benchmarks.servers import Cachewhy
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.store.database import Database
from cachewhy_dashboard.app import create_app
from testbed import fleet
from testbed.exports import Export

CALLS = 10_000_000
LIVE_CALLS_A_SECOND = 100
LIVE_SECONDS, ROUNDS = 600, 30
TARGET_SECONDS = 0.2
# The pages look back from now, so a kept week slides out of their view.
KEEP_SECONDS = 3 * 3600
# A database that was filled before one of these changed is filled again.
MIGRATIONS = "collector/cachewhy_collector/store/migrations/versions/*.py"


def filled(scale: float, folder: Path) -> Path:
    sources = sorted(peers.ROOT.glob(MIGRATIONS))
    version = xxh32_hexdigest(b"".join(path.read_bytes() for path in sources))
    calls = round(CALLS * scale)
    kept = peers.TOOLS / f"week-{calls}-{version}.db"
    if not kept.exists() or time.time() - kept.stat().st_mtime > KEEP_SECONDS:
        print(f"Filling {kept}", file=sys.stderr)
        for old in peers.TOOLS.glob(f"week-{calls}-*.db"):
            old.unlink()
        hours.fill(calls, time.time(), folder / "filling").replace(kept)
    return kept


def routes(folder: Path) -> list[str]:
    """Every path that answers GET."""

    def paths(routes: list) -> Iterator[str]:
        for route in routes:
            if included := getattr(route, "original_router", None):
                yield from paths(included.routes)
            elif "GET" in getattr(route, "methods", ()):
                yield route.path

    with closing(Database(folder / "empty.db")) as database:
        return list(paths(create_app(database, Rules()).routes))


def addresses(routes: list[str], server: Cachewhy) -> dict[str, list[str]]:
    """Ways to ask for each route, of which none narrows the week."""
    findings = server.get("/api/findings")["findings"]
    listed = server.get("/api/conversations")["conversations"][:10]
    conversations = [{"service": each["service"], "id": each["id"]} for each in listed]
    calls = [server.get("/api/search", q=each["id"])["calls"][-1] for each in conversations]
    trace = server.get(f"/api/calls/{calls[0]['id']}")["facts"]["Trace id"]
    searches = [{"q": id} for id in (calls[0]["id"], trace, conversations[0]["id"], "nowhere")]
    filters = [{}, {"range": "all"}, {"service": hours.SERVICES[0]}]
    ids = {"/findings/{id}": findings, "/calls/{id}": calls}
    queries = {"/conversation": conversations, "/search": searches}

    def ways(route: str) -> list[str]:
        if (page := route.removeprefix("/api")) in ids:
            return [route.format(id=each["id"]) for each in ids[page]]
        return [f"{route}?{urlencode(query)}" for query in queries.get(page, filters)]

    return {route: ways(route) for route in routes}


def keep_sending(server: Cachewhy, exports: list[Export], stop: Event) -> float:
    """One a second. Returns the calls a second that the collector took."""
    began, calls = time.time(), 0
    for second, export in enumerate(exports):
        if stop.wait(max(0, began + second - time.time())):
            return calls / (time.time() - began)
        server.send([export])
        calls += len(export.spans)
    raise RuntimeError("The pages took longer than the traffic lasted.")


def timings(server: Cachewhy, asked: dict[str, list[str]], rounds: int) -> dict[str, list[float]]:
    seconds = defaultdict(list)
    for number, (route, ways) in product(range(rounds), asked.items()):
        began = time.perf_counter()
        response = server.client.get(ways[number % len(ways)])
        seconds[route].append(time.perf_counter() - began)
        if response.is_error:
            response.raise_for_status()
    return seconds


def row(route: str, usual: list[float], busy: list[float]) -> tuple:
    p95, busy_p95 = (quantiles(each, n=20, method="inclusive")[-1] for each in (usual, busy))
    figures = map(report.duration, (median(usual), p95, median(busy), busy_p95))
    return f"`{route}`", *figures, report.met(max(p95, busy_p95) < TARGET_SECONDS)


def run(scale: float, folder: Path) -> None:
    server, stop = Cachewhy(folder), Event()
    shutil.copyfile(filled(scale, folder), server.database)
    arrivals = hours.traffic(LIVE_CALLS_A_SECOND, time.time(), LIVE_SECONDS, seed=1)
    first, *live = fleet.exports(arrivals, LIVE_CALLS_A_SECOND, seconds=LIVE_SECONDS)
    with server.running(), ThreadPoolExecutor(1) as pool:
        stored = server.get("/api/overview")["totals"]["calls"]
        findings = len(server.get("/api/findings")["findings"])
        asked = addresses(routes(folder), server)
        began = time.time()
        server.send([first])
        server.wait_for(stored + LIVE_CALLS_A_SECOND)
        catching_up = report.duration(time.time() - began)
        sending = pool.submit(keep_sending, server, live, stop)
        try:
            # At first the alerts go through the copied week, as they would after an import.
            busy = timings(server, asked, rounds := max(10, round(ROUNDS * scale)))
            while server.judged_hours() < len(hours.SERVICES) * (hours.HOURS - 1):
                time.sleep(1)
            judging = report.duration(time.time() - began)
            usual = timings(server, asked, rounds)
        finally:
            stop.set()
        rate, memory_mib = sending.result(), server.peak_mib()
    header = "Route", "Median", "95th percentile", "Busy: median", "95th percentile", "Met"
    report.table("Pages and JSON routes", header, (row(r, usual[r], busy[r]) for r in asked))
    report.note(
        f"The last seven days held {stored:,} calls of {len(hours.SERVICES)} services, with "
        f"{findings} findings. After the collector's start, the first new calls were diagnosed in "
        f"{catching_up}. Then {rate:.0f} calls a second arrived while the pages were timed, "
        f"and the collector took at most {memory_mib:.0f} MiB. The alerts had judged the week "
        f"after {judging} at most."
    )
