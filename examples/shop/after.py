"""The shop's assistant, fixed: the cart has left the system prompt."""

from anthropic.types import MessageParam
from provider import client
from store import ORDERS, RULES

from cachewhy import Layout


def chat(order: list[str]) -> None:
    history: list[MessageParam] = []
    cart = ""
    layout = Layout("anthropic")
    for part in order:
        cart += f"- {part}\n"
        history.append({"role": "user", "content": f"Does the {part} fit my bicycle?"})
        layout.append("Cart", cart)
        request = layout.arrange(model="claude-sonnet-4-6", system=RULES, messages=history)
        reply = client.messages.create(max_tokens=500, **request)
        history.append({"role": "assistant", "content": reply.content})


for order in ORDERS:
    chat(order)
