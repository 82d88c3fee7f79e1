"""How close the lost tokens that cachewhy reports are to the true figure.

Each trial sends a request, then the next one with a random edit. The truth is what the next one
reads without the edit, less what it read with it. Run `python -m testbed.lost_tokens`.
"""

import json
import random
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import httpx2

from cachewhy_collector.diagnosis.entry import common_prefix
from cachewhy_collector.recordings.analysis import analyze
from testbed.llama import llama_server
from testbed.prose import LINES

Json = dict[str, Any]
Send = Callable[[list[Json]], Json]

TRIALS = 200


def engine(client: httpx2.Client, messages: list[Json]) -> Json:
    body = {"model": "tiny", "messages": messages}
    return dict(client.post("/v1/chat/completions", json=body).raise_for_status().json())


class ExactCache:
    """A simulated one-slot cache that reuses the common prefix, under a real tokenizer."""

    def __init__(self, model: str) -> None:
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_pretrained(model).compile()
        self._held: Any = []

    def __call__(self, messages: list[Json]) -> Json:
        turns = "".join(f"<|im_start|>{m['role']}\n{m['content']}<|im_end|>\n" for m in messages)
        tokens = self._tokenizer.encode(f"{turns}<|im_start|>assistant\n").ids
        cached, self._held = min(common_prefix(self._held, tokens), len(tokens) - 1), tokens
        details = {"cached_tokens": cached}
        return {"usage": {"prompt_tokens": len(tokens), "prompt_tokens_details": details}}


def conversation_errors(send: Send, trials: int = TRIALS) -> Iterator[float]:
    """An edit anywhere in a conversation. The parent's reported counts give the loss."""
    for seed in range(trials):
        rng = random.Random(seed)
        history = [_message(rng, "system", 40), _message(rng, "user", 6)]
        earlier = [history.copy()]
        for _ in range(2):
            history += [_message(rng, "assistant", 6), _message(rng, "user", 6)]
            earlier.append(history.copy())
        *earlier, last = earlier
        edited = [dict(message) for message in last]
        sizes = [len(message["content"]) for message in earlier[-1]]
        target = rng.choices(edited[: len(sizes)], sizes)[0]
        target["content"] = _edit(rng, target["content"])
        yield _error(send, earlier, last, edited)


def one_shot_errors(send: Send, trials: int = TRIALS) -> Iterator[float]:
    """An id somewhere in the head of unrelated calls. The loss has to be scaled from sizes."""
    for seed in range(trials):
        rng = random.Random(seed)
        lines = _message(rng, "system", 60)["content"].split("\n")
        at, question = rng.randrange(len(lines) * 3 // 4), _message(rng, "user", 6)
        first, second = (
            {"role": "system", "content": "\n".join([*lines[:at], line, *lines[at:]])}
            for line in (f"Request: {rng.randbytes(8).hex()}" for _ in range(2))
        )
        earlier = [[first, _message(rng, "user", 6)]]
        yield _error(send, earlier, [first, question], [second, question])


def _error(
    send: Send, earlier: list[list[Json]], unedited: list[Json], edited: list[Json]
) -> float:
    calls = [(messages, send(messages)) for messages in (*earlier, edited)]
    send(earlier[-1])
    healthy, damaged = send(unedited), calls[-1][1]
    # What the edit took out was not sent again, and so is not lost.
    removed = max(healthy["usage"]["prompt_tokens"] - damaged["usage"]["prompt_tokens"], 0)
    truth = _read(healthy) - _read(damaged) - removed
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trial.jsonl")
        path.write_text("\n".join(_record(messages, response) for messages, response in calls))
        reported = analyze([path]).calls[-1].lost_tokens
    return abs(reported - truth) / max(truth, 1)


def _message(rng: random.Random, role: str, lines: int) -> Json:
    start = rng.randrange(len(LINES) - lines)
    return {"role": role, "content": "\n".join(LINES[start : start + lines]).strip()}


def _edit(rng: random.Random, text: str) -> str:
    at, new = rng.randrange(len(text)), f"{rng.choice(LINES)[: rng.randint(1, 40)]}#"
    removed = rng.choice([0, rng.randint(1, 40)])
    return text[:at] + (rng.choice([new, ""]) if removed else new) + text[at + removed :]


def _read(response: Json) -> int:
    return int(response["usage"]["prompt_tokens_details"]["cached_tokens"])


def _record(messages: list[Json], response: Json) -> str:
    request = {"model": "tiny", "messages": messages}
    url = "http://127.0.0.1/v1/chat/completions"
    return json.dumps({"url": url, "request_body": request, "response_body": response})


def _report(cache: str, send: Send) -> None:
    for kind, trial in (("conversation", conversation_errors), ("one-shot", one_shot_errors)):
        errors = list(trial(send))
        close, near = (sum(e <= bound for e in errors) / len(errors) for bound in (0.02, 0.1))
        print(f"| {cache} | {kind} | {close:.1%} | {near:.1%} | {median(errors):.1%} |", flush=True)


if __name__ == "__main__":
    print("| Cache | Calls | Within 2% | Within 10% | Median error |\n|---|---|---|---|---|")
    _report("simulated, SmolLM2's tokenizer", ExactCache("HuggingFaceTB/SmolLM2-135M-Instruct"))
    with llama_server() as url, httpx2.Client(base_url=url, timeout=60) as client:
        _report("llama-server", partial(engine, client))
