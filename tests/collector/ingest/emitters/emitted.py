"""One conversation, as the spans of other emitters. Each turn has 1,024 tokens more."""

import json

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from testbed.collector import span_of

STARTED = 1_790_000_000
RULES = "## Rules\n" + "Answer in one sentence, and never promise a refund.\n" * 8
ROSTERS = [f"## Role\nHelp.\n## Roster\n{name}\n{RULES}" for name in ("scout", "auditor", "clerk")]
TOOL = {"name": "look_up", "description": "Finds an order.", "parameters": {"type": "object"}}


def messages(turn, system):
    found = [("system", system)]
    for number in range(turn + 1):
        found += [("user", f"# Ada Quillon\nWhere is parcel {number}?"), ("assistant", "Nearby.")]
    return found[:-1]


def conventions(turn, system, read, model="gpt-4.1"):
    (_, instructions), *rest = messages(turn, system)
    return usage_only(turn, system, read, model) | {
        "gen_ai.system_instructions": json.dumps([{"type": "text", "content": instructions}]),
        "gen_ai.input.messages": json.dumps(
            [{"role": role, "parts": [{"type": "text", "content": text}]} for role, text in rest]
        ),
        "gen_ai.tool.definitions": json.dumps([TOOL]),
    }


def usage_only(turn, system, read, model="gpt-4.1"):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": model,
        "gen_ai.response.id": f"reply-{turn}",
        "gen_ai.usage.input_tokens": 2048 + 1024 * turn,
        "gen_ai.usage.cache_read.input_tokens": read,
        "gen_ai.usage.output_tokens": 5,
    }


def openinference(turn, system, read):
    found = {
        "openinference.span.kind": "LLM",
        "llm.model_name": "gpt-4.1",
        "llm.token_count.prompt": 2048 + 1024 * turn,
        "llm.token_count.prompt_details.cache_read": read,
        "llm.token_count.completion": 5,
        "llm.tools.0.tool.json_schema": json.dumps({"type": "function", "function": TOOL}),
    }
    for number, (role, text) in enumerate(messages(turn, system)):
        found[f"llm.input_messages.{number}.message.role"] = role
        found[f"llm.input_messages.{number}.message.content"] = text
    return found


def old_openllmetry(turn, system, read):
    found = {
        "llm.request.type": "chat",
        "gen_ai.request.model": "gpt-4.1",
        "gen_ai.usage.prompt_tokens": 2048 + 1024 * turn,
        "gen_ai.usage.cache_read_input_tokens": read,
        "gen_ai.usage.completion_tokens": 5,
        **{f"llm.request.functions.0.{key}": str(value) for key, value in TOOL.items()},
    }
    for number, (role, text) in enumerate(messages(turn, system)):
        found |= {f"gen_ai.prompt.{number}.role": role, f"gen_ai.prompt.{number}.content": text}
    return found


DIALECTS = [conventions, openinference, old_openllmetry]


def span(attributes, turn=0, *, service="shop", gap=10, **fields):
    made = span_of({"service.name": service} | attributes, STARTED + gap * turn)
    for name, value in fields.items():
        setattr(made, name, value)
    return made


def drifting(dialect):
    """Reads nothing, and so loses 5,120 tokens."""
    return [span(dialect(turn, system, 0), turn) for turn, system in enumerate(ROSTERS)]


def export(spans, scope="tracer"):
    scoped = {"scope": {"name": scope}, "spans": spans}
    return ExportTraceServiceRequest(resource_spans=[{"scope_spans": [scoped]}])


def send(collector, spans, scope="tracer"):
    response = collector.post(export(spans, scope).SerializeToString())
    assert (response.status_code, response.content) == (200, b"")
    return collector
