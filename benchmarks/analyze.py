"""`cachewhy analyze` on a large recording, beside merely parsing it."""

from itertools import chain, product
from pathlib import Path
from statistics import median

import msgspec

from benchmarks import peers, recording, report
from benchmarks.commands import cachewhy, spent
from benchmarks.workload import AGENT, SMALL

CALLS, ROUNDS = 10_000, 3
SIZES = {"agent": AGENT, "small": SMALL}
TARGET_RATIO, TARGET_MIB = 2, 500
PARSE = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"


def row(calls: int, drift: bool, strings: bool, folder: Path, kind: str = "agent") -> tuple:
    path = recording.write(
        folder / "calls.jsonl", calls, drift=drift, strings=strings, size=SIZES[kind]
    )
    commands = cachewhy("analyze", path, "--json"), [peers.python(None), "-c", PARSE, path]
    ours, _ = runs = [], []
    for _, (command, done) in product(range(ROUNDS), zip(commands, runs, strict=True)):
        done.append(spent(command))
    if (reported := len(msgspec.json.decode(ours[0].output)["calls"])) != calls:
        raise RuntimeError(f"The recording has {calls} calls, but the report has {reported}.")
    seconds = [[run.cpu_seconds for run in done] for done in runs]
    ratio, peak = median(seconds[0]) / median(seconds[1]), max(run.peak_mib for run in ours)
    return (
        f"{path.stat().st_size / 1e9:.2f} GB, {calls:,} {kind} calls" + ", drifting" * drift,
        "strings" if strings else "objects",
        *map(report.spread, seconds),
        f"{ratio:.2f}×",
        f"{peak:.0f} MiB",
        f"at most {TARGET_RATIO}×, under {TARGET_MIB} MiB",
        report.met(ratio <= TARGET_RATIO and peak < TARGET_MIB),
    )


def run(scale: float, folder: Path) -> None:
    header = (
        "Recording",
        "Bodies",
        "`analyze`",
        "`json.loads`",
        "Ratio",
        "Peak memory",
        "Target",
        "Met",
    )
    kinds = product((False, True), repeat=2)
    rows = (row(round(CALLS * scale), drift, strings, folder) for strings, drift in kinds)
    small = (row(round(6 * CALLS * scale), d, False, folder, "small") for d in (False, True))
    report.table("`analyze`: CPU time", header, chain(rows, small))
