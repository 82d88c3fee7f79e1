import os

import shop
from smolagents import LiteLLMModel, ToolCallingAgent, tool


def support(conversation_id, questions):
    model = LiteLLMModel(f"anthropic/{shop.CLAUDE}", api_base=os.environ["ANTHROPIC_BASE_URL"])
    # ADVICE
    tools = [tool(shop.look_up)]
    agent = ToolCallingAgent(tools, model, instructions=shop.RULES, verbosity_level=-1)
    agent.run(questions[0])  # CALL


for conversation in shop.conversations():
    support(*conversation)
