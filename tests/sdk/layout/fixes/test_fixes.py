"""What each fix does to a request."""

import json
from itertools import pairwise

import pytest

import cachewhy
from cachewhy.layout.fixes.fixer import Fixer
from cachewhy.layout.fixes.strings import Verb, WireFix, parse
from cachewhy_cli.demo.simulator import MarkerCache, SimulatedProvider
from testbed.wire_app import APIS, RULES, WireApp, parts, read
from tests.sdk.layout.test_markers import markers_in


def fixer(*strings):
    return Fixer(parse(strings))


def chat(system, *strings, messages=({"role": "user", "content": "Hi"},), process=None):
    """The contents of a chat request's messages, once fixed."""
    app = WireApp("chat")
    request = {"model": app.model, "messages": [{"role": "system", "content": system}, *messages]}
    return [m["content"] for m in app.through(process or fixer(*strings), request)["messages"]]


def played(app, processes, rosters):
    app.say("user", "Start")
    for number, roster in enumerate(rosters):
        app.sections["Roster"] = roster
        yield app.through(processes[number % len(processes)])
        app.use_tool(f"Result {number}. " * 30, thought=f"signed {number}.")


@pytest.fixture(params=APIS)
def app(request):
    return WireApp(request.param)


def test_a_request_that_no_fix_matches_keeps_its_bytes(app):
    app.tools.sort()
    app.say("user", "## Tasks\nA user wrote this.")
    app.through(fixer("append=Tasks", "attach=Skills", "pin=Notes", "sort", "hold_tools"))
    assert app.attempt.body is None


@pytest.mark.parametrize(
    "body",
    [b"{", b"[]", b'{"messages": 3}', b'{"messages": [7]}', b"\x1f\x8b", b"[" * 5000]
    + [b'{"messages": [{"role": "%s", "content": "## Tasks\\nx"}]}' % r for r in (b"system", b"x")],
    ids=range(8),
)
def test_a_request_that_is_not_understood_keeps_its_bytes(body):
    assert fixer("append=Tasks").attempt(WireApp("chat").url, body).body is None


def test_markers_that_move_do_not_hide_a_conversation():
    app, process, requests = WireApp("anthropic"), fixer("append=Roster"), []
    app.sections["Roster"] = "scout"
    app.say("user", "Start")
    for _ in range(4):
        request = app.request()
        last = request["messages"][-1]
        if isinstance(last["content"], str):
            last["content"] = [{"type": "text", "text": last["content"]}]
        last["content"][-1]["cache_control"] = {"type": "ephemeral"}
        requests.append(read(app.through(process, request)))
        app.use_tool()
    assert all(new.startswith(old) for old, new in pairwise(requests))


def test_in_one_process_each_request_extends_the_last(app):
    requests = list(played(app, [fixer("append=Roster")], ["scout", "scout", "clerk", "clerk"]))
    assert all(read(new).startswith(read(old)) for old, new in pairwise(requests))
    assert [read(request).count("clerk") for request in requests] == [0, 0, 1, 1]


def test_over_three_processes_only_the_moved_text_is_sent_again(app):
    processes = [fixer("append=Roster") for _ in range(3)]
    requests = list(played(app, processes, ["scout", "scout", "clerk", "clerk", "judge"]))
    for old, new in pairwise(requests):
        steady = read(old).partition("<context")[0].removesuffix("user\n\n")
        assert read(new).startswith(steady) and read(new).count("## Roster") == 1


def test_a_frozen_source_holds_until_its_process_forgets(app):
    *_, last = played(app, [fixer("freeze=Roster")], ["scout", "scout", "clerk"])
    assert "scout" in read(last) and "clerk" not in read(last)
    forgotten = read(app.through(fixer("freeze=Roster")))
    assert "clerk" in forgotten and "scout" not in forgotten


def test_a_source_that_changes_with_every_call_does_not_pile_up(app):
    *_, last = played(app, [fixer("append=Roster")], [f"agent {n}" for n in range(12)])
    assert read(last).count("## Roster") == 2


def test_two_users_with_one_history_never_see_each_others_text():
    process, ada = fixer("freeze=Roster"), WireApp("chat")
    list(played(ada, [process], ["Ada's"] * 3))
    bo = WireApp("chat")
    bo.sections["Roster"] = "Bo's"
    for length in (1, 3, 5):
        bo.history = ada.history[:length]
        assert "Ada" not in read(bo.through(process))


def test_a_named_conversation_is_replayed_without_any_tool_call():
    app, process, requests = WireApp("chat"), fixer("append=Roster"), []
    for roster in ("scout", "clerk"):
        app.sections["Roster"] = roster
        app.say("user", "Go on")
        requests.append(read(app.through(process, conversation="c1")))
        app.say("assistant", "Done.")
    assert requests[1].startswith(requests[0])


@pytest.mark.parametrize(("processes", "kept"), [(1, 3), (3, 0)])
def test_bound_thinking_is_kept_only_behind_the_prompt_it_was_made_for(processes, kept):
    app, fixers = WireApp("anthropic", "claude-opus-5-5"), [fixer("append=Roster") for _ in "abc"]
    *_, last = played(app, fixers[:processes], ["scout", "scout", "clerk", "judge"])
    assert read(last).count("signed") == kept


def test_an_older_models_thinking_always_stays():
    *_, last = played(WireApp("anthropic"), [fixer("append=Roster") for _ in "abc"], "abcd")
    assert read(last).count("signed") == 3


@pytest.mark.parametrize("processes", [1, 3])
@pytest.mark.parametrize(
    ("api", "model", "extra", "also"),
    [
        ("anthropic", None, {}, ["place_marker"]),
        ("anthropic", None, {"cache_control": {"type": "ephemeral"}}, []),
        ("converse", None, {}, ["place_marker"]),
        ("chat", "anthropic/claude-sonnet-4.6", {}, ["place_marker"]),
        ("responses", "gpt-5.6", {}, []),
    ],
)
def test_a_marker_cache_reads_all_but_the_moved_text(api, model, extra, also, processes):
    app, cache = WireApp(api, model), MarkerCache(minimum=0, implicit=model == "gpt-5.6")
    app.extra, provider, usages = extra, SimulatedProvider(cache), []
    serve = cache.serve
    cache.serve = lambda *arguments: usages.append(serve(*arguments)) or usages[-1]
    fixers = [fixer("append=Roster", *also) for _ in range(processes)]
    for number, request in enumerate(played(app, fixers, "aabbcdde")):
        provider.respond(app.url, request, 10 * number)
    assert all(old.prompt_tokens - new.read_tokens < 45 for old, new in pairwise(usages))


def test_while_a_servers_tool_is_pending_the_current_text_goes_further_back():
    app, process = WireApp("anthropic"), fixer("append=Roster")
    list(played(app, [process], ["scout", "scout"]))
    app.history[-2]["content"].append({"type": "server_tool_use", "id": "s1", "name": "search"})
    app.sections["Roster"] = "clerk"
    messages = app.through(process)["messages"]
    assert messages[-1] == app.history[-1] and "clerk" in json.dumps(messages[-3])


def test_a_source_is_stated_again_behind_a_compaction():
    app, process = WireApp("anthropic"), fixer("append=Roster")
    list(played(app, [process], ["scout", "scout"]))
    app.history[-2]["content"].insert(0, {"type": "compaction", "content": "They met."})
    assert "scout" in json.dumps(app.through(process)["messages"][-1])


def test_a_history_that_the_server_holds_gets_no_moved_text_and_still_sorted_tools():
    app = WireApp("responses")
    app.sections, app.extra = {"Roster": "scout"}, {"previous_response_id": "resp_1"}
    app.say("user", "Go on")
    fixed = app.through(fixer("append=Roster", "sort"))
    assert fixed == app.request() | {"tools": app.request()["tools"][::-1]}


@pytest.mark.parametrize(
    ("name", "system", "rest", "moved"),
    [
        (
            "Tasks",
            "A.\n\n## Tasks (2 open)\n- a\n\n## B\nb",
            "A.\n\n## B\nb",
            "## Tasks (2 open)\n- a",
        ),
        (
            "Tasks",
            "## Tasks\n### One\na\n### Two\nb\n## B\nb",
            "## B\nb",
            "## Tasks\n### One\na\n### Two\nb",
        ),
        ("Tasks › Two", "## Tasks\n### One\na\n### Two\nb", "## Tasks\n### One\na", "### Two\nb"),
        ("Agent", "# Agent\nNo. 7\n\n## Rules\nb", "## Rules\nb", "# Agent\nNo. 7"),
        (
            "memory",
            "A.\n<memory>\n## X\nx\n</memory>\nB.",
            "A.\nB.",
            "<memory>\n## X\nx\n</memory>",
        ),
        ("X", "<memory>\nA.\n## X\nx\n</memory>", "<memory>\nA.\n</memory>", "## X\nx"),
        ("Notes for …", "A.\n\n## Notes for Ada\nx", "A.", "## Notes for Ada\nx"),
        (
            "Skill",
            "## Skill: a\nx\n\n## B\nb\n\n## Skill: c\ny",
            "## B\nb",
            "## Skill: a\nx\n\n## Skill: c\ny",
        ),
        ("Current time", "Current time: 9:00\nBe brief.", "Be brief.", "Current time: 9:00"),
        ("Current time", "## A\na\n\nCurrent time: 9:00\n", "## A\na\n", "Current time: 9:00"),
        (
            "Progress › Done",
            "## Progress\nGoal: x\nDone: 3",
            "## Progress\nGoal: x",
            "Progress:\nDone: 3",
        ),
        ("system prompt, paragraph 2", "One.\n\nTwo.\n\nThree.", "One.\n\nThree.", "Two."),
        (
            "system prompt, paragraph 1 › {clock}",
            "Help. It is 9:00. Be kind.",
            "Help. Be kind.",
            "It is 9:00.",
        ),
        (
            "Tasks",
            "A.\r\n\r\n## Tasks\r\n- a\r\n\r\n## B\r\nb",
            "A.\r\n\r\n## B\r\nb",
            "## Tasks\r\n- a",
        ),
        ("Tasks", "```\n## Tasks\n```\n\n## Tasks\n- a", "```\n## Tasks\n```", "## Tasks\n- a"),
        ("状态", "你好。\n\n【状态】\n忙", "你好。", "【状态】\n忙"),
        ("a=b; [c]* @d 'e'", "A.\n\n## a=b; [c]* @d 'e'\nx", "A.", "## a=b; [c]* @d 'e'\nx"),
        ("T" * 60, f"A.\n\n## {'T' * 70}\nx", "A.", f"## {'T' * 70}\nx"),
    ],
)
def test_a_source_is_found_by_the_name_that_a_finding_gives(name, system, rest, moved):
    [string] = map(str, parse(str(WireFix(Verb.ATTACH, name))))
    assert chat(system, string) == [rest, f"Hi\n\n<context>\n{moved}\n</context>"]


def test_a_piece_that_the_application_named_is_found():
    system = f"Be brief.\n{cachewhy.source('mood', 'The user seems impatient.')}\nBe kind."
    assert chat(system, "attach=mood")[0] == "Be brief.\nBe kind."


def test_state_in_the_opening_message_is_moved_only_when_named_so():
    messages = [{"role": "user", "content": "## Tasks\n- a\n\n## Goal\nShip."}]
    fixed = chat(RULES, "attach=user message › Tasks", messages=messages)
    assert fixed[1] == "## Goal\nShip.\n\n<context>\n## Tasks\n- a\n</context>"


def test_what_is_left_is_spaced_as_the_application_spaces_it_without_the_source():
    process = fixer("attach=Skills")
    texts = [f"{RULES}\n\n{skills}\n\n## End\nBye.\n" for skills in ("", "## Skills\n- pdf")]
    assert [chat(text, process=process)[0] for text in texts] == [texts[0]] * 2


def test_a_system_block_that_is_emptied_hands_its_marker_on():
    app, marker = WireApp("anthropic"), {"cache_control": {"type": "ephemeral"}}
    app.say("user", "Hi")
    blocks = [{"type": "text", "text": text} for text in (RULES, "## Roster\nscout")]
    app.extra = {"system": [blocks[0], blocks[1] | marker]}
    assert app.through(fixer("append=Roster"))["system"] == [blocks[0] | marker]


def test_pin_gives_a_wandering_system_message_one_place():
    turns = [{"role": role, "content": "Hi"} for role in ("user", "assistant", "user")]
    account = {"role": "system", "content": "## Account\nGold"}
    first = chat(RULES, "pin=Account", messages=[account, turns[0]])
    later = chat(RULES, "pin=Account", messages=[*turns[:2], account, turns[2]])
    assert first == later[:2] == [f"{RULES}\n\n## Account\nGold", "Hi"]


def test_pin_first_renders_a_summary_in_one_way_and_never_as_system_text():
    summary, ask = "## Summary\nThey met.", {"role": "user", "content": "Hi"}
    fresh = chat(RULES, "pin_first=Summary", messages=[{"role": "user", "content": summary}, ask])
    assert (
        fresh == chat(f"{RULES}\n\n{summary}", "pin_first=Summary") == [RULES, f"{summary}\n\nHi"]
    )


@pytest.mark.parametrize("name", ["Essay", "user message, paragraph 1"])
def test_reorder_puts_what_varies_behind_the_steady_text_and_the_marker(name):
    app, title = WireApp("anthropic"), "## Essay\n" * (name == "Essay")
    app.extra = {"cache_control": {"type": "ephemeral"}}
    app.say("user", f"{title}One.\n\nTwo.\n\n## Rubric\nBe fair.")
    fixed = app.through(fixer(f"reorder={name}"))
    assert "cache_control" not in fixed
    assert fixed["messages"][0]["content"] == [
        {"type": "text", "text": "## Rubric\nBe fair.", **app.extra},
        {"type": "text", "text": f"{title}One.\n\nTwo."},
    ]


@pytest.mark.parametrize(
    ("system", "ordered"),
    [
        ("## L\nUse:\n- b\n  more\n- a\nEnd.", "## L\nUse:\n- a\n- b\n  more\nEnd."),
        ("## L\n### b\nx\n\n### a\ny\n\n## M\nz", "## L\n### a\ny\n\n### b\nx\n\n## M\nz"),
        ("<L>\nb\na\n</L>", "<L>\na\nb\n</L>"),
        ("## L\n2. b\n1. a", "## L\n2. b\n1. a"),
    ],
)
def test_sort_orders_the_items_of_a_section(system, ordered):
    assert chat(system, "sort=L")[0] == ordered


def test_sort_orders_tools_and_on_request_their_schemas(app):
    app.say("user", "Hi")
    first = app.through(fixer("sort"))
    app.tools.reverse()
    assert app.through(fixer("sort")) == first
    fixed = app.through(fixer("sort=tool schemas"))
    assert parts(fixed)[0].startswith("Does edit.") and parts(first)[0].startswith("edit")


def test_a_withdrawn_tool_stays_listed_and_the_model_is_told(app):
    process = fixer("hold_tools")
    app.say("user", "Hi")
    first = app.through(process)
    app.use_tool()
    app.tools.remove("edit")
    second = app.through(process)
    assert read(second).startswith(read(first)) and "Do not call edit." in parts(second)[2]


def test_a_withdrawn_server_tool_is_not_held():
    app, process = WireApp("anthropic"), fixer("hold_tools")
    app.say("user", "Hi")
    search = {"type": "web_search_20250305", "name": "web_search"}
    app.through(process, app.request() | {"tools": [search, *app.request()["tools"]]})
    app.use_tool()
    assert "web_search" not in read(app.through(process))


@pytest.mark.parametrize(
    ("api", "model", "count", "settings"),
    [
        ("anthropic", None, 2, {}),
        ("converse", None, 2, {}),
        ("converse", "amazon.nova-pro-v1:0", 2, {}),
        ("converse", "meta.llama4", 0, {}),
        ("chat", "gpt-4.1", 0, {"prompt_cache_retention": "24h"}),
        ("responses", "gpt-6", 0, {"prompt_cache_options": {"ttl": "12h"}}),
        ("gemini", None, 0, {}),
    ],
)
def test_markers_and_lifetimes_are_those_that_the_model_takes(api, model, count, settings):
    app = WireApp(api, model)
    app.say("user", "Hi")
    fixed = app.through(fixer("place_marker", "extend_ttl"))
    lifetime = None if "nova" in app.model else "1h"
    assert [marker.get("ttl") for marker in markers_in(fixed)] == [lifetime] * count
    assert {key: fixed[key] for key in fixed if key.startswith("prompt_cache")} == settings


def test_place_marker_can_leave_the_last_blocks_unmarked():
    app, marker = WireApp("anthropic"), {"cache_control": {"type": "ephemeral"}}
    blocks = [{"type": "text", "text": text} for text in ("Manual", "Question")]
    app.history, app.extra = [{"role": "user", "content": [blocks[0], blocks[1] | marker]}], marker
    fixed = app.through(fixer("place_marker=1"))
    assert fixed["messages"][0]["content"] == [blocks[0] | marker, blocks[1]]
    assert "cache_control" not in fixed


def test_only_openais_formats_get_a_cache_key(app):
    app.say("user", "Hi")
    key = app.through(fixer("cache_key=shop")).get("prompt_cache_key")
    assert key == ("shop" if app.api in ("chat", "responses") else None)


@pytest.mark.parametrize(
    ("limit", "applies"),
    [
        ("support.py:answer", True),
        ("support.py", True),
        ("support.py:rate", False),
        ("tool:edit", True),
        ("tool:run", False),
        ("model:gpt-4…", True),
        ("model:gpt-5", False),
        ("section:Rules", True),
        ("section:Tone", False),
    ],
)
def test_a_fix_can_be_limited_to_one_agent(limit, applies):
    app = WireApp("chat")
    app.say("user", "Hi")
    app.through(
        fixer(f"sort@{limit}"), callers=lambda: [("llm.py", "ask"), ("support.py", "answer")]
    )
    assert bool(app.attempt.body) == applies


def test_numbers_and_unknown_fields_pass_through_as_they_were_written():
    app = WireApp("chat")
    app.say("user", "Hi")
    field = '"next":[1.10,1e400,123456789012345678901234567890]'
    body = f"{json.dumps(app.request())[:-1]},{field}}}".encode()
    assert field.encode() in fixer("sort").attempt(app.url, body).body


@pytest.mark.parametrize(
    ("strings", "message"),
    [
        (["apend=Tasks"], "Did you mean 'append'"),
        (["coarsen=Time"], "Did you mean 'attach'"),
        (["batch_trim"], "is not a fix"),
        (["append"], "needs the name of a source"),
        (["sort="], "nothing after"),
        (["place_marker=last"], "number of blocks"),
        (["extend_ttl=2h"], "takes no argument"),
        (["sort@support"], "after the @"),
        ("append=Tasks; freeze=Tasks", "contradict"),
        ([3], "not int"),
        (["append=" + "x" * 400], "over 300 characters"),
    ],
)
def test_a_string_that_cannot_work_raises_at_start(strings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cachewhy.instrument(fixes=strings)
