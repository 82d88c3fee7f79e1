import shop
from google.adk.agents import LlmAgent
from google.adk.agents.context_cache_config import ContextCacheConfig
from google.adk.apps import App
from google.adk.models.anthropic_llm import AnthropicLlm
from google.adk.plugins.context_filter_plugin import ContextFilterPlugin
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.genai import types

WINDOW = {"context_cache_config": ContextCacheConfig(), "plugins": [ContextFilterPlugin(7)]}


def support(conversation_id, questions):
    agent = LlmAgent(name="clerk", model=AnthropicLlm(model=shop.CLAUDE), instruction=shop.RULES)
    app = App(name="shop", root_agent=agent, **(WINDOW if shop.setup() == "window" else {}))
    # ADVICE
    runner = Runner(app=app, session_service=InMemorySessionService(), auto_create_session=True)
    for question in questions:
        message = types.Content(role="user", parts=[types.Part(text=question)])
        list(runner.run(user_id="ada", session_id=conversation_id, new_message=message))  # CALL


for conversation in shop.conversations():
    support(*conversation)
