"""Compaction and background responses, with the real openai client."""

import gzip
import json
from contextlib import ExitStack
from itertools import permutations

import openai
import pytest

import cachewhy
from cachewhy.model.call import Usage
from cachewhy_collector.recordings.analysis import analyze
from testbed.collector import Collector, spans_of
from testbed.loopback import LoopbackServer
from tests.support.databases import slow_on_postgres

RULES = "\n".join(f"Rule {number} is to stay calm and kind." for number in range(250))
ASK = {"model": "gpt-4.1", "instructions": RULES}
SUMMARY = {"type": "compaction", "id": "cmp_1", "encrypted_content": "sealed"}


def response(id, prompt=None, read=None, **fields):
    usage = {"input_tokens": prompt, "input_tokens_details": {"cached_tokens": read}}
    return {
        "id": id,
        "object": "response",
        "model": "gpt-4.1",
        "status": "completed" if prompt else "queued",
        "output": [],
        "usage": usage | {"output_tokens": 7} if prompt else None,
    } | fields


class Scripted(LoopbackServer):
    """Gives its answers in turn, compressed as OpenAI's are. A list is a stream."""

    def __init__(self, *answers):
        super().__init__()
        self.answers = list(answers)

    def serve(self, request):
        answer = self.answers.pop(0)
        kind, body = "application/json", json.dumps(answer)
        if isinstance(answer, list):
            kind, body = "text/event-stream", "".join(f"data: {json.dumps(e)}\n\n" for e in answer)
        headers = {"content-type": kind, "content-encoding": "gzip"}
        request.reply(200, gzip.compress(body.encode()), headers)


def test_a_compaction_is_a_call_of_its_conversation(way):
    compacted = response("resp_2", 2100, 1920, object="response.compaction", output=[SUMMARY])
    history = [{"role": "user", "content": "Hi"}]
    with Scripted(response("resp_1", 2000, 0), compacted) as server:
        with openai.OpenAI(base_url=f"{way.to(server.url)}/v1") as client:
            client.responses.create(**ASK, input=history)
            history.append({"role": "assistant", "content": "Hello"})
            assert client.responses.compact(**ASK, input=history).output[0].type == "compaction"
        assert way.verdicts() == [
            ("cold", Usage(2000, 0, None, 7)),
            ("hit", Usage(2100, 1920, None, 7)),
        ]


def test_a_background_call_counts_once_however_often_it_is_polled(way):
    first, second = response("resp_1", 2000, 0), response("resp_2", 2100, 1920)
    queued = response("resp_1"), response("resp_2")
    answers = [queued[0]] * 3 + [first] * 2 + [queued[1], second, first, second]
    with Scripted(*answers, response("resp_unknown", 900, 0)) as server:
        with openai.OpenAI(base_url=f"{way.to(server.url)}/v1") as client:
            client.responses.create(**ASK, input="Hi", background=True)
            polled = [client.responses.retrieve("resp_1").status for _ in range(4)]
            assert polled == ["queued", "queued", "completed", "completed"]
            client.responses.create(**ASK, input="Hello", background=True)
            for id in ("resp_2", "resp_1", "resp_2", "resp_unknown"):
                assert client.responses.retrieve(id).id == id
        assert way.verdicts() == [
            ("cold", Usage(2000, 0, None, 7)),
            ("hit", Usage(2100, 1920, None, 7)),
        ]


@pytest.mark.parametrize("ending", ["resumed", "cancelled"])
def test_a_background_stream_that_was_left_gets_its_counts(way, ending):
    created = [{"type": "response.created", "response": response("resp_1")}]
    done = response("resp_1", 2000, 0)
    last = [{"type": "response.completed", "response": done}] if ending == "resumed" else done
    with Scripted(created, last) as server:
        with openai.OpenAI(base_url=f"{way.to(server.url)}/v1") as client:
            with client.responses.create(**ASK, input="Hi", background=True, stream=True) as stream:
                id = next(stream).response.id
            if ending == "resumed":
                assert list(client.responses.retrieve(id, stream=True, starting_after=0))
            else:
                client.responses.cancel(id)
        assert way.verdicts() == [("cold", Usage(2000, 0, None, 7))]


def test_a_background_call_that_is_never_polled_says_where_its_counts_are(tmp_path):
    record = {"url": "/v1/responses", "request": ASK, "response": response("resp_1")}
    (tmp_path / "calls.jsonl").write_text(json.dumps(record))
    [call] = analyze([tmp_path / "calls.jsonl"]).calls
    assert (call.cause, "a later GET" in call.evidence) == ("unreported", True)


def test_only_the_first_result_of_a_background_call_is_exported(exported, caplog):
    done, foreground = response("resp_1", 2000, 0), response("resp_2", 9, 0, background=False)
    with (
        Scripted(response("resp_1"), done, done, foreground) as server,
        openai.OpenAI(base_url=f"{server.url}/v1") as client,
    ):
        for id in ("resp_1", "resp_1", "resp_1", "resp_2"):
            client.responses.retrieve(id)
    assert [(s.call.format, s.call.response_id) for s in exported()] == [
        ("openai-result", "resp_1")
    ]
    cachewhy.uninstrument()
    assert caplog.messages == []


@pytest.mark.parametrize("order", list(permutations(range(3))))
@slow_on_postgres
def test_another_service_may_poll_hours_later_and_be_heard_first(order, new_location):
    url, start = "https://api.openai.com/v1/responses", 1_790_000_000
    made = {"url": url, "request_body": ASK, "response_body": response("resp_1"), "time": start}
    polled = {"url": f"{url}/resp_1", "response_body": response("resp_1", 2000, 0)}
    polls = [polled | {"time": start + 3600 * hours} for hours in (3, 4)]
    spans = spans_of([made]) + spans_of(polls, service="webhooks")
    collector = Collector(new_location())
    with ExitStack() as stack:
        stack.callback(lambda: collector.database.close())
        for number in (*order, 0):
            collector.send([spans[number]])
            collector.settle().restart()
        [stored] = collector.calls()
        assert (stored.verdict.cause, stored.call.usage) == ("cold", Usage(2000, 0, None, 7))
        assert collector.calls("webhooks") == []
