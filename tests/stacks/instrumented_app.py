"""Talks to OpenAI and Anthropic through the instrumentations named in its arguments.

Its system prompt has a roster that changes on each turn. The environment gives every address.
"""

import sys
from importlib import import_module

import anthropic
import openai
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import cachewhy

PACKAGES = {"openinference": "openinference", "openllmetry": "opentelemetry"}
RULES = "\n".join(f"Rule {n}: never promise a refund of parcel {n * 7}." for n in range(300))
MARK = {"cache_control": {"type": "ephemeral"}}
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}}


def instrument(names):
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    for package in filter(None, map(PACKAGES.get, names)):
        import_module(f"{package}.instrumentation.openai").OpenAIInstrumentor().instrument()
        import_module(f"{package}.instrumentation.anthropic").AnthropicInstrumentor().instrument()
    if "cachewhy" in names:
        cachewhy.instrument(service="shop")


def chat(system, history):
    openai.OpenAI().chat.completions.create(
        model="gpt-4.1",
        tools=[{"type": "function", "function": {"name": "look_up", "parameters": SCHEMA}}],
        messages=[{"role": "system", "content": system}, *history],
    )


def responses(system, history):
    openai.OpenAI().responses.create(model="gpt-4o", instructions=system, input=history)


def messages(system, history):
    last = {"role": "user", "content": [{"type": "text", "text": history[-1]["content"], **MARK}]}
    anthropic.Anthropic().messages.create(
        model="claude-sonnet-4-6",
        max_tokens=10,
        tools=[{"name": "look_up", "input_schema": SCHEMA}],
        system=system,
        messages=[*history[:-1], last],
    )


def talk(asks):
    for ask in asks:
        history = []
        for turn, roster in enumerate(["scout", "scout", "auditor", "clerk"]):
            history.append({"role": "user", "content": f"Ask {ask.__name__} about parcel {turn}."})
            ask(f"## Role\nYou help.\n\n## Roster\n{roster}\n\n## Rules\n{RULES}", history)
            history.append({"role": "assistant", "content": "ok"})


if __name__ == "__main__":
    instrument(sys.argv[1:])
    talk([chat, responses, messages])
    cachewhy.flush(30)
