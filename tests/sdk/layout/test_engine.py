"""The vendors' own clients send a layout's requests to a real engine."""

import re
from itertools import pairwise

import anthropic
import openai
import pytest

from tests.sdk.layout.test_layout import App
from tests.support.checkout import ROOT


# Each returns the prompt's tokens, the cached tokens, and the answer as the client's own objects.
def call_messages(url, request):
    with anthropic.Anthropic(base_url=url, api_key="dummy") as client:
        reply = client.messages.create(model="tiny", max_tokens=8, **request)
    cached = reply.usage.cache_read_input_tokens
    answer = [{"role": "assistant", "content": reply.content}]
    return reply.usage.input_tokens + cached, cached, answer


def call_chat(url, request):
    with openai.OpenAI(base_url=f"{url}/v1", api_key="dummy") as client:
        reply = client.chat.completions.create(model="tiny", **request)
    cached = reply.usage.prompt_tokens_details.cached_tokens
    return reply.usage.prompt_tokens, cached, [reply.choices[0].message]


def call_responses(url, request):
    with openai.OpenAI(base_url=f"{url}/v1", api_key="dummy") as client:
        reply = client.responses.create(model="tiny", **request)
    return reply.usage.input_tokens, reply.usage.input_tokens_details.cached_tokens, reply.output


@pytest.mark.parametrize(
    ("api", "call", "options"),
    [
        ("anthropic", call_messages, {}),
        ("openai-chat", call_chat, {}),
        ("openrouter", call_chat, {}),
        ("openai-responses", call_responses, {}),
        ("openai-responses", call_responses, {"markers": True}),
    ],
)
def test_each_request_reads_all_of_the_one_before(engine, api, call, options):
    app, counts = App(api, **options), []
    app.layout.pin("Customer", "Ada")
    app.layout.pin_summary("They met.")
    for step in range(6):
        if step % 2:
            app.use_tools(calls=2)
        else:
            app.say("user", f"Question {step}")
            app.layout.attach("Skills", f"skill {step}")
        app.layout.append("Subagents", f"{step} running")
        prompt, cached, answer = call(engine, app.layout.arrange(**app.arguments()))
        counts.append((prompt, cached))
        if step % 2:
            app.history += answer
    assert all(cached >= prompt for (prompt, _), (_, cached) in pairwise(counts)), counts
    assert app.layout.epoch == 1


def test_the_manuals_examples_run(engine, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", engine)
    manual = (ROOT / "docs" / "layout.md").read_text()
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.S)), names)
    names["client"].close()
    assert names["response"].usage.cache_read_input_tokens > 100
    assert names["summary"].usage.cache_read_input_tokens > 100
