"""Short recordings with round numbers: each call has 1,000 tokens more than the one before."""

import json

MARK = {"cache_control": {"type": "ephemeral"}}
RULES = "## Rules\n" + "Answer in one sentence, and never promise a refund.\n" * 8


def record(turn, system, read, *, model="claude-sonnet-4-6", diagnosis=None):
    messages = []
    for number in range(turn + 1):
        question = {
            "type": "text",
            "text": f"Question {number} is about the delivery of order 7254.",
        }
        messages += [
            {"role": "user", "content": [question]},
            {"role": "assistant", "content": "Ok"},
        ]
    question |= MARK
    usage = {"input_tokens": 2000 + 1000 * turn, "output_tokens": 5}
    if read is not None:
        written = usage["input_tokens"] - read
        usage |= {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        usage["input_tokens"] = 0
    response = {"usage": usage, "diagnostics": {"cache_miss_reason": {"type": diagnosis}}}
    return {
        "time": f"2026-03-04T09:00:{10 * turn:02}+00:00",
        "url": "https://api.anthropic.com/v1/messages",
        "request_body": json.dumps({"model": model, "system": system, "messages": messages[:-1]}),
        "status": 200,
        "response_body": json.dumps(response),
    }


def healthy():
    """Reads 5,000 of 9,000 tokens."""
    return [record(turn, RULES, read) for turn, read in enumerate([0, 2000, 3000])]


def drifting(title="Roster", lines=("scout", "auditor", "translator"), **options):
    """Reads nothing, and so loses 5,000 tokens."""
    systems = [f"{RULES}\n## {title}\n{line}" for line in lines]
    return [record(turn, system, 0, **options) for turn, system in enumerate(systems)]


def parallel():
    """One request twice, the second before the first has answered."""
    return [record(0, RULES, 0) | {"duration": 30}] * 2


def unreported():
    return [record(turn, RULES, None) for turn in range(3)]
