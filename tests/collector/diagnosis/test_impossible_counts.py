"""Counts that cannot fit their request are in no figure, and those that can are."""

import pytest
from fastapi.testclient import TestClient

from cachewhy.model.call import Caching, Prompt, Unseen, Usage
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.verdict import Cause
from cachewhy_dashboard.app import create_app
from tests.collector.spans import STARTED, good_span

UNSIZED = {
    "media": {"prompt": Prompt((1, 2), "UM", (40, 60))},
    "a server's tool": {"prompt": Prompt((1, 2), "TU", (62, 115))},
    "reasoning by id": {"prompt": Prompt((1, 2, 3), "UKU", (40, 30, 40))},
    "a held history": {"previous_response_id": "resp_1"},
    "a held thread": {"caching": Caching(thread=5)},
    "a stored prompt": {"caching": Caching(settings={"stored_prompt": 5})},
    "no prompt": {"prompt": Prompt(), "unseen": (Unseen.PROMPT,)},
}


def cause(collector, tokens, **fields):
    collector.send([good_span(usage=Usage(tokens, 0, 0, 12), **fields)])
    return collector.settle().calls()[0].verdict.cause


@pytest.mark.parametrize("tokens", [200_000, 19_999_999])
def test_one_wild_count_moves_no_figure(tokens, sqlite_collector):
    def turn(n, usage):
        sizes = 7000, *[200] * (2 * n + 1)
        prompt = Prompt(range(1, len(sizes) + 1), "SU" + "AU" * n, sizes)
        return good_span(started=STARTED + 10 * n, prompt=prompt, usage=usage)

    counts = Usage(1800, 0), Usage(tokens, 1800), Usage(2000, 1900), Usage(2100, 2000)
    sqlite_collector.send([turn(n, usage) for n, usage in enumerate(counts)])
    app = create_app(sqlite_collector.settle().database, Rules())
    overview = TestClient(app, base_url="http://127.0.0.1").get("/api/overview?range=all").json()
    totals, verdicts = overview["totals"], [call.verdict for call in sqlite_collector.calls()]
    assert (totals["prompt_tokens"], totals["read_tokens"], totals["lost_tokens"]) == (
        5900,
        3900,
        0,
    )
    assert [v.cause for v in verdicts] == [Cause.COLD, Cause.UNREPORTED, Cause.HIT, Cause.HIT]
    assert f"{tokens:,} tokens cannot fit" in verdicts[1].evidence


@pytest.mark.parametrize("fields", UNSIZED.values(), ids=UNSIZED)
@pytest.mark.parametrize(("tokens", "possible"), [(900_000, True), (19_999_999, False)])
def test_what_no_size_shows_may_fill_a_context_window(tokens, possible, fields, sqlite_collector):
    assert (cause(sqlite_collector, tokens, **fields) is not Cause.UNREPORTED) == possible


def test_a_long_text_may_have_a_token_for_each_byte(sqlite_collector):
    assert cause(sqlite_collector, 800_010, prompt=Prompt((1,), "U", (800_000,))) is Cause.COLD
