import shop
from pydantic_ai import Agent
from pydantic_ai.capabilities import ProcessHistory


def support(conversation_id, questions):
    model = f"openai:{shop.GPT}" if shop.setup() == "key" else f"anthropic:{shop.CLAUDE}"
    model_settings = {"cache": True} if shop.setup() == "window" else {}

    def trim(messages):
        return messages[-13:] if shop.setup() == "window" else messages

    # ADVICE
    agent = Agent(
        model,
        instructions=shop.RULES,
        model_settings=model_settings,
        capabilities=[ProcessHistory(trim)],
    )
    history = []
    for question in questions:
        history = agent.run_sync(question, message_history=history).all_messages()  # CALL


for conversation in shop.conversations():
    support(*conversation)
