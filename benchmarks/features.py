"""Every other feature, at a size and at ten times that size."""

import json
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import growth, peers, player, recording, report, sdk, stages, week, wires, workload
from benchmarks.commands import cachewhy, spent
from benchmarks.growth import Costs, Subject, cpu_seconds
from benchmarks.servers import Cachewhy
from benchmarks.workload import AGENT
from cachewhy import Layout
from cachewhy_collector.alerts.alerter import Alerter
from cachewhy_collector.jobs.retention import Retention
from cachewhy_collector.pytest_plugin.prompt_cache import PromptCache
from testbed.exports import Export, Sink, count_spans
from testbed.otlp_sink import OtlpSink
from testbed.postgres import find_programs, postgres_server

POSTGRES_CALLS = 12_000
WORDS = [word for line in workload.LINES for word in line.split() if word.isalpha()]


def wire_formats(sink: Sink, messages: int) -> Costs:
    costs = {}
    for wire in wires.ALL:
        made = workload.calls(AGENT._replace(messages=messages), at_once=5, drift=True, wire=wire)
        stages.sdk(list(islice(made, 5)), sink, wire)
        calls = list(islice(made, 150))
        seconds, _ = stages.sdk(calls, sink, wire)
        costs[f"SDK: {wire.NAME}"] = seconds / stages.megabytes(calls)
    return costs


def prompt_function(number: int) -> str:
    heading, *rules = (" ".join(random.choices(WORDS, k=count)) for count in (3, 12, 12, 12, 12))
    template = "\n".join([f"\n\n# {heading}", *rules[:-1], f"{rules[-1]} {{day}}."])
    return f"def prompt_{number}(day):\n    return f{template!r}\n\n\n"


def first_call(modules: int) -> tuple[float, float]:
    """How much later it returns, and its CPU until it is exported."""
    with TemporaryDirectory() as folder, OtlpSink() as sink:
        for number in range(modules):
            last = Path(folder, f"module_{number:05}.py")
            last.write_text("".join(map(prompt_function, range(20))))
        command = [sys.executable, "-m", "benchmarks.first_call", sink.url, folder]
        figures = json.loads(subprocess.check_output(command, cwd=peers.ROOT))
        # The index has a time budget, and giving up would look fast.
        if last.name not in repr(sink.spans[0].outlines):
            raise RuntimeError(f"The prompt was not found among {modules} modules.")
        return figures


def source_index(one_module_seconds: float, modules: int) -> Costs:
    return {"The source index": (first_call(modules + 1)[1] - one_module_seconds) / modules}


def layout(messages: int) -> Costs:
    """Loaded and saved for each request, as a stateless server does."""
    agent = workload.Agent(AGENT, wires.Messages)
    calls = list(agent.conversation(turns=messages // 2 + 10, first=messages // 2 - 10))

    def arrange() -> None:
        saved = None
        for turn, (request, _) in enumerate(calls):
            arranged = Layout("anthropic", saved)
            arranged.append("Steps", f"Steps taken so far: {turn}")
            arranged.arrange(**request)
            saved = arranged.to_json()

    return {"`Layout`": cpu_seconds(arrange) / stages.megabytes(calls)}


def fixture(requests: int) -> Costs:
    """A test of whole conversations that keep the rules."""
    agent = workload.Agent(AGENT)
    calls = [call for _ in range(requests // 5) for call in agent.conversation(turns=5)]

    def test() -> None:
        with PromptCache() as check:
            player.play(calls)
        if failure := check.failure():
            raise RuntimeError(failure)

    added = cpu_seconds(test) - cpu_seconds(partial(player.play, calls))
    return {"The pytest fixture": added / len(calls)}


def importing(folder: Path, calls: int) -> Costs:
    def seconds(count: int) -> float:
        path = recording.write(folder / "calls.jsonl", count, drift=True)
        with Sink() as sink:
            used = spent(cachewhy("import", path, "--endpoint", sink.url))
            sink.take(count)
        return used.cpu_seconds

    return {"`import`, past its start": (seconds(calls + 1) - seconds(1)) / calls}


def other_emitters(messages: int) -> Costs:
    costs, load = {}, sdk.Load("", AGENT._replace(messages=messages), 3, 30, target=0)
    for tool in (sdk.OPENLLMETRY, sdk.OPENINFERENCE):
        with sdk.application(tool, "openai") as application:
            _, exports = application.play(load, drift=True)
        megabytes = sum(len(export.plain) for export in exports) / 1e6
        costs[f"Collector: spans of {tool.name}"] = stages.collector_seconds(exports) / megabytes
    return costs


def upkeep(calls: int) -> Costs:
    """Of a hundred calls a minute, so that more calls are also more minutes."""
    seconds, now = 0.6 * calls, time.time()
    with stages.collector() as collector:
        collector.now, database = now, collector.database
        stages.diagnose(collector, week.Tape(calls).exports(calls, now - seconds, seconds))
        jobs = {
            "The plan": collector.settle,
            "Alert evaluation": Alerter(database, clock=lambda: now + 600).evaluate,
            "Retention": partial(Retention(database, 2, 2).sweep, now + week.SECONDS),
        }
        return {name: cpu_seconds(job) / calls for name, job in jobs.items()}


def sharing(exports: list[Export], folder: Path, locations: list[str | None]) -> str:
    """Calls a second, stored and diagnosed by collectors that are sent the exports in turn."""
    calls, count = count_spans(exports), len(locations)
    with ExitStack() as stack, ThreadPoolExecutor(count) as pool:
        servers = [
            stack.enter_context(Cachewhy(folder / f"collector-{number}", location).running())
            for number, location in enumerate(locations)
        ]
        began = time.perf_counter()
        list(pool.map(Cachewhy.send, servers, (exports[n::count] for n in range(count))))
        servers[0].wait_for(calls)
        seconds = time.perf_counter() - began
        servers[0].require(calls)
    return f"{calls / seconds:,.0f}"


def databases(calls: int, folder: Path) -> None:
    if not find_programs():
        return report.note("PostgreSQL was not measured: its initdb is not on the PATH.")
    exports = list(week.Tape(calls).exports(calls, time.time() - 600, 600, batch=256))
    with postgres_server() as postgres:
        locations = [None], [postgres.new_database()], 2 * [postgres.new_database()]
        rates = [sharing(exports, folder, each) for each in locations]
    header = "SQLite", "PostgreSQL", "PostgreSQL, two collectors"
    return report.table("Calls a second, of six services, on each database", header, [rates])


def subjects(scale: float, folder: Path, first_call_seconds: float) -> Iterator[Subject]:
    def scaled(size: int) -> int:
        return max(20, round(size * scale))

    with player.instrumented() as sink:
        yield Subject("{} messages", scaled(60), "MB", partial(wire_formats, sink))
    yield Subject("{} modules", scaled(100), "module", partial(source_index, first_call_seconds))
    yield Subject("{} messages", scaled(60), "MB", layout)
    yield Subject("{} requests", scaled(200), "request", fixture)
    yield Subject("{} agent calls", scaled(300), "call", partial(importing, folder))
    yield Subject("{} messages", scaled(60), "MB", other_emitters)
    yield Subject("{} calls", scaled(1500), "call", upkeep)


def run(scale: float, folder: Path) -> None:
    delays, seconds = zip(*(first_call(1) for _ in range(3)), strict=True)
    header = "Delay to the call", "CPU until it is exported"
    report.table("The first call in a process", header, [map(report.spread, (delays, seconds))])
    growth.table("Other features", subjects(scale, folder, min(seconds)))
    databases(round(POSTGRES_CALLS * scale), folder)
