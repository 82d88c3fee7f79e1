import asyncio
import os
import random

import litellm
import shop

random.seed(0)
URLS = [os.environ["ANTHROPIC_BASE_URL"], os.environ["SECOND_URL"]]


async def support(conversation_id, questions):
    is_routed = shop.setup() == "router"
    deployments = [
        {"model_name": "clerk", "litellm_params": {"model": shop.CLAUDE, "api_base": url}}
        for url in (URLS if is_routed else URLS[:1])
    ]
    router_settings = {"model_list": deployments}
    history = [{"role": "system", "content": shop.RULES}]
    request = {"model": "clerk", "messages": history}
    if is_routed:
        request["cache_control"] = {"type": "ephemeral"}
    # ADVICE
    router = litellm.Router(**router_settings)
    for question in questions:
        history.append({"role": "user", "content": question})
        answer = await router.acompletion(**request)  # CALL
        history.append({"role": "assistant", "content": answer.choices[0].message.content})


for conversation in shop.conversations():
    asyncio.run(support(*conversation))
