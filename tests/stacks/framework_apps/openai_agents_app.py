import asyncio
from uuid import uuid4

import agents
import openai
import shop

agents.set_tracing_disabled(True)


async def support(conversation_id, questions):
    model = agents.OpenAIResponsesModel(shop.GPT, openai.AsyncOpenAI())
    agent = agents.Agent(name="clerk", instructions=shop.RULES, model=model)
    session = agents.SQLiteSession(conversation_id)
    for question in questions:
        # As the SDK does by itself for a run with no session, but only on OpenAI's own host.
        key = str(uuid4()) if shop.setup() == "key" else "shop"
        run_config = agents.RunConfig(
            model_settings=agents.ModelSettings(extra_args={"prompt_cache_key": key}),
            session_settings=agents.SessionSettings(limit=12 if shop.setup() == "window" else None),
        )
        # ADVICE
        await agents.Runner.run(agent, question, session=session, run_config=run_config)  # CALL
    session.close()


for conversation in shop.conversations():
    asyncio.run(support(*conversation))
