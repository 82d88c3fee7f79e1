"""A span's token counts. Emitters differ in their names, and in what they leave out."""

import re
from typing import Any

import msgspec
from msgspec.structs import replace

from cachewhy.model.call import Usage
from cachewhy_collector.ingest.emitters import langfuse
from cachewhy_collector.ingest.emitters.span import OtherSpan

_PROMPT = (
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.prompt_tokens",
    "llm.token_count.prompt",
    "ai.usage.inputTokens",
)
_READ = (
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.details.cache_read_tokens",
    "llm.token_count.prompt_details.cache_read",
    "ai.usage.inputTokenDetails.cacheReadTokens",
)
_WRITE = (
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.details.cache_write_tokens",
    "llm.token_count.prompt_details.cache_write",
    "ai.usage.inputTokenDetails.cacheWriteTokens",
)
OUTPUT = (
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
    "ai.usage.outputTokens",
)
_CLAUDE_CODES = ("input_tokens", "cache_read_tokens", "cache_creation_tokens", "output_tokens")
_BOTOCORE = "opentelemetry.instrumentation.botocore.bedrock-runtime"
_BOTOCORE_HAS_CACHE_COUNTS = [0, 66]
# These pass on Bedrock's input count, which against the conventions has no cached token in it.
_UNCACHED_INPUT = (_BOTOCORE, "opentelemetry.instrumentation.bedrock")


def usage(span: OtherSpan) -> Usage:
    """Raises ValueError if a count is not one."""
    found = msgspec.convert(_as_given(span), Usage, strict=False)
    if found.prompt_tokens is None:
        return found
    # Whoever reports writes reports reads, but many leave out a zero.
    writes = found.cache_write_tokens is not None
    if found.cache_read_tokens is None and (writes or _always_reports_reads(span)):
        found = replace(found, cache_read_tokens=0)
    if span.is_claude_codes or span.scope in _UNCACHED_INPUT:
        cached = (found.cache_read_tokens or 0) + (found.cache_write_tokens or 0)
        found = replace(found, prompt_tokens=(found.prompt_tokens or 0) + cached)
    return found


def _as_given(span: OtherSpan) -> list[Any]:
    if span.is_claude_codes:
        return [span.get(name) for name in _CLAUDE_CODES]
    # Beside Vercel's older name, the input count of these providers may lack the cached tokens.
    unsure = re.search("anthropic|bedrock", str(span.get("ai.model.provider")))
    read = _READ if unsure else (*_READ, "ai.usage.cachedInputTokens")
    return langfuse.counts(span) or [span.get(*names) for names in (_PROMPT, read, _WRITE, OUTPUT)]


def _always_reports_reads(span: OtherSpan) -> bool:
    """Unless they are zero."""
    if span.scope == _BOTOCORE:
        version = [int(number) for number in re.findall(r"\d{1,9}", span.scope_version)]
        converses = str(span.get("rpc.method")).startswith("Converse")
        return converses and version >= _BOTOCORE_HAS_CACHE_COUNTS
    return span.scope == "pydantic-ai"
