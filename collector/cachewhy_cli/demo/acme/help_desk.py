"""The healthy service: its system prompt never changes, and its history only grows."""

from collections.abc import Iterator

import cachewhy
from cachewhy_cli.demo.rhythm import DAY, arrivals
from cachewhy_cli.demo.simulator import PrefixCache
from cachewhy_cli.demo.stage import Json, Service, Stage

from . import catalogue

SYSTEM = f"""You answer questions about orders for Acme, a shop for outdoor gear.

## Returns
Unused goods can be returned within 60 days. Faulty goods are repaired or replaced.
Never promise a refund: open a case, and say when a person will look at it.

## Products
{catalogue.listing()}
"""


def build_request(history: list[Json]) -> Json:
    return {
        "model": "gpt-5.4",
        "prompt_cache_retention": "24h",
        "messages": [{"role": "system", "content": SYSTEM}, *history],
    }


def service(start: float, now: float) -> Service:
    return Service(
        name="help-desk",
        cache=PrefixCache(ttl=DAY),
        releases={0: "1.18.0", now - 4.2 * DAY: "1.19.0"},
        agents=[(arrivals(start, now, per_hour=0.3), answer_case)],
    )


def answer_case(stage: Stage) -> Iterator[float]:
    item, order = stage.random.choice(catalogue.PRODUCTS), stage.random.randrange(10**5, 10**6)
    script = [
        (f"My {item} from order {order} arrived with a broken part.", "Sorry! Which part is it?"),
        ("One of the buckles has snapped.", f"This is the item: {catalogue.describe(item)}"),
        ("Can you send the part alone?", f"Yes. I have opened a case for order {order}."),
        ("When will I hear back?", "A person will write to you by the next working day."),
        ("Should I keep the broken one?", "Please do, until the new one has arrived."),
    ]
    history: list[Json] = []
    for question, answer in script[: stage.random.randint(3, 5)]:
        history.append({"role": "user", "content": question})
        with cachewhy.tags(team="support"):
            stage.ask("/v1/chat/completions", build_request(history), answer)
        history.append({"role": "assistant", "content": answer})
        yield stage.random.uniform(20, 180)
