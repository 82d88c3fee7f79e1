"""Measures cachewhy beside its peers, and prints Markdown. docs/performance.md has the method."""

import argparse
import os
import platform
import re
import sqlite3
import time
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import peers, report

PARTS = (
    "lookups", "live", "disk", "pages", "collector", "sdk", "texts", "lag", "analyze", "proxy",
    "features", "shapes", "fixes",
)  # fmt: skip


def machine() -> str:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory_gib = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"cachewhy {version('cachewhy')}, Python {platform.python_version()}, "
        f"SQLite {sqlite3.sqlite_version}, Linux. {len(os.sched_getaffinity(0))} cores of "
        f"{name[1] if name else platform.machine()} and {memory_gib:.0f} GiB, "
        f"at a load average of {os.getloadavg()[0]:.1f} before the run."
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="part", help=f"{', '.join(PARTS)}; or all")
    parser.add_argument("--scale", type=float, default=1, help="share of the calls and rounds")
    parser.add_argument("--quick", dest="scale", action="store_const", const=0.05, help="0.05")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}. Choose from {', '.join(PARTS)}.")
    peers.isolate()
    peers.TOOLS.mkdir(exist_ok=True)
    print(machine(), f"Scale: {options.scale:g}.", flush=True)
    for part in options.parts or PARTS:
        began = time.monotonic()
        # Beside the code, since /tmp may be in memory.
        with TemporaryDirectory(dir=peers.TOOLS) as folder:
            import_module(f"benchmarks.{part}").run(options.scale, Path(folder))
        report.note(f"`{part}` took {time.monotonic() - began:.0f} s.")


if __name__ == "__main__":
    main()
