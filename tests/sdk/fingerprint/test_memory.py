"""What a fingerprinter remembers saves it work, and never changes what it makes of a request."""

import json
import random

import pytest

import cachewhy
from cachewhy import formats
from cachewhy.fingerprint.fingerprinter import Fingerprinter
from cachewhy.fingerprint.hashing import Hasher
from cachewhy.model.exchange import Exchange
from cachewhy.model.outline import Capture
from tests.support.sweeps import sweep

MARK = {"cache_control": {"type": "ephemeral"}}
LINES = ["## Notes", "<state>", "</state>", "Due: 3 days", "- an item", "", "```", 'a "role", é']
STYLES = [{}, {"separators": (",", ":"), "ensure_ascii": False}, {"indent": 1, "sort_keys": True}]


def chat(system, turns):
    messages = [{"role": role, "content": text} for role, text in [("system", system), *turns]]
    return "/chat/completions", "messages", {"messages": messages}


def responses(system, turns):
    return "/responses", "input", {"input": chat(system, turns)[2]["messages"]}


def anthropic(system, turns):
    messages = [{"role": role, "content": [{"type": "text", "text": t}]} for role, t in turns]
    for message in (messages[0], *messages[-3::2]):
        message["content"][0] |= MARK
    return "/v1/messages", "messages", {"messages": messages, "system": system}


def bedrock(system, turns):
    messages = [{"role": role, "content": [{"text": text}]} for role, text in turns]
    return "/model/m/converse", "messages", {"system": [{"text": system}], "messages": messages}


def gemini(system, turns):
    contents = [{"parts": [{"text": text}], "role": role} for role, text in turns]
    body = {"contents": contents, "systemInstruction": {"parts": [{"text": system}]}}
    return "/models/m:generateContent", "contents", body


each_format = pytest.mark.parametrize("spell", [chat, responses, anthropic, bedrock, gemini])


def text(rng):
    return "\n".join([*rng.choices(LINES, k=4), "x" * rng.randrange(1500), str(rng.random())])


def turn(rng):
    return [("assistant", text(rng)), ("user", text(rng))]


def exchange(url, body, **style):
    return Exchange(url=url, request_body=json.dumps(body, **style).encode())


def changed(rng, turns):
    at = rng.randrange(len(turns))
    edits = [
        turns[: at + 1],
        turns[at:],
        [*turns[:at], (turns[at][0], turns[at][1].replace("x", "y", 1)), *turns[at + 1 :]],
        [*turns[:at], ("system", text(rng)), *turns[at:]],
        turns + turns[:at],
    ]
    return rng.choice(edits) if rng.random() < 0.15 else turns + turn(rng)


def traffic(spell, seed):
    rng = random.Random(seed)
    rules, opening = text(rng), [("user", text(rng)), *turn(rng), *turn(rng), *turn(rng)]
    conversations = [opening] * 3
    for _ in range(70):
        which = rng.randrange(3)
        turns = conversations[which] = changed(rng, conversations[which])
        url, key, body = spell(f"{rules}\n\n{text(rng)}" if rng.random() < 0.3 else rules, turns)
        body["tools"] = [{"name": f"tool_{n}"} for n in range(rng.choice([3, 3, 4]))]
        if rng.random() < 0.1:  # The history's bytes are there, but not as its messages.
            body = {"metadata": body[key], **body, key: body[key][-2:]}
        if rng.random() < 0.05:
            yield exchange(url, body | {key: [*body[key], "no message"]}, **STYLES[seed])
        yield exchange(url, body, **STYLES[seed])


@each_format
@pytest.mark.parametrize("seed", sweep(range(3), 1))
def test_a_warm_fingerprinter_agrees_with_a_fresh_one(spell, seed):
    warm, frugal = (Fingerprinter(b"key", Capture.TEXT) for _ in range(2))
    handed_over = {1: {}, 2: {}}
    for number, sent in enumerate(traffic(spell, seed)):
        call, outlines = Fingerprinter(b"key", Capture.TEXT).call(sent)
        assert warm.call(sent) == (call, outlines)

        reader = 1 + (number % 10 == 9)
        same_call, new_outlines = frugal.call(sent, set(handed_over[reader] if seed else ()))
        handed_over[reader] |= new_outlines
        assert same_call == call
        assert {segment: handed_over[reader].get(segment) for segment in outlines} == outlines


def test_an_old_declared_piece_keeps_its_name_among_many_newer_ones():
    fingerprinter = Fingerprinter(b"key", Capture.NAMES)
    persona = cachewhy.source("persona", "You are a patient tutor.")

    def names(step, account):
        url, _, body = chat(f"{persona} Step {step}.\n\n{account}", [])
        [outline] = fingerprinter.call(exchange(url, body))[1].values()
        return [section.name for section in outline]

    accounts = []
    for step in range(2500):
        accounts.append(cachewhy.source("account", f"The account is number {step}."))
        if step % 500 == 0:
            assert names(step, accounts[-1]) == ["persona", "account"]
    assert names(-1, accounts[2000]) == ["persona", "account"]


@each_format
@pytest.mark.parametrize("style", STYLES)
def test_a_history_that_was_seen_is_not_parsed_again(spell, style, monkeypatch):
    rng, fingerprinter = random.Random(0), Fingerprinter(b"key", Capture.HASHES)
    turns, parsed = [("user", text(rng))], []
    format = formats.recognise(spell("", turns)[0])
    read = format.read_request
    monkeypatch.setattr(format, "read_request", lambda sent: parsed.append(sent) or read(sent))
    for _ in range(30):
        turns += turn(rng)
        url, _, body = spell(text(rng), turns)
        call, _ = fingerprinter.call(sent := exchange(url, body, **style))

    assert len(call.prompt.kinds) == 1 + len(turns)
    assert len(parsed[-1].request_body) < len(sent.request_body) / 5


@pytest.mark.parametrize("saw_the_last_call", [True, False])
def test_an_echo_is_found_behind_a_long_history(saw_the_last_call):
    rng, fingerprinter = random.Random(0), Fingerprinter(b"key", Capture.HASHES)
    turns = [("user", text(rng)), *(message for _ in range(20) for message in turn(rng))]

    def echoes(state, turns):
        url, _, body = chat(f"Keep the docs short.\n\n## Tasks\nT-4 docs: {state}", turns)
        return fingerprinter.call(exchange(url, body))[0].echoes

    echoes("open", turns if saw_the_last_call else [("user", "Another conversation")])
    found = echoes("done", [*turns, ("tool", "Keep the docs short. T-4 docs is done")])

    lines = ["T-4 docs: done", *["T-4 docs: open"] * saw_the_last_call]
    assert found == tuple(map(Hasher(b"key").short, lines))


NOTE, OLD_NOTE = 'Käthe prefers "night trains" to planes', "Book the cheapest flight there is"
CATALOGUE = [NOTE, *(f"Traveller {n} prefers a seat by the window" for n in range(9))]


def saved(**arguments):
    function = {"name": "save", "arguments": json.dumps(arguments)}
    return {"role": "assistant", "tool_calls": [{"id": "c", "function": function}]}


def told(content, role="tool"):
    return {"role": role, "content": content}


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    ("long_ago", "before", "after", "echoed"),
    [
        (saved(note=NOTE), [], [NOTE], [NOTE]),
        (told(json.dumps({"saved": NOTE})), [], [NOTE], [NOTE]),
        (saved(old=OLD_NOTE, new=NOTE), [OLD_NOTE], [NOTE], [NOTE, OLD_NOTE]),
        (told(f"{OLD_NOTE}\n{NOTE}"), [OLD_NOTE], [NOTE], [NOTE]),
        (told(NOTE, "user"), [], [NOTE], []),
        (told("\n".join(CATALOGUE)), [], [NOTE], []),
        (saved(note=f"{NOTE}: open"), [f"{NOTE}: done"], [f"{NOTE}: open"], []),
        (saved(note="Gold member"), [], ["Gold member"], []),
    ],
)
def test_a_new_line_is_an_echo_of_an_old_exchange_that_was_about_it(
    long_ago, before, after, echoed, style
):
    rng, fingerprinter = random.Random(0), Fingerprinter(b"key", Capture.HASHES)
    history = [told("Hello", "user"), long_ago]
    for notes in [*[before] * 12, after]:
        history += [told(words, role) for role, words in turn(rng)]
        system = told("\n- ".join(["## Memory", *notes]), "system")
        body = {"messages": [system, *history]}
        call, _ = fingerprinter.call(exchange("/chat/completions", body, **style))

    assert call.echoes == tuple(Hasher(b"key").short(f"- {line}") for line in echoed)
