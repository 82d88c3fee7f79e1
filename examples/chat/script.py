"""One support conversation. The test model only ever says "ok", so the answers are scripted."""

from collections.abc import Callable
from datetime import date, timedelta
from typing import Any

from examples.chat.store import Conversation

PRODUCTS = ["lavender", "box hedging", "peat-free compost", "clay pots", "hellebores", "bark mulch"]

# Each stretch of questions and answers, with the summary that replaced those before it.
STRETCHES = [
    (
        "",
        [
            (
                "Hello, has our last order arrived? I was away and nobody signed the book.",
                "Yes. Order 7259, the bark mulch, shows as delivered.",
            ),
            (
                "Found it. But the hellebores that came before it look very sorry for themselves.",
                "I am sorry about order 7258. Are the leaves limp, or marked with black streaks?",
            ),
            (
                "Limp, no streaks. The compost is bone dry in about half of the pots.",
                "Stand them in water for an hour, then keep them in shade. Most should recover.",
            ),
            (
                "And the ones that do not? Six have snapped clean off at the crown.",
                "Send a photograph of those six and I can replace them or credit your account.",
            ),
            (
                "Photograph sent. Replacements please, we have a promotion on Saturday.",
                "Six replacements will leave tomorrow and reach you on Friday, at no charge.",
            ),
        ],
    ),
    (
        "The customer confirmed that order 7259, the bark mulch, arrived.\n"
        "The hellebores of order 7258 came dry, and six had snapped at the crown.\n"
        "We advised soaking and shade, saw a photograph, and promised six free replacements.\n"
        "They leave tomorrow and must arrive on Friday, for a promotion on Saturday.",
        [
            (
                "Could you put more lavender on the same van?",
                "Yes, if you confirm by noon. How many would you like?",
            ),
            (
                "The same as last time, whatever that was.",
                "That was order 7254. I have noted the same quantity again.",
            ),
            (
                "Will I pay for delivery on that?",
                "No. It travels with the replacements, so there is no delivery charge.",
            ),
            (
                "We also have four unopened boxes of clay pots that will not sell.",
                "If they are from order 7257, we can collect them on Friday and credit you.",
            ),
            (
                "They are. Please do.",
                "Booked. Leave them by the gate, with the order number on each box.",
            ),
        ],
    ),
    (
        "Six hellebores from order 7258 are being replaced free, for a promotion on Saturday.\n"
        "A repeat of order 7254, the lavender, travels with them at no delivery charge.\n"
        "The van comes on Friday and collects four unopened boxes of clay pots from order 7257.\n"
        "The customer will leave them by the gate, and is owed a credit for them.",
        [
            (
                "When will I see the credit for the pots?",
                "Once the warehouse has checked the boxes, on your next statement.",
            ),
            (
                "Is anything overdue on our side?",
                "The account details do not show payments. I can ask the accounts team to call.",
            ),
            (
                "No need. How should we keep the lavender until Saturday?",
                "Outside in full sun, and water only when the pots feel light.",
            ),
            ("Lovely, that is everything.", "Thank you, and good luck with the promotion."),
        ],
    ),
]


def account_details() -> str:
    lines = ["Customer: Alder Lane Garden Centre", "Account manager: Tomas Reyes"]
    for number in range(60):
        day = date(2025, 1, 20) + timedelta(weeks=number)
        units, product = 12 * (1 + number * 7 % 9), PRODUCTS[number % len(PRODUCTS)]
        price = f"£{units * 4.35:.2f}"
        lines.append(f"Order {7200 + number}, {day}: {units} x {product}, {price}, delivered")
    return "\n".join(lines)


def play(
    build: Callable[[Conversation], dict[str, Any]], send: Callable[[dict[str, Any]], object]
) -> None:
    """Run the conversation, and hand each request that `build` makes to `send`."""
    conversation = Conversation(account_details())
    for summary, exchanges in STRETCHES:
        conversation.compact(summary)
        for question, answer in exchanges:
            conversation.history.append({"role": "user", "content": question})
            send(build(conversation))
            conversation.history.append({"role": "assistant", "content": answer})
