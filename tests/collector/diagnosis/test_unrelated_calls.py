"""What one user's calls may be blamed for beside another's, on a simulated cache."""

import json
import random

from cachewhy import Layout
from cachewhy_cli.demo.simulator import SimulatedProvider

ANTHROPIC = "https://api.anthropic.com/v1/messages"
OPENAI = "https://api.openai.com/v1/chat/completions"
MODEL, MARK = "claude-sonnet-4-6", {"cache_control": {"type": "ephemeral"}}
RULES = "\n".join(f"- Part {n}: fits frames of {40 + n % 20} cm" for n in range(300))
WISHES = "green", "light", "cheap", "quiet", "sturdy"


def report(analyze, url, requests):
    provider, records = SimulatedProvider(), []
    for number, request in enumerate(requests):
        time = 1_790_000_000 + 5 * number
        body = json.loads(json.dumps(request))
        response = provider.respond(url, body, time)
        records.append({"url": url, "time": time, "request_body": body, "response_body": response})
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
