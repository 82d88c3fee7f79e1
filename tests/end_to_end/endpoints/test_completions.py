"""The real openai client, against a real llama-server."""

import openai
import pytest

from cachewhy.model.call import Usage

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")
RULES = "\n".join(f"Rule {number} is to stay calm and kind." for number in range(60))


def complete(client, prompt, stream=False):
    """The usage, as the client saw it."""
    options = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
    answer = client.completions.create(model="tiny", prompt=prompt, max_tokens=2, **options)
    usage = (list(answer)[-1] if stream else answer).usage
    read = usage.prompt_tokens_details.cached_tokens
    return Usage(usage.prompt_tokens, read, None, usage.completion_tokens)


def test_a_growing_prompt_hits_and_an_edit_at_its_top_drifts(way, engine):
    with openai.OpenAI(base_url=f"{way.to(engine)}/v1") as client:
        history, seen = "", []
        for turn, hour in enumerate([8, 8, 8, 9]):
            history += f"\nUser: Question {turn}\nAssistant:"
            prompt = f"It is {hour}:00.\n{RULES}\n{history}"
            seen.append(complete(client, prompt, stream=turn % 2))
    assert way.verdicts() == list(zip(["cold", "hit", "hit", "drift"], seen, strict=True))


def test_a_prompt_is_text_or_tokens_and_a_batch_is_not_read(stub_provider, exported):
    with openai.OpenAI(base_url=f"{stub_provider.url}/v1") as client:
        for prompt in ("Once", ["Once"], [5, 6, 7], [[5, 6, 7]], ["Once", "Twice"]):
            client.completions.create(model="stub", prompt=prompt)
    text, listed, tokens, listed_tokens, batch = (span.call for span in exported())
    assert text.prompt == listed.prompt != tokens.prompt == listed_tokens.prompt
    assert (text.prompt.kinds, tokens.prompt.kinds, batch.prompt.kinds) == ("U", "U", "")
    assert (batch.model, batch.usage.prompt_tokens) == ("stub", 1200)
