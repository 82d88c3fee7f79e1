import shop
from strands import Agent
from strands.agent.conversation_manager import SlidingWindowConversationManager
from strands.models import CacheConfig
from strands.models.anthropic import AnthropicModel


def support(conversation_id, questions):
    is_window = shop.setup() == "window"
    caching = {"cache_config": CacheConfig()} if is_window else {}
    agent = Agent(
        model=AnthropicModel(model_id=shop.CLAUDE, max_tokens=500, **caching),
        system_prompt=shop.RULES,
        conversation_manager=SlidingWindowConversationManager(12 if is_window else 100),
        callback_handler=None,
    )
    # ADVICE
    for question in questions:
        agent(question)  # CALL


for conversation in shop.conversations():
    support(*conversation)
