"""The service with three agents. One had a fault, which a release has fixed."""

from collections.abc import Iterator

import cachewhy
from cachewhy_cli.demo.rhythm import DAY, MINUTE, arrivals
from cachewhy_cli.demo.simulator import MarkerCache, document
from cachewhy_cli.demo.stage import Json, Service, Stage

from . import catalogue
from .coding_prompts import tool

FIXED_RELEASE = "5.2.0"
MARKER = {"cache_control": {"type": "ephemeral"}}
SUPPLIERS = ("Fjellvik", "Northloom", "Okada Works", "Tessera")
CLAUSES = ("delivery dates", "price changes", "liability", "returns", "notice", "exclusivity")
CONTRACT_RULES = """You review suppliers' contracts for the legal team at Acme.

## Method
Read the whole contract first. Quote each clause that you rely on, and give its page.
"""
CONTRACT_TOOLS = [
    tool("find_precedent", "Finds the same clause in earlier contracts.", "clause"),
    tool("flag_risk", "Marks a clause for a lawyer.", "clause", "reason"),
    tool("propose_wording", "Drafts a replacement for a clause.", "clause", "text"),
]
AUDIT_RULES = """You help the accountants at Acme to check a supplier's invoices for one month.

## Checks
Compare each line with the order and the delivery note. Never approve a payment yourself.
"""
COPY_RULES = f"""You write product pages for Acme, in plain words and without superlatives.

## Products
{catalogue.listing()}
"""


def service(start: float, now: float) -> Service:
    return Service(
        name="back-office",
        cache=MarkerCache(minimum=512),
        releases={0: "5.1.3", now - 3.4 * DAY: FIXED_RELEASE},
        agents=[
            (arrivals(start, now, per_hour=0.36), review_contract),
            (arrivals(start, now, per_hour=0.2), audit_invoices),
            (arrivals(start, now, per_hour=0.12), write_copy),
        ],
    )


def review_contract(stage: Stage) -> Iterator[float]:
    supplier, history = stage.random.choice(SUPPLIERS), list[Json]()
    attached = [document(stage.random.randrange(16**8), pages=stage.random.randint(50, 80))]
    for clause in CLAUSES:
        # Plug-ins registered the tools as they happened to load, until a release sorted them.
        tools = stage.random.sample(CONTRACT_TOOLS, len(CONTRACT_TOOLS))
        if stage.release >= FIXED_RELEASE:
            tools.sort(key=lambda each: each["name"])
        _say(history, attached, f"What does {supplier} ask for on {clause}?")
        with cachewhy.tags(team="legal", supplier=supplier):
            request = _request("claude-fable-5", CONTRACT_RULES, history) | {"tools": tools}
            stage.ask("/v1/messages", request, answer := f"Their terms on {clause} are usual.")
        history.append({"role": "assistant", "content": answer})
        yield stage.random.uniform(30, 200)


def audit_invoices(stage: Stage) -> Iterator[float]:
    supplier, history = stage.random.choice(SUPPLIERS), list[Json]()
    attached = [document(stage.random.randrange(16**8), pages=stage.random.randint(50, 80))]
    for item in stage.random.sample(catalogue.PRODUCTS, 6):
        _say(history, attached, f"Did {supplier} bill the {item} as we ordered it?")
        with cachewhy.tags(team="finance", supplier=supplier):
            request = _request("claude-opus-5", AUDIT_RULES, history)
            stage.ask("/v1/messages", request, answer := f"The {item} was billed as ordered.")
        history.append({"role": "assistant", "content": answer})
        # The accountant looks each answer up, which mostly takes longer than the cache lives.
        yield stage.random.uniform(2, 20) * MINUTE


def write_copy(stage: Stage) -> Iterator[float]:
    item, history = stage.random.choice(catalogue.PRODUCTS), list[Json]()
    for wish in (
        f"Draft page {stage.random.randrange(10**4)}: the {item}.",
        "Shorter.",
        "A title?",
    ):
        _say(history, [], wish)
        with cachewhy.tags(team="marketing"):
            request = _request("claude-sonnet-4-6", COPY_RULES, history)
            stage.ask("/v1/messages", request, answer := catalogue.describe(item))
        history.append({"role": "assistant", "content": answer})
        yield stage.random.uniform(20, 120)


def _say(history: list[Json], attached: list[Json], text: str) -> None:
    """What is attached goes with the first message."""
    content = [*([] if history else attached), {"type": "text", "text": text}]
    history.append({"role": "user", "content": content})


def _request(model: str, rules: str, history: list[Json]) -> Json:
    return {"model": model, "max_tokens": 2048, "system": rules, "messages": history, **MARKER}
