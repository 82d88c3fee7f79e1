"""A LangGraph agent that takes one step for each line of its input."""

import json
import sys

from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt
from langchain_openai import ChatOpenAI

import cachewhy

cachewhy.instrument()


def work(ticket: str) -> str:
    """Work on a ticket."""
    return ticket


@dynamic_prompt
def system_prompt(request):
    desk = request.runtime.context
    return (
        f"{desk['handbook']}\n\n## Open tickets\n{desk['tickets']}\n\n"
        f"## On call\n{desk['on_call']}\n\nCurrent time: {desk['time']}"
    )


agent = create_agent(ChatOpenAI(model="tiny"), [work], middleware=[system_prompt])
for line in sys.stdin:
    step = json.loads(line)
    state = agent.invoke({"messages": step["history"]}, context=step["desk"])
    usage = state["messages"][-1].usage_metadata
    print(usage["input_tokens"], usage["input_token_details"]["cache_read"], flush=True)
