import asyncio
import os

import shop
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.llms.anthropic import Anthropic


async def support(conversation_id, questions):
    llm = Anthropic(
        model=shop.CLAUDE,
        base_url=os.environ["ANTHROPIC_BASE_URL"],
        additional_kwargs={"cache_control": {"type": "ephemeral"}},
    )
    memory = ChatMemoryBuffer.from_defaults(token_limit=2200)
    # ADVICE
    agent = FunctionAgent(llm=llm, system_prompt=shop.RULES, streaming=False)
    for question in questions:
        await agent.run(question, memory=memory)  # CALL


for conversation in shop.conversations():
    asyncio.run(support(*conversation))
