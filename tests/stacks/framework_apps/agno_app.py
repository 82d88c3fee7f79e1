import shop
from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.anthropic import Claude
from agno.models.openai import OpenAIChat


def support(conversation_id, questions):
    agent = Agent(
        model=Claude(id=shop.CLAUDE) if shop.setup() == "unmarked" else OpenAIChat(id=shop.GPT),
        description=shop.RULES,
        db=InMemoryDb(),
        add_history_to_context=True,
        num_history_runs=6 if shop.setup() == "window" else 100,
        add_datetime_to_context=shop.setup() == "clock",
        telemetry=False,
    )
    # ADVICE
    for question in questions:
        agent.run(question, session_id=conversation_id)  # CALL


for conversation in shop.conversations():
    support(*conversation)
