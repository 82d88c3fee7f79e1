"""A pydantic-ai agent that takes one step for each line of its input."""

import json
import sys

from pydantic_ai import Agent, RunContext, messages
from pydantic_ai.models.openai import OpenAIChatModel

import cachewhy

cachewhy.instrument()


def work(ticket: str) -> str:
    """Work on a ticket."""
    return ticket


agent = Agent(OpenAIChatModel("tiny"), tools=[work], deps_type=dict)


@agent.instructions
def handbook(context: RunContext[dict]):
    return context.deps["handbook"]


@agent.instructions
def state(context: RunContext[dict]):
    desk = context.deps
    return (
        f"## Open tickets\n{desk['tickets']}\n\n"
        f"## On call\n{desk['on_call']}\n\nCurrent time: {desk['time']}"
    )


def restored(message):
    if message["role"] == "user":
        return messages.ModelRequest([messages.UserPromptPart(message["content"])])
    if message["role"] == "tool":
        result = messages.ToolReturnPart("work", message["content"], message["tool_call_id"])
        return messages.ModelRequest([result])
    calls = [
        messages.ToolCallPart("work", call["function"]["arguments"], call["id"])
        for call in message.get("tool_calls", ())
    ]
    return messages.ModelResponse(calls or [messages.TextPart(message["content"])])


for line in sys.stdin:
    step = json.loads(line)
    result = agent.run_sync(message_history=[*map(restored, step["history"])], deps=step["desk"])
    usage = result.response.usage
    print(usage.input_tokens, usage.cache_read_tokens, flush=True)
