"""What the SDK adds to a call, beside the other ways to trace one."""

import json
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks import peers, report
from benchmarks.workload import AGENT, HUGE, SMALL, Size
from testbed.exports import Export, Sink

ROUNDS = 14
BYTES_TARGET = 30
IMPORT_TARGET_SECONDS = 0.1
CALL, VERDICT = ("Client", "Call"), ("Which", "Ratio", "Target", "Met")


class Tool(NamedTuple):
    name: str
    environment: str | None
    clients: tuple[str, ...] = ("openai", "anthropic")


OURS = Tool("cachewhy", None)
# Its figure should be zero, so it shows the method's error.
CONTROL = Tool("nothing", None)
OFFICIAL = Tool("OpenTelemetry", "opentelemetry", ("openai",))
OWN_BLIND = Tool("anthropic's own, no content", None, ("anthropic",))
OPENLLMETRY = Tool("OpenLLMetry", "openllmetry")
OPENINFERENCE = Tool("OpenInference", "openinference")
READERS = (
    OPENLLMETRY,
    OPENINFERENCE,
    Tool("anthropic's own", None, ("anthropic",)),
)
TOOLS = (OURS, *READERS, OFFICIAL, OWN_BLIND, CONTROL)


class Load(NamedTuple):
    name: str
    size: Size
    at_once: int
    calls_a_round: int
    target: float
    rivals: tuple[Tool, ...] = READERS
    streamed: bool = False


LOADS = (
    Load("small", SMALL, 25, 100, target=1, rivals=(*READERS, OFFICIAL, OWN_BLIND)),
    Load("agent", AGENT, 15, 30, target=3),
    Load("huge", HUGE, 5, 10, target=5),
    Load("agent, streamed", AGENT, 7, 14, target=3, rivals=(*READERS, OFFICIAL), streamed=True),
)


@dataclass
class Cost:
    """For one call, round by round."""

    seconds: list[float] = field(default_factory=list)
    plain_bytes: list[float] = field(default_factory=list)
    sent_bytes: list[float] = field(default_factory=list)


class Result(NamedTuple):
    label: tuple[str, str]
    load: Load
    costs: dict[Tool, Cost]


class Application(NamedTuple):
    tool: Tool
    process: subprocess.Popen
    sink: Sink

    def play(self, load: Load, *, drift: bool) -> tuple[float, list[Export]]:
        order = load.name, load.size, load.at_once, drift, load.streamed, load.calls_a_round
        print(json.dumps(order), file=self.process.stdin, flush=True)
        seconds = float(self.process.stdout.readline())
        return seconds, self.sink.take(0 if self.tool is CONTROL else load.calls_a_round)


@contextmanager
def application(tool: Tool, client: str) -> Iterator[Application]:
    command = [peers.python(tool.environment), "-m", "benchmarks.application", tool.name, client]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with Sink() as sink, subprocess.Popen([*command, sink.url], cwd=peers.ROOT, **pipes) as process:
        yield Application(tool, process, sink)


def measure(client: str, rounds: int, loads: Iterable[tuple[Load, bool]]) -> Iterator[Result]:
    with ExitStack() as stack:
        tools = [tool for tool in TOOLS if client in tool.clients]
        running = [stack.enter_context(application(tool, client)) for tool in tools]
        for load, drift in loads:
            costs = {tool: Cost() for tool in tools}
            # In this round the tools meet the code, and histories that they did not see grow.
            for one in running:
                one.play(load, drift=drift)
            for _, one in product(range(rounds), running):
                seconds, exports = one.play(load, drift=drift)
                cost, calls = costs[one.tool], load.calls_a_round
                cost.seconds.append(seconds)
                cost.plain_bytes.append(sum(len(export.plain) for export in exports) / calls)
                cost.sent_bytes.append(sum(len(export.body) for export in exports) / calls)
            yield Result((f"`{client}`", load.name + ", drifting" * drift), load, costs)


def against_the_best(result: Result) -> tuple:
    seconds = {tool: median(cost.seconds) for tool, cost in result.costs.items()}
    best = min(seconds.keys() & result.load.rivals, key=seconds.get)
    # A figure that is lost in the method's error is taken to be as large as that error.
    ours = max(seconds[OURS], abs(seconds[CONTROL]))
    figures = (report.spread(result.costs[tool].seconds) for tool in (OURS, best))
    verdict = report.ratio(seconds[best] / ours, result.load.target)
    return *result.label, *figures, best.name, *verdict


def every_tool(result: Result) -> tuple:
    costs = (result.costs.get(tool) for tool in TOOLS)
    return *result.label, *(report.spread(cost.seconds) if cost else "–" for cost in costs)


def exported(result: Result) -> tuple:
    plain = {tool: median(cost.plain_bytes) for tool, cost in result.costs.items()}
    best = min(plain.keys() & READERS, key=plain.get)
    sizes = median(result.costs[OURS].sent_bytes), plain[OURS], plain[best]
    verdict = report.ratio(plain[best] / plain[OURS], BYTES_TARGET)
    return *result.label, *(f"{size:,.0f}" for size in sizes), best.name, *verdict


def set_up(rounds: int) -> tuple:
    ours = "import cachewhy; cachewhy.instrument(endpoint=sys.argv[1])"
    theirs = (
        "from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter\n"
        "from opentelemetry.sdk.trace import TracerProvider, export\n"
        "processor = export.BatchSpanProcessor(OTLPSpanExporter(sys.argv[1]))\n"
        "TracerProvider().add_span_processor(processor)"
    )
    with Sink() as sink:
        # The first round leaves the bytecode.
        runs = [[_seconds(code, sink.url) for code in (ours, theirs)] for _ in range(rounds + 1)]
    ours, theirs = zip(*runs[1:], strict=True)
    target = f"under {report.duration(IMPORT_TARGET_SECONDS)}"
    verdict = report.met(median(ours) < IMPORT_TARGET_SECONDS)
    return report.spread(ours), report.spread(theirs), target, verdict


def _seconds(code: str, endpoint: str) -> float:
    timed = f"import sys, time\nt = time.process_time()\n{code}\nprint(time.process_time() - t)"
    return float(subprocess.check_output([peers.python(None), "-c", timed, endpoint]))


def compare(title: str, rounds: int, loads: list[tuple[Load, bool]]) -> list[Result]:
    """Measures and reports each load, which comes with whether to make it drift."""
    results = [result for client in OURS.clients for result in measure(client, rounds, loads)]
    header = *CALL, "cachewhy", "Best peer", *VERDICT
    report.table(f"{title}: added CPU per call", header, map(against_the_best, results))
    header = *CALL, *(tool.name for tool in TOOLS)
    report.table(f"{title}: added CPU per call, every tool", header, map(every_tool, results))
    return results


def run(scale: float, folder: Path) -> None:
    rounds = max(3, round(ROUNDS * scale))
    results = compare("SDK", rounds, list(product(LOADS, (False, True))))
    header = *CALL, "cachewhy, as sent", "cachewhy, plain", "Best peer, plain", *VERDICT
    agents = [result for result in results if result.load.name == "agent"]
    report.table("SDK: bytes exported per call", header, map(exported, agents))
    header = "`import cachewhy; instrument()`", "OpenTelemetry's SDK and exporter", "Target", "Met"
    report.table("SDK: CPU to set up", header, [set_up(rounds)])
    report.note(f"Versions: {peers.versions('openllmetry', 'openinference', 'opentelemetry')}.")
