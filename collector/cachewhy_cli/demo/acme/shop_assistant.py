"""The service that a release broke: since then, its system prompt opens with a clock."""

from collections.abc import Iterator
from datetime import UTC, datetime

import cachewhy
from cachewhy_cli.demo.rhythm import DAY, HOUR, MINUTE, arrivals
from cachewhy_cli.demo.simulator import MarkerCache, document
from cachewhy_cli.demo.stage import Json, Service, Stage

from . import catalogue

MARKER = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
GEAR_GUIDE = document(1, pages=75) | MARKER
BROKEN_RELEASE = "2.4.0"
INSTRUCTIONS = f"""## Role
You help people choose outdoor gear at Acme. Ask where they are going before you recommend.
Name at most two products at a time, and give the price and weight of each.

## Products
{catalogue.listing()}
"""


def build_system(release: str, now: float) -> str:
    if release < BROKEN_RELEASE:
        return INSTRUCTIONS
    clock = f"Current time: {datetime.fromtimestamp(now, UTC):%Y-%m-%d %H:%M:%S} UTC"
    return f"{clock}\n\n{INSTRUCTIONS}"


def build_request(system: str, history: list[Json]) -> Json:
    return {
        "model": "claude-opus-5",
        "max_tokens": 1024,
        "system": system,
        "messages": [{"role": "user", "content": [GEAR_GUIDE]}, *history],
        **MARKER,
    }


def service(start: float, now: float) -> Service:
    starts = arrivals(start, now - 15 * MINUTE, per_hour=0.3, steady=1.45)
    return Service(
        name="shop-assistant",
        cache=MarkerCache(),
        # A sale began yesterday, and the last release went out to tell shoppers when it ends.
        releases={0: "2.3.0", now - 4.6 * DAY: "2.3.1", now - 40 * HOUR: BROKEN_RELEASE},
        agents=[([*starts, now - 5 * MINUTE], advise)],
        capture="text",
    )


def advise(stage: Stage) -> Iterator[float]:
    first, second, third = stage.random.sample(catalogue.PRODUCTS, 3)
    script = [
        (f"I am choosing between the {first} and the {second}.", "Where will you take it?"),
        (f"On a walk of {stage.random.randint(2, 14)} days.", catalogue.describe(first)),
        ("And the other one?", catalogue.describe(second)),
        ("What else will I need?", f"Many people add this: {catalogue.describe(third)}"),
    ]
    history: list[Json] = []
    for question, answer in script[: stage.random.randint(3, 4)]:
        history.append({"role": "user", "content": question})
        system = build_system(stage.release, stage.now)
        with cachewhy.tags(team="shop"):
            stage.ask("/v1/messages", build_request(system, history), answer)
        history.append({"role": "assistant", "content": answer})
        yield stage.random.uniform(10, 70)
