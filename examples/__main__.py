"""Runs both examples, before, with fix strings and after, against a real llama-server."""

import argparse
import sys
from pathlib import Path

import cachewhy
from examples.runs import EXAMPLES, Run, run, run_with_strings, simulate, strings_for
from testbed.llama import find_llama_server, llama_server

ROW = "{:<14}{:>7}{:>10}{:>13}{:>17}{:>16}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples", description=__doc__)
    parser.add_argument("--record", type=Path, metavar="FOLDER", help="write each run's calls here")
    parser.add_argument("--endpoint", metavar="URL", help="send each run to this collector")
    options = parser.parse_args()
    if find_llama_server() is None:
        sys.exit("llama-server was not found. See examples/README.md for how to install it.")

    runs, strings = {}, {}
    with llama_server() as base_url:
        for name in EXAMPLES:
            if options.endpoint:
                cachewhy.instrument(service=name, endpoint=options.endpoint)
            runs[name] = run(name, base_url)
            if name.endswith("-before"):
                strings[name] = own = strings_for(runs[name])
                fixed = run_with_strings(name, base_url, own, options.endpoint)
                runs[name.replace("before", "strings")] = fixed
    if options.record:
        options.record.mkdir(parents=True, exist_ok=True)
        for name, result in runs.items():
            result.save(options.record / f"{name}.jsonl")

    show("Measured on llama-server", runs)
    for name, own in strings.items():
        print(f"\nThe strings for {name}: {'; '.join(own)}")
    blocks = {name: simulate(name, block_tokens=1600) for name in ("chat-before", "chat-after")}
    show("\nSimulated, on a cache with 1,600-token blocks", blocks)


def show(title: str, runs: dict[str, Run]) -> None:
    print(title)
    print(ROW.format("", "Calls", "Hit rate", "From call 2", "Uncached tokens", "System prompts"))
    for name, result in runs.items():
        rates = f"{result.hit_rate():.1%}", f"{result.hit_rate(skip=1):.1%}"
        uncached, prompts = f"{result.uncached_tokens:,}", len(set(result.system_prompts))
        print(ROW.format(name, len(result.records), *rates, uncached, prompts))


if __name__ == "__main__":
    main()
