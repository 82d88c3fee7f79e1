"""A shop's assistant, with the fault that docs/guide.md finds."""

from anthropic.types import MessageParam
from provider import client
from store import ORDERS, RULES


def system_prompt(cart: str) -> str:
    return f"{RULES}\n\n## Cart\n{cart}"


def chat(order: list[str]) -> None:
    history: list[MessageParam] = []
    cart = ""
    for part in order:
        cart += f"- {part}\n"
        history.append({"role": "user", "content": f"Does the {part} fit my bicycle?"})
        reply = client.messages.create(
            model="claude-sonnet-4-6",
            max_tokens=500,
            system=[
                {
                    "type": "text",
                    "text": system_prompt(cart),
                    "cache_control": {"type": "ephemeral"},
                }
            ],
            messages=history,
            cache_control={"type": "ephemeral"},
        )
        history.append({"role": "assistant", "content": reply.content})


for order in ORDERS:
    chat(order)
