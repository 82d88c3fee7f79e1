"""The libraries and programs that build requests, and the marks that each one leaves."""

import re
from functools import lru_cache

# By the path of an installed file. The first that fits counts.
_PACKAGES = {
    "agent_framework": "agent-framework",
    "agents/": "openai-agents",
    "agno/": "agno",
    "autogen": "autogen",
    "crewai/": "crewai",
    "dspy/": "dspy",
    "google/adk/": "google-adk",
    "haystack/": "haystack",
    # Only `create_agent` takes middleware. A graph's own nodes call the models of the core.
    "langchain/agents/": "langchain",
    "langchain_": "langchain-core",
    "litellm/": "litellm",
    "llama_index/": "llama-index",
    "pydantic_ai/": "pydantic-ai",
    "semantic_kernel/": "semantic-kernel",
    "smolagents/": "smolagents",
    "strands/": "strands",
}
# By a product in the User-Agent. A program comes before the library that it is built on.
_PRODUCTS = {
    "claude-cli/": "claude-code",
    "opencode/": "opencode",
    "codex": "codex",
    "ai/": "vercel-ai",
    "ai-sdk/": "vercel-ai",
    "agents/python": "openai-agents",
    "google-adk/": "google-adk",
    "pydantic-ai/": "pydantic-ai",
    "strands-agents": "strands",
    "litellm/": "litellm",
}
# By the scope of another emitter's span.
_SCOPES = {
    "com.anthropic.claude_code": "claude-code",
    "gcp.vertex.agent": "google-adk",
    "pydantic-ai": "pydantic-ai",
    "strands.": "strands",
    "litellm": "litellm",
}
_OPENINFERENCE = "openinference.instrumentation."
NAMES = frozenset([*_PACKAGES.values(), *_PRODUCTS.values()])


def of_file(file: str) -> str:
    return _first(_PACKAGES, file)


@lru_cache(maxsize=64)
def of_user_agent(header: str) -> str:
    products = re.split(r"[\s,;()]+", header[:500].lower())
    found = (name for mark, name in _PRODUCTS.items() for p in products if p.startswith(mark))
    return next(found, "")


def of_scope(scope: str) -> str:
    if scope.startswith(_OPENINFERENCE):
        name = scope.removeprefix(_OPENINFERENCE).replace("_", "-")
        # Its LangChain spans do not tell an agent from a bare model.
        return "langchain-core" if name == "langchain" else name if name in NAMES else ""
    return "vercel-ai" if scope == "ai" else _first(_SCOPES, scope)


def _first(names: dict[str, str], text: str) -> str:
    return next((name for mark, name in names.items() if text.startswith(mark)), "")
