"""What the applications share. The environment says which fault to have, and how long to run."""

import os
import sys
from random import Random

import httpx

import cachewhy


def _stay_on_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", b"127.0.0.1"):
        raise OSError(f"{arguments[0]} is not on loopback.")


sys.addaudithook(_stay_on_loopback)

CLAUDE, GPT = "claude-sonnet-4-6", "gpt-4.1"
_WORDS = "parcel depot refund label courier invoice basket return pallet voucher late lost"


def prose(seed, words):
    return " ".join(Random(seed).choices(_WORDS.split(), k=words)) + "."


RULES = "\n".join(prose(f"rule {number}", 30) for number in range(50))


def setup():
    return os.environ["SETUP"]


def look_up(order: str) -> str:
    """Find an order.

    Args:
        order: The order's number.
    """
    return prose(order, 400)


def conversations():
    """Each conversation's id and questions. Another, healthy agent works between them."""
    cachewhy.instrument(service="shop")
    for number in range(int(os.environ["CONVERSATIONS"])):
        id = f"chat-{os.environ['CACHEWHY_RELEASE']}-{number}"
        turns = range(int(os.environ["TURNS"]))
        yield id, [f"Question {turn}: {prose(f'{id} {turn}', 150)}" for turn in turns]
        file_tickets(id)
    # An exit waits for two seconds, which a busy machine may not find enough.
    assert cachewhy.flush(300)


def file_tickets(id):
    policy = {"type": "text", "text": prose("policy", 5000), "cache_control": {"type": "ephemeral"}}
    with httpx.Client(base_url=os.environ["TICKETS_URL"], verify=False) as client:
        for number in range(4):
            ticket = {"role": "user", "content": prose(f"{id} ticket {number}", 30)}
            body = {"model": "claude-haiku-4-5", "system": [policy], "messages": [ticket]}
            client.post("/v1/messages", json=body)
