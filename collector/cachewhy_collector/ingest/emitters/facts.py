"""What a span says about a call besides its prompt and counts, under each emitter's names."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import msgspec

from cachewhy.formats import anthropic, bedrock, gemini
from cachewhy.formats.wire import dig
from cachewhy.model import billing, frameworks
from cachewhy_collector.ingest.emitters import counts, langfuse
from cachewhy_collector.ingest.emitters.span import OtherSpan

_OPERATIONS = (
    "chat", "generate_content", "text_completion", "completion", "acompletion", "response",
    "responses", "aresponses",
)  # fmt: skip
_VERCELS_REQUESTS = (".doGenerate", ".doStream")
_MODEL = ("gen_ai.request.model", "llm.request.model_name", "ai.model.id", langfuse.MODEL)
_NAMES = {
    "service": ("service.name",),
    "environment": (
        "deployment.environment.name",
        "deployment.environment",
        "langfuse.environment",
    ),
    "release": ("service.version", "langfuse.release"),
    "conversation": ("gen_ai.conversation.id", "session.id"),
    "response_model": ("gen_ai.response.model", "llm.response.model_name", "llm.model_name"),
    "response_id": ("gen_ai.response.id",),
    "previous_response_id": ("gen_ai.request.previous_response.id",),
}
_TIER = (
    "openai.response.service_tier",
    "gen_ai.openai.response.service_tier",
    "anthropic.usage.service_tier",
    "openai.request.service_tier",
)
_STREAMED = ("gen_ai.request.stream", "gen_ai.is_streaming", "llm.is_streaming")
_FIRST_CHUNK = {
    "gen_ai.response.time_to_first_chunk": 1,
    "ai.response.msToFirstChunk": 1000,
    "ttft_ms": 1000,
}
_PROVIDER = ("gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system")
_FORMATS = {
    "anthropic": anthropic,
    "amazon-bedrock": bedrock,
    "aws": bedrock,
    "gcp": gemini,
    "google": gemini,
}
_ERROR_CLASS = re.compile(r"[\w.]{1,128}")


def is_llm_call(span: OtherSpan) -> bool:
    """Agents and chains may carry the totals of their calls, so usage alone proves nothing."""
    attributes = span.attributes
    if span.is_claude_codes or str(span.get("ai.operationId")).endswith(_VERCELS_REQUESTS):
        return True
    if kind := span.get("openinference.span.kind"):
        # Some frameworks' wrappers are of this kind too, but they hold no request.
        held = ("llm.token_count.", "llm.input_messages.", "llm.invocation_parameters")
        return kind == "LLM" and any(name.startswith(held) for name in attributes)
    if operation := span.get("gen_ai.operation.name", "llm.request.type"):
        return operation in _OPERATIONS
    if span.get(langfuse.MODEL, langfuse.USAGE):
        return span.get("langfuse.observation.type") in ("generation", None)
    # The first conventions named no operation.
    named = "gen_ai.system" in attributes and "gen_ai.request.model" in attributes
    return named and "gen_ai.agent.name" not in attributes and bool(span.get(*counts.OUTPUT))


def fields(span: OtherSpan) -> dict[str, Any]:
    """The fields of a `Call` that the span gives."""
    found: dict[str, Any] = {name: span.get(*names) for name, names in _NAMES.items()}
    found["model"] = _model(span) or found["response_model"]
    found = {name: str(value)[:256] for name, value in found.items() if value is not None}
    found["framework"] = frameworks.of_scope(span.scope)
    if (error := span.get("error.type", "error_class")) or span.failed:
        # Some emitters put the message here, and a message may quote the prompt.
        found["error"] = str(error) if error and _ERROR_CLASS.fullmatch(str(error)) else "error"
    found["tier"] = billing.tier(span.get(*_TIER))
    if format := _FORMATS.get(str(span.get(*_PROVIDER)).lower().partition(".")[0]):
        found["format"] = format.NAME
    for name, per_second in _FIRST_CHUNK.items():
        if isinstance(wait := span.get(name), int | float) and 0 <= wait / per_second < 86_400:
            found["first_byte_seconds"] = wait / per_second
    return (
        found | _server(span) | {"streamed": span.get(*_STREAMED) is True, "emitter": span.emitter}
    )


def _model(span: OtherSpan) -> Any:
    if model := span.get(*_MODEL):
        return model
    with suppress(ValueError, TypeError, RecursionError):
        return dig(msgspec.json.decode(span.get("llm.invocation_parameters")), "model")
    return None


def _server(span: OtherSpan) -> dict[str, Any]:
    address = str(span.get("server.address", "gen_ai.openai.api_base") or "")
    port = span.get("server.port")
    with suppress(ValueError):
        url = urlsplit(address if "//" in address else f"//{address}")
        return {"host": url.hostname or "", "port": port if type(port) is int else url.port}
    return {}
