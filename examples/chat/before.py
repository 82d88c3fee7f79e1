"""Puts the account next to the newest question, and renders the summary in two ways."""

from typing import Any

from examples.chat.instructions import INSTRUCTIONS
from examples.chat.store import Conversation


def build(conversation: Conversation) -> dict[str, Any]:
    *earlier, question = conversation.history
    opening = restored(conversation) if earlier else fresh(conversation)
    return {"messages": [*opening, *earlier, account(conversation), question]}


def account(conversation: Conversation) -> dict[str, str]:
    return {"role": "system", "content": f"## Account details\n{conversation.account}"}


def fresh(conversation: Conversation) -> list[dict[str, str]]:
    """The request that compacts a conversation adds the summary as a message of its own."""
    messages = [{"role": "system", "content": INSTRUCTIONS}]
    if conversation.summary:
        messages.append({"role": "user", "content": summary(conversation)})
    return messages


def restored(conversation: Conversation) -> list[dict[str, str]]:
    """Later requests load it from the store, and add it to the instructions."""
    sections = [INSTRUCTIONS, summary(conversation)] if conversation.summary else [INSTRUCTIONS]
    return [{"role": "system", "content": "\n\n".join(sections)}]


def summary(conversation: Conversation) -> str:
    return f"## Conversation summary\n{conversation.summary}"
