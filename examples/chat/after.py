"""Gives the account and the summary one place each."""

from typing import Any

from cachewhy import Layout
from examples.chat.instructions import INSTRUCTIONS
from examples.chat.store import Conversation


def build(conversation: Conversation) -> dict[str, Any]:
    layout = Layout("openai-chat", conversation.layout)
    layout.pin("Account details", conversation.account)
    layout.pin_summary(conversation.summary)

    messages = [{"role": "system", "content": INSTRUCTIONS}, *conversation.history]
    request = layout.arrange(messages=messages)
    conversation.layout = layout.to_json()
    return request
