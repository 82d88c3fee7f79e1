"""Each framework asks a real engine twice. Its own counts are the ones that ours must equal."""

import asyncio

import agents
import httpx2
import litellm
import openai
import pydantic_ai
import pytest
import uvloop
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

import cachewhy
from tests.support.clouds import GEMINI_USAGE
from tests.support.sdk import PATIENCE_SECONDS
from tests.support.stub_provider import USAGE

# Not by its variable, which it reads only after every `OPENAI_*` has been cleared.
agents.set_tracing_disabled(True)
agents.set_trace_processors([])
pytestmark = pytest.mark.filterwarnings("ignore:Item.* on TypedDict class")

RULES = "Follow the house rules. " * 10
MESSAGES = [{"role": "system", "content": RULES}, {"role": "user", "content": "Hi"}]
FRAMEWORKS = []


def framework(ask):
    """`ask` gives the answer, and the prompt, cached and output tokens that it was told of."""
    FRAMEWORKS.append(ask)
    return ask


def read_file(name: str) -> str:
    """Read a file."""
    return name


def chat_openai(url, **options):
    # By default all models share one async client, which would outlive its event loop.
    options |= {"http_async_client": httpx2.AsyncClient(), "stream_usage": True}
    return ChatOpenAI(model="tiny", base_url=f"{url}/v1", **options)


def of_langchain(message):
    usage = message.usage_metadata
    cached = usage["input_token_details"]["cache_read"]
    return message.text, usage["input_tokens"], cached, usage["output_tokens"]


@framework
def langchain_openai(url):
    return of_langchain(chat_openai(url).invoke(MESSAGES))


@framework
async def langchain_openai_stream(url):
    first, *rest = [chunk async for chunk in chat_openai(url).astream(MESSAGES)]
    return of_langchain(sum(rest, first))


@framework
def langchain_anthropic(url):
    return of_langchain(ChatAnthropic(model="tiny", base_url=url, max_tokens=9).invoke(MESSAGES))


@framework
async def langchain_agent(url):
    agent = create_agent(chat_openai(url), [read_file], system_prompt=RULES)
    return of_langchain((await agent.ainvoke({"messages": MESSAGES[1:]}))["messages"][-1])


@framework
def langgraph_stream(url):
    graph = StateGraph(MessagesState)
    graph.add_node("ask", lambda state: {"messages": chat_openai(url).invoke(state["messages"])})
    graph.add_edge(START, "ask")
    events = graph.compile().stream({"messages": MESSAGES}, stream_mode="messages")
    first, *rest = [chunk for chunk, _ in events]
    return of_langchain(sum(rest, first))


async def run_pydantic_ai(model):
    result = await pydantic_ai.Agent(model, instructions=RULES, tools=[read_file]).run("Hi")
    usage = result.response.usage
    return result.output, usage.input_tokens, usage.cache_read_tokens, usage.output_tokens


@framework
def pydantic_ai_chat(url):
    return run_pydantic_ai(OpenAIChatModel("tiny", provider=OpenAIProvider(f"{url}/v1")))


@framework
def pydantic_ai_responses(url):
    return run_pydantic_ai(OpenAIResponsesModel("tiny", provider=OpenAIProvider(f"{url}/v1")))


@framework
def pydantic_ai_anthropic(url):
    return run_pydantic_ai(AnthropicModel("tiny", provider=AnthropicProvider(base_url=url)))


def agent_of(api, url):
    model = api("tiny", openai.AsyncOpenAI(base_url=f"{url}/v1"))
    tools = [agents.function_tool(read_file)]
    return agents.Agent(name="clerk", instructions=RULES, model=model, tools=tools)


def of_agents(result):
    usage = result.context_wrapper.usage
    cached = usage.input_tokens_details.cached_tokens
    return result.final_output, usage.input_tokens, cached, usage.output_tokens


@framework
async def openai_agents_responses(url):
    return of_agents(await agents.Runner.run(agent_of(agents.OpenAIResponsesModel, url), "Hi"))


@framework
async def openai_agents_chat_stream(url):
    agent = agent_of(agents.OpenAIChatCompletionsModel, url)
    agent.model_settings = agents.ModelSettings(include_usage=True)
    result = agents.Runner.run_streamed(agent, "Hi")
    async for _ in result.stream_events():
        pass
    return of_agents(result)


def to_litellm(model, url):
    return {"model": model, "api_base": url, "api_key": "dummy", "messages": MESSAGES}


def of_litellm(response):
    text, usage = response.choices[0].message.content, response.usage
    cached = usage.prompt_tokens_details.cached_tokens
    return text, usage.prompt_tokens, cached, usage.completion_tokens


@framework
def litellm_openai(url):
    return of_litellm(litellm.completion(**to_litellm("openai/tiny", f"{url}/v1")))


@framework
async def litellm_openai_over_aiohttp(url):
    return of_litellm(await litellm.acompletion(**to_litellm("openai/tiny", f"{url}/v1")))


@framework
async def litellm_anthropic_over_aiohttp(url):
    return of_litellm(await litellm.acompletion(**to_litellm("anthropic/tiny", url)))


def finished(outcome):
    return asyncio.run(outcome) if asyncio.iscoroutine(outcome) else outcome


@pytest.mark.parametrize("ask", FRAMEWORKS)
def test_each_call_is_one_span_with_the_engines_counts(ask, engine, observe):
    # After this, every run finds the engine's cache in the same state.
    finished(ask(engine))
    (text, *counts), [call] = observe(lambda: finished(ask(engine)))
    usage = call.usage
    assert counts == [usage.prompt_tokens, usage.cache_read_tokens, usage.output_tokens]
    assert (text, call.abandoned, call.error) == ("ok", False, None)
    assert usage.cache_read_tokens > len(RULES)
    assert call.prompt.kinds.lstrip("T") in ("SU", "DU")


def test_each_call_names_the_function_that_asked_and_the_framework(engine, otlp_sink):
    """All in one test, since the SDK reads these libraries' code when it gives names."""
    cachewhy.instrument(endpoint=otlp_sink.url)
    for ask in FRAMEWORKS:
        finished(ask(engine))
    uvloop.run(langchain_agent(engine))
    assert cachewhy.flush(PATIENCE_SECONDS)
    found = [(call.stack[0].function, call.framework) for call in otlp_sink.calls]
    assert found == [
        ("langchain_openai", "langchain-core"),
        ("langchain_openai_stream", "langchain-core"),
        ("langchain_anthropic", "langchain-core"),
        ("langchain_agent", "langchain"),
        ("langgraph_stream", "langchain-core"),
        *3 * [("run_pydantic_ai", "pydantic-ai")],
        ("openai_agents_responses", "openai-agents"),
        ("openai_agents_chat_stream", "openai-agents"),
        ("litellm_openai", "litellm"),
        ("litellm_openai_over_aiohttp", "litellm"),
        ("litellm_anthropic_over_aiohttp", "litellm"),
        ("langchain_agent", "langchain"),
    ]


def test_litellm_spells_gemini_its_own_way(clouds, observe):
    request = to_litellm("gemini/gemini-2.5-flash", clouds.url)
    request["tools"] = [{"type": "function", "function": {"name": "read"}}]
    (text, *_), [call] = observe(lambda: of_litellm(litellm.completion(**request)))
    assert (text, call.usage, call.prompt.kinds) == ("Hello", GEMINI_USAGE, "TSU")


def test_a_litellm_stream_over_aiohttp_is_one_span(clouds, observe):
    async def ask():
        request = to_litellm("anthropic/stub", clouds.url)
        chunks = await litellm.acompletion(**request, stream=True)
        return "".join([chunk.choices[0].delta.content or "" async for chunk in chunks])

    text, [call] = observe(lambda: asyncio.run(ask()))
    assert (text, call.usage, call.abandoned) == ("Hello", USAGE["messages"], False)
