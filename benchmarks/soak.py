"""An application calls as fast as it can, while its memory and the collector's are watched.

python -m benchmarks.soak [--minutes 10] [--postgres]      (Linux)
"""

import argparse
import itertools
import json
import re
import time
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
from sqlalchemy import func, select

import cachewhy
from cachewhy_collector.store.database import Database
from cachewhy_collector.store.tables import CALL, VERDICT
from testbed.collector import served, wait_until_diagnosed
from testbed.postgres import postgres_server

RULES = "\n".join(f"Rule {n}: answer briefly, and name the order you mean." for n in range(100))
TURNS = 12


def resident_mib(pid="self"):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) // 1024


def requests():
    """No two are alike, and every fourth conversation's system prompt drifts."""
    for chat in itertools.count():
        history = []
        for turn in range(TURNS):
            drifts = chat % 4 == 0
            state = f"Steps taken: {chat * TURNS + turn if drifts else 0}"
            system = {"role": "system", "content": f"# Rules\n{RULES}\n\n# State\n{state}"}
            history.append({"role": "user", "content": f"Question {turn} about order {chat}."})
            cached = {"cached_tokens": 0 if drifts else 1280}
            usage = {"prompt_tokens": 1300 + 5 * turn, "prompt_tokens_details": cached}
            yield {"model": "gpt-4.1", "messages": [system, *history]}, {"usage": usage}
            history.append({"role": "assistant", "content": f"Answer {turn} about order {chat}."})


class Provider(httpx2.BaseTransport):
    """Answers at once and in this process, so that only cachewhy limits the rate."""

    answer = None

    def handle_request(self, request):
        body = httpx2.ByteStream(json.dumps(self.answer).encode())
        return httpx2.Response(200, headers={"content-type": "application/json"}, stream=body)


def counts(database):
    with database.read() as connection:
        return [connection.scalar(select(func.count()).select_from(t)) for t in (CALL, VERDICT)]


def soak(location, minutes):
    provider, traffic, made = Provider(), requests(), 0
    client = httpx2.Client(transport=provider)
    with served(location, stderr=None) as (process, url), closing(Database(location)) as database:
        cachewhy.instrument(service="soak", endpoint=url, hash_key="a key for the benchmark only")
        print("minute, calls made, stored, diagnosed, application MiB, collector MiB")
        began = time.monotonic()
        for minute in range(1, minutes + 1):
            while time.monotonic() < began + 60 * minute:
                request, provider.answer = next(traffic)
                client.post("http://127.0.0.1/v1/chat/completions", json=request)
                made += 1
            memory = resident_mib(), resident_mib(process.pid)
            print(minute, made, *counts(database), *memory, sep=", ", flush=True)
        cachewhy.flush(120)
        wait_until_diagnosed(database, 600)
        print("end", made, *counts(database), resident_mib(), resident_mib(process.pid), sep=", ")
        cachewhy.uninstrument()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=10)
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        if options.postgres:
            location = stack.enter_context(postgres_server()).new_database()
        else:
            location = Path(stack.enter_context(TemporaryDirectory()), "soak.db")
        soak(location, options.minutes)


if __name__ == "__main__":
    main()
