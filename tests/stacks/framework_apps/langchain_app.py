import shop
from langchain.agents import create_agent
from langchain.agents.middleware import ClearToolUsesEdit, ContextEditingMiddleware, before_model
from langchain.messages import RemoveMessage
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

CLEAR = ClearToolUsesEdit(trigger=3000, keep=6)


@before_model
def window(state, runtime):
    return {"messages": [RemoveMessage(id=old.id) for old in state["messages"][:-13]]}


def support(conversation_id, questions):
    model = (
        ChatOpenAI(model=shop.GPT) if shop.setup() == "key" else ChatAnthropic(model=shop.CLAUDE)
    )
    is_marked = shop.setup() in ("window", "clearing")
    middleware = [AnthropicPromptCachingMiddleware()] if is_marked else []
    edits, trim = [CLEAR], window
    # ADVICE
    own = {"window": [trim], "clearing": [ContextEditingMiddleware(edits=edits)]}
    agent = create_agent(
        model,
        [shop.look_up],
        system_prompt=shop.RULES,
        middleware=own.get(shop.setup(), []) + middleware,
        checkpointer=InMemorySaver(),
    )
    config = {"configurable": {"thread_id": conversation_id}}
    for question in questions:
        agent.invoke({"messages": [question]}, config)  # CALL


for conversation in shop.conversations():
    support(*conversation)
