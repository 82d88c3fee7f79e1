"""The check's rules, through the vendors' clients on a mock transport."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx
import httpx2
import openai
import pytest

import cachewhy
from cachewhy_collector.pytest_plugin import requests
from cachewhy_collector.pytest_plugin.prompt_cache import PromptCache
from examples.runs import EXAMPLES

URL = "http://127.0.0.1:1"
RULES = "## Rules\nAnswer in one sentence.\nNever promise a refund."
MARK = {"cache_control": {"type": "ephemeral"}}
TRANSPORT = httpx2.MockTransport(lambda request: httpx2.Response(200, json={"id": "resp_1"}))
OPTIONS = {"api_key": "dummy", "base_url": URL, "max_retries": 0}
OPENAI = openai.OpenAI(**OPTIONS, http_client=httpx2.Client(transport=TRANSPORT))
ANTHROPIC = anthropic.Anthropic(**OPTIONS, http_client=httpx2.Client(transport=TRANSPORT))


@pytest.fixture(scope="module", autouse=True)
def own_index():
    """One that was made for another file of tests has passed over this one."""
    requests._code_index.cache_clear()


@pytest.fixture
def check():
    with PromptCache() as check:
        yield check


def turns(*contents):
    roles = ("user", "assistant")
    return [{"role": roles[n % 2], "content": content} for n, content in enumerate(contents)]


def text(words, **more):
    return {"type": "text", "text": words, **more}


def system(words):
    return {"role": "system", "content": words}


def chat(*messages, head=RULES, model="stub", **more):
    OPENAI.chat.completions.create(model=model, messages=[system(head), *messages], **more)


def claude(*messages, head=RULES, **more):
    ANTHROPIC.messages.create(model="stub", max_tokens=9, system=head, messages=messages, **more)


def tools(*names):
    return [{"type": "function", "function": {"name": name, "parameters": {}}} for name in names]


def with_clock(minute):
    return f"{RULES}\n\n## Session\nLocal time: 09:{minute}:00"


def clock_tail(minute):
    return f"<clock>\nIt is 09:{minute}:00\n</clock>"


both_clients = pytest.mark.parametrize("send", [chat, claude])


@both_clients
def test_a_growing_conversation_passes(check, send):
    send(*turns("Hi"))
    send(*turns("Hi", "Hello", "Yes"))
    send(*turns("Hi", "Hello", "Yes", "Hello", "No"))
    assert check.failure() is None


@both_clients
def test_a_clock_in_the_system_prompt_fails_with_source_location_and_diff(check, send):
    send(*turns("Hi"), head=with_clock(10))
    send(*turns("Hi", "Hello", "Yes"), head=with_clock(11))

    failure = check.failure()

    assert "Request 2 does not extend request 1: a clock changed in “Session" in failure
    assert f"test_rules.py:{with_clock.__code__.co_firstlineno + 1} in with_clock" in failure
    assert "    - Local time: 09:10:00\n    + Local time: 09:11:00" in failure


def test_one_mistake_is_told_once(check):
    for turn in range(4):
        chat(*turns(*["Hi", "Hello"] * turn, "Hi"), head=with_clock(10 + turn))
    assert "1 fault in 4 requests" in check.failure()
    assert "Again in requests 3 and 4." in check.failure()


def test_a_reply_that_comes_back_altered_is_shown_with_the_line_that_sent_it(check):
    chat(*turns("Hi", "It costs  5", "Why?"))
    chat(*turns("Hi", "It costs 5", "Why?", "Hello", "Yes"))
    assert "- It costs  5\n    + It costs 5" in check.failure()
    assert f"test_rules.py:{chat.__code__.co_firstlineno + 1} in chat" in check.failure()


def test_reordered_tools_fail(check):
    chat(*turns("Hi"), tools=tools("search", "fetch"))
    chat(*turns("Hi", "Hello", "Yes"), tools=tools("fetch", "search"))
    assert "“tools” came in another order" in check.failure()
    assert "+ fetch" in check.failure()


def test_the_end_of_a_long_line_is_in_the_diff(check):
    chat(*turns("Hi"), head=f"{'Be kind. ' * 60}Mood: calm")
    chat(*turns("Hi", "Hello", "Yes"), head=f"{'Be kind. ' * 60}Mood: stern")
    assert "Mood: stern" in check.failure()


def test_terminal_escapes_in_a_prompt_are_spelled_out(check):
    chat(*turns("Hi"))
    chat(*turns("Hi", "Hello", "Yes"), head=f"{RULES}\n\x1b[2J")
    assert "+ \\x1b[2J" in check.failure()


def test_a_rewritten_first_question_fails_though_no_history_is_shared(check):
    chat(*turns("(urgent) Hi"))
    chat(*turns("Hi", "Hello", "(urgent) Yes"))
    assert "- (urgent) Hi" in check.failure()


def test_a_rewritten_later_question_fails_though_an_older_request_is_extended(check):
    chat(*turns("Hi"))
    chat(*turns("Hi", "Hello", "(urgent) Yes"))
    chat(*turns("Hi", "Hello", "Yes", "Hello", "No"))
    assert "Request 3 does not extend request 2" in check.failure()


def test_a_sliding_window_of_tiny_turns_fails(check):
    chat(*turns("a", "b", "c"))
    chat(*turns("c", "d", "e"))
    assert "Request 2 does not extend request 1" in check.failure()


def test_interleaved_conversations_retries_and_regenerations_pass(check):
    chat(*turns("Where is my order?"))
    chat(*turns("Cancel my plan."))
    chat(*turns("Where is my order?", "Hello", "It is 7254."))
    chat(*turns("Cancel my plan.", "Hello", "Now."))
    chat(*turns("Cancel my plan.", "Hello", "Now."))
    chat(*turns("Where is my order?", "Hello", "It is 7259."))
    assert check.failure() is None


def test_one_shots_behind_worked_examples_pass(check):
    for review in ("Lovely.", "Awful.", "Fine."):
        chat(*turns("Great!", "positive", review))
    assert check.failure() is None


def test_named_conversations_are_not_expected_to_extend_each_other(check):
    for name in ("ada", "bob"):
        with cachewhy.conversation(name):
            chat(*turns(f"I am {name}.", "Hello", "Go on."))
    assert check.failure() is None


def test_instructions_that_change_under_a_server_held_history_fail(check):
    create = OPENAI.responses.create
    create(model="stub", instructions=with_clock(10), input="Hi")
    create(model="stub", instructions=with_clock(11), input="Yes", previous_response_id="resp_1")
    assert "Request 2 does not extend request 1: a clock changed" in check.failure()


def play_compaction():
    history = [f"Turn {number} is about the {word}." for number, word in enumerate("abcdefg")]
    chat(*turns(*history[:5]))
    chat(*turns(*history))
    chat(*turns("Summary.", *history[-2:], "Hello", "Go on."))


def test_a_compaction_passes_only_if_declared(check):
    play_compaction()
    assert "prompt_cache.allow(resets=1)" in check.failure()
    check.allow(resets=1)
    assert check.failure() is None


def test_a_declared_reset_does_not_cover_a_second_break(check):
    check.allow(resets=1)
    chat(*turns("Hi"), head=RULES)
    chat(*turns("Hi", "Hello", "Yes"), head=with_clock(10))
    with cachewhy.conversation("compacted"):
        play_compaction()
    assert "1 fault in 5 requests.\n\nRequest 2 " in check.failure()


@both_clients
def test_a_tail_passes_only_if_declared(check, send):
    send(*turns([text("Hi"), text(clock_tail(10))]))
    send(*turns("Hi", "Hello", [text("Yes"), text(clock_tail(11))]))
    send(*turns("Hi", "Hello", "Yes", "Hello", [text("No"), text(clock_tail(12))]))
    assert "prompt_cache.allow(tail='clock')" in check.failure()
    check.allow(tail="clock")
    assert check.failure() is None


def test_a_system_message_ahead_of_the_newest_question_can_be_a_tail(check):
    check.allow(tail="clock")
    chat(system(clock_tail(10)), *turns("Hi"))
    chat(*turns("Hi", "Hello"), system(clock_tail(11)), *turns("Yes"))
    assert check.failure() is None


def test_a_declared_tail_under_the_last_marker_fails(check):
    check.allow(tail="clock")
    claude(*turns([text("Hi"), text(clock_tail(10), **MARK)]))
    claude(*turns("Hi", "Hello", [text("Yes"), text(clock_tail(11), **MARK)]))
    assert "must stand behind the last cache marker" in check.failure()


def test_a_section_of_the_system_prompt_is_no_tail(check):
    check.allow(tail="Session")
    chat(*turns("Hi"), head=with_clock(10))
    chat(*turns("Hi", "Hello", "Yes"), head=with_clock(11))
    assert "stands ahead of the newest turn" in check.failure()


@both_clients
def test_a_name_in_a_one_line_head_fails(check, send):
    send(*turns("Hi"), head="You help Ada.")
    send(*turns("Hey"), head="You help Bob.")
    assert "Request 2 opens a conversation without the head of request 1" in check.failure()


@pytest.mark.parametrize("mark", [MARK, {}])
def test_a_last_system_block_may_belong_to_one_conversation(check, mark):
    static = [text("You are Ivy."), text(RULES, **mark)]
    claude(*turns("Hi"), head=[*static, text("You help Ada.")])
    claude(*turns("Hey"), head=[*static, text("You help Bob.")])
    claude(*turns("Hello"), head=static)
    assert check.failure() is None


def test_a_conversations_own_block_under_the_only_marker_fails(check):
    claude(*turns("Hi"), head=[text(RULES), text("You help Ada.", **MARK)])
    claude(*turns("Hey"), head=[text(RULES), text("You help Bob.", **MARK)])
    assert "+ You help Bob." in check.failure()


def test_declared_agents_pass_until_one_of_them_varies(check):
    check.allow(heads=2)
    chat(*turns("Hi"), head=with_clock(10))
    chat(*turns("Name this chat."), head="You write titles.")
    assert check.failure() is None
    chat(*turns("Hey"), head=with_clock(11))
    assert "1 fault in 3 requests.\n\nRequest 3 opens" in check.failure()


def test_a_fifth_marker_fails(check):
    blocks = [text(word, **MARK) for word in "abcd"]
    claude(*turns(blocks))
    assert check.failure() is None
    claude(*turns(blocks), **MARK)
    assert "Request 2 has 5 cache markers, and the limit is 4." in check.failure()


def test_two_user_messages_in_a_row_fail_only_where_roles_must_alternate(check):
    claude(*turns("Hi"), *turns("Anyone?"))
    assert check.failure() is None
    chat(*turns("Hi"), *turns("Anyone?"), model="google/gemma-3-4b-it")
    assert "Request 2 has a second user message in a row, messages[2]" in check.failure()


def test_converse_must_open_with_the_user(check):
    body = {"messages": [{"role": "assistant", "content": [{"text": "Hello"}]}]}
    httpx2.Client(transport=TRANSPORT).post(f"{URL}/model/amazon.nova-pro/converse", json=body)
    assert "opens with an assistant message" in check.failure()


def test_text_ahead_of_a_tool_result_fails(check):
    call = {"type": "tool_use", "id": "t1", "name": "search", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "t1", "content": "None."}
    claude(*turns("Hi", [call], [result, text("Be brief.")]))
    assert check.failure() is None
    claude(*turns("Hey", [call], [text("Be brief."), result]))
    assert "Request 2 has text between a tool call and its result" in check.failure()


def test_a_body_that_cannot_be_read_fails(check):
    httpx2.Client(transport=TRANSPORT).post(f"{URL}/v1/messages", content=b"{")
    assert "Request 1 has no prompt that can be read" in check.failure()


def test_async_threaded_and_plain_httpx_requests_all_count(check):
    client = openai.AsyncOpenAI(**OPTIONS, http_client=httpx2.AsyncClient(transport=TRANSPORT))
    body = {"model": "stub", "messages": turns("Hi")}
    plain = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(500)))
    with ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, client.chat.completions.create(**body))
    plain.post(f"{URL}/chat/completions", json=body)
    chat(*turns("Hey"))
    assert "in 3 requests" in check.failure()


def test_a_refused_connection_and_an_unread_stream_count(check, nowhere, stub_provider):
    client = openai.OpenAI(**OPTIONS)
    request = {"model": "stub", "messages": [system(with_clock(10)), *turns("Hi")]}
    with pytest.raises(openai.APIConnectionError):
        client.copy(base_url=nowhere).chat.completions.create(**request)
    request["messages"] = [system(with_clock(11)), *turns("Hi", "Hello", "Yes")]
    with client.copy(base_url=stub_provider.url).chat.completions.create(**request, stream=True):
        assert "Request 2 does not extend request 1" in check.failure()


@pytest.mark.parametrize("order", [("check", "exported"), ("exported", "check")])
def test_instrument_and_the_check_both_see_every_request(request, order):
    fixtures = {name: request.getfixturevalue(name) for name in order}
    chat(*turns("Hi"), head=with_clock(10))
    chat(*turns("Hey"), head=with_clock(11))
    assert len(fixtures["exported"]()) == 2
    assert "1 fault in 2 requests" in fixtures["check"].failure()


def test_closing_the_check_takes_its_hook_out():
    send = httpx2.Client.send
    with PromptCache():
        assert httpx2.Client.send is not send
    assert httpx2.Client.send is send


def play(example):
    EXAMPLES[example](lambda request: OPENAI.chat.completions.create(model="stub", **request))


@pytest.mark.parametrize(
    ("example", "functions"),
    [
        ("agent-before", ["memories", "index", "tasks", "roster", "skills"]),
        ("chat-before", ["account", "summary"]),
    ],
)
def test_a_broken_example_fails_at_each_of_its_sources(check, example, functions):
    play(example)
    places = [line.split() for line in check.failure().split("\n") if "written at" in line]
    assert sorted(place[-1] for place in places) == sorted(functions)


@pytest.mark.parametrize("example", ["agent-after", "chat-after"])
def test_an_example_with_layout_passes(check, example):
    play(example)
    assert check.failure() is None
