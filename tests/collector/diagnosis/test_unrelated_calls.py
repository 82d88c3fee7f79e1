"""What one user's calls may be blamed for beside another's, on a simulated cache."""

import json
import random
from itertools import product

import pytest

from cachewhy import Layout
from cachewhy_cli.demo.simulator import MarkerCache, PrefixCache, SimulatedProvider

ANTHROPIC = "https://api.anthropic.com/v1/messages"
OPENAI = "https://api.openai.com/v1/chat/completions"
MODEL, MARK = "claude-sonnet-4-6", {"cache_control": {"type": "ephemeral"}}
RULES = "\n".join(f"- Part {n}: fits frames of {40 + n % 20} cm" for n in range(300))
WISHES = "green", "light", "cheap", "quiet", "sturdy"


def report(analyze, url, requests, releases=()):
    provider, records = SimulatedProvider(PrefixCache() if url == OPENAI else MarkerCache()), []
    for number, request in enumerate(requests):
        time = 1_790_000_000 + 5 * number
        body = json.loads(json.dumps(request))
        response = provider.respond(url, body, time)
        records.append({"url": url, "time": time, "request_body": body, "response_body": response})
    for record, release in zip(records, releases, strict=False):
        record["release"] = release
    return json.loads(analyze(records, "--json").out)


def test_a_short_marked_block_of_each_users_own_is_no_drift(analyze):
    def first_call(user):
        layout = Layout("anthropic")
        layout.append("Cart", f"- Part {10 * user}\n")
        question = {"role": "user", "content": f"Does part {10 * user} fit my bicycle?"}
        return layout.arrange(model=MODEL, system=RULES, messages=[question])

    assert report(analyze, ANTHROPIC, map(first_call, range(1, 6)))["findings"] == []


def test_a_conversation_is_held_against_its_own_past_and_not_one_that_differs_in_numbers(analyze):
    def calls(user):
        history, system = [], [{"type": "text", "text": RULES} | MARK]
        for part in range(100 * user, 100 * user + 4):
            text = f"Does part {part} fit?\n" + "\n".join(f"{word} " * 40 for word in WISHES)
            asked = {"role": "user", "content": [{"type": "text", "text": text} | MARK]}
            tail = {"role": "user", "content": f"The cart ends with part {part}."}
            yield {"model": MODEL, "system": system, "messages": [*history, asked, tail]}
            history += [{"role": "user", "content": text}, {"role": "assistant", "content": "Yes."}]

    found = report(analyze, ANTHROPIC, (call for user in (1, 2, 3) for call in calls(user)))
    assert [call["cause"] for call in found["calls"] if call["index"] % 4] == ["hit"] * 9


def test_a_line_that_stands_alone_is_moved_by_its_key_and_not_its_position(analyze):
    def call(user):
        system = f"Current time: 2027-01-02 09:00:{user:02}\n\n## Parts\n{RULES}"
        turns = ("system", system), ("user", "Hello " * user)
        return {"model": "gpt-4o", "messages": [{"role": r, "content": c} for r, c in turns]}

    [finding] = report(analyze, OPENAI, map(call, range(1, 6)))["findings"]
    assert finding["apply"] == "attach=Current time"


@pytest.mark.parametrize("at", [1, 2])
@pytest.mark.parametrize("capture", ["text", "names"])
def test_a_key_that_several_sections_open_with_names_none_of_them(analyze, at, capture):
    def call(user):
        sets = [f"Ruleset name: {name}\nBe kind to {name}.\n{RULES}" for name in ("bikes", "parts")]
        clock = f"Ruleset name: hours\nMind the opening hours.\nIt is now 09:00:{user:02} here."
        system = "\n\n".join([*sets[: at - 1], clock, *sets[at - 1 :]])
        turns = ("system", system), ("user", "Hello " * user)
        return {"model": "gpt-4o", "messages": [{"role": r, "content": c} for r, c in turns]}

    calls = map(call, range(1, 6))
    [finding] = report(lambda *given: analyze(*given, "--capture", capture), OPENAI, calls)[
        "findings"
    ]
    assert finding["source"] == f"system prompt, section {at}"
    assert finding["apply"] == f"attach=system prompt, section {at} › {{clock}}"


def test_steady_text_near_the_minimum_behind_an_id_is_no_all_clear(analyze):
    rng = random.Random(1)
    words = ("".join(rng.choices("aeiklmnorst", k=5)) + " \n"[n % 10 == 9] for n in range(1000))
    steady = "".join(words)

    def call():
        table = "\n".join(str(rng.sample(range(10**6), 10)) for _ in range(200))
        system = {"role": "system", "content": f"Request id: {rng.getrandbits(64):x}\n\n{steady}"}
        return {"model": "gpt-4o", "messages": [system, {"role": "user", "content": table}]}

    found = report(analyze, OPENAI, [call() for _ in range(4)])
    assert [call["cause"] for call in found["calls"]] == ["cold", "unknown", "unknown", "unknown"]


def test_a_release_that_moves_the_marker_is_not_blamed_for_where_the_last_one_had_it(analyze):
    def call(*system):
        return {"model": MODEL, "system": system, "messages": [{"role": "user", "content": "Hi"}]}

    before = call({"type": "text", "text": f"{RULES}\n\n## Cart\n- A bell"} | MARK)
    after = call({"type": "text", "text": RULES} | MARK)
    assert report(analyze, ANTHROPIC, [before, after], ["1.0", "1.1"])["findings"] == []


def chat(*questions):
    """Each call ends with a note that is meant for it alone."""
    history = []
    for question in questions:
        history += [{"role": "user", "content": question}]
        note = f"The cart of this customer, as the shop's own system has it now:\n- {len(history)}"
        ends = {"role": "system", "content": RULES}, {"role": "user", "content": note}
        yield {"model": "gpt-4o", "messages": [ends[0], *history, ends[1]]}
        history += [{"role": "assistant", "content": "Yes."}]


@pytest.mark.parametrize("earlier", [0, 1])
def test_a_question_that_was_another_users_last_is_no_compaction(analyze, earlier):
    colours = "red", "green", "blue", "black"
    parts = product(colours, ("saddle", "mudguard", "basket"))
    asked = [f"Does the {colour} touring {part} fit my bicycle, or not?" for colour, part in parts]
    calls = [*chat(*asked[:9]), *chat(*asked[9 : 9 + earlier], asked[8], asked[10])]
    assert {call["cause"] for call in report(analyze, OPENAI, calls)["calls"][1:]} == {"hit"}


def test_users_who_ask_the_same_questions_in_other_orders_lose_nothing(analyze):
    for seed in range(60):
        rng = random.Random(seed)
        asked = [f"Do you have a {wish} one? " * rng.choice((2, 10, 40)) for wish in WISHES]
        calls = [call for _ in range(3) for call in chat(*rng.sample(asked, rng.randint(2, 4)))]
        assert {call["cause"] for call in report(analyze, OPENAI, calls)["calls"][1:]} == {"hit"}


def test_a_first_message_is_not_held_against_another_users_later_one(analyze):
    def calls(user, topics):
        messages = [{"role": "system", "content": RULES}]
        for topic in topics:
            article = "\n".join(f"For {topic} trouble, try a {wish} one. " * 8 for wish in WISHES)
            messages = [*messages, {"role": "user", "content": f"Owner: user-{user}\n{article}"}]
            yield {"model": "gpt-4o", "messages": messages}
            messages = [*messages, {"role": "assistant", "content": "Yes."}]

    earlier = [*calls(1, ["bell", "tyre", "rack"]), *calls(2, ["lamp", "tyre", "fork"])]
    found = report(analyze, OPENAI, [*earlier, *calls(3, ["tyre"])])
    assert found["calls"][-1]["cause"] == "hit"


def test_a_question_that_differs_from_another_users_only_in_a_number_is_new(analyze):
    def call(user):
        system = f"Current time: 2027-01-02 09:00:{user:02}\n\n## Parts\n{RULES}"
        turns = ("system", system), ("user", f"Where on earth is my order number {user}?")
        return {"model": "gpt-4o", "messages": [{"role": r, "content": c} for r, c in turns]}

    last = report(analyze, OPENAI, map(call, (1, 2)))["calls"][-1]
    assert (last["cause"], last["new_tokens"] > 8) == ("drift", True)


def test_a_heading_in_every_turn_of_another_user_is_sent_again_only_once(analyze):
    def calls(greeting, wishes):
        history = [{"role": "system", "content": RULES}]
        for wish in wishes:
            found = f"## Passages that the search found for this question\n{f'{wish} ' * 30}"
            history.append({"role": "user", "content": f"{greeting} Is it {wish}?\n\n{found}"})
            yield {"model": "gpt-4o", "messages": list(history)}
            history.append({"role": "assistant", "content": "Yes."})

    greeting = "Good morning, I am looking at the tandem that stands in your window. " * 2
    found = report(analyze, OPENAI, [*calls("Hi.", WISHES), *calls(greeting, WISHES[1:2])])
    assert found["calls"][-1]["new_tokens"] >= 25
