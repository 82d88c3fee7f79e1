"""Advice is in the application's language, and names only what its host and API have."""

import ast

import pytest
from msgspec.json import encode
from msgspec.structs import replace

from cachewhy.layout.fixes.fixer import Fixer
from cachewhy.layout.fixes.strings import parse
from cachewhy.model.outline import Location
from cachewhy_collector.diagnosis.fixes.common.snippets import language
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.recordings.analysis import analyze
from testbed.traffic import write_records
from tests.support.snippets import EXAMPLE, every_snippet

TEXT = "Answer in one sentence, and never promise a refund. " * 700


def test_every_snippet_parses_whatever_the_source_is_called():
    snippets = every_snippet(EXAMPLE)
    for snippet in snippets:
        compile(ast.parse(snippet), "snippet", "exec")
    assert len(snippets) > 50


def test_a_typescript_location_gets_typescript():
    blame = replace(EXAMPLE.blame, locations=(Location("src/prompt.ts", 3),))
    assert (language(EXAMPLE), language(replace(EXAMPLE, blame=blame))) == ("python", "typescript")


def conversation(url, gap, usage, headers=lambda _: {}, **settings):
    history, key = [], "input" if url.endswith("responses") else "messages"
    for turn in range(4):
        history += [{"role": "user", "content": f"Question {turn} is about order 7254 again."}]
        messages = [{"role": "system", "content": TEXT}, *history]
        yield {
            "url": url,
            "time": 1.8e9 + gap * turn,
            "request_body": {key: messages, **settings},
            "response_body": {"usage": usage(9000 + 20 * turn)},
            "response_headers": headers(turn),
        }
        history += [{"role": "assistant", "content": f"Answer {turn} is that it has shipped."}]


def chat_usage(tokens):
    return {"prompt_tokens": tokens, "prompt_tokens_details": {"cached_tokens": 0}}


def written(name):
    def usage(tokens):
        details = {"cached_tokens": 0, "cache_write_tokens": tokens}
        return {f"{name}_tokens": tokens, f"{name}_tokens_details": details}

    return usage


CHAT, RESPONSES = (
    f"https://api.openai.com/v1/{path}" for path in ("chat/completions", "responses")
)


@pytest.mark.parametrize(
    ("records", "words"),
    [
        (conversation(RESPONSES, 3600, written("input"), model="gpt-5.6"), '{"ttl": "12h"}'),
        (conversation(CHAT, 3600, written("prompt"), model="gpt-5.6"), None),
        (
            conversation(
                CHAT, 900, chat_usage, model="gpt-5.4", prompt_cache_retention="in_memory"
            ),
            '"24h"',
        ),
        (
            conversation(
                "http://gateway:4000/v1/chat/completions",
                10,
                chat_usage,
                lambda turn: {"x-litellm-model-id": "ab"[turn % 2]},
                model="gpt-5.4",
            ),
            "session_affinity",
        ),
    ],
)
def test_a_snippet_asks_only_for_what_this_api_has(records, words, tmp_path):
    [finding] = analyze([write_records(tmp_path / "t.jsonl", records)]).findings
    assert words in finding.advice.snippet if words else finding.advice.snippet is None


@pytest.mark.parametrize(
    ("url", "names_an_engine"), [(CHAT, False), ("http://gpu-1:8000/v1/chat/completions", True)]
)
def test_only_an_engine_is_told_to_report_its_counts(url, names_an_engine, tmp_path):
    records = conversation(url, 10, lambda tokens: {"prompt_tokens": tokens}, model="m")
    [finding] = analyze([write_records(tmp_path / "t.jsonl", records)]).findings
    assert ("vLLM" in finding.advice.verdict) == names_an_engine


@pytest.mark.parametrize("model", ["gpt-4.1", "gpt-4o", "kimi-k3", "acme-1"])
def test_a_longer_lifetime_has_a_string_only_where_that_changes_the_request(model, tmp_path):
    rules = Rules(
        "[[rule]]\nttl_seconds = 300\nlong_ttl_seconds = 3600\ninput_price = 1\nread_price = 0.1"
    )
    records = list(conversation(CHAT, 900, chat_usage, model=model))
    [finding] = analyze([write_records(tmp_path / "t.jsonl", records)], rules=rules).findings

    attempt = Fixer(parse("extend_ttl")).attempt(CHAT, encode(records[0]["request_body"]))
    assert (finding.fix, finding.apply) == ("extend_ttl", attempt.body and "extend_ttl")
