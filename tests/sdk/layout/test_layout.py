import copy
import json
from datetime import UTC, date, datetime, timedelta, timezone
from itertools import count, pairwise

import pytest

from cachewhy import Layout

APIS = ["anthropic", "bedrock", "openai-chat", "openai-responses", "openrouter"]
MARKER_KEYS = ("cache_control", "cachePoint", "prompt_cache_breakpoint")


class App:
    """An application that keeps its history in one API's own shapes."""

    def __init__(self, api, **options):
        self.api, self.options = api, options
        self.layout = Layout(api, **options)
        self.system, self.tools, self.history = "Be brief.", ["read", "edit"], []
        self.ids = count()

    def restart(self):
        self.layout = Layout(self.api, self.layout.to_json(), **self.options)
        self.history = json.loads(json.dumps(self.history))

    def say(self, role, text):
        content = [{"text": text}] if self.api == "bedrock" else text
        self.history.append({"role": role, "content": content})

    def ask(self, text):
        if self.history:
            self.say("assistant", "Done.")
        self.say("user", text)
        return self.send()

    def use_tools(self, calls=1):
        ids = [f"call_{next(self.ids)}" for _ in range(calls)]
        self.history += tool_exchange(self.api, ids)

    def send(self, **extra):
        arguments = self.arguments() | extra
        before = copy.deepcopy(arguments)
        request = self.layout.arrange(**arguments)
        assert json.dumps(arguments) == json.dumps(before), "arrange() changed its arguments"
        return request

    def arguments(self):
        tools = [tool(self.api, name) for name in self.tools]
        if self.api == "anthropic":
            return {"system": self.system, "tools": tools, "messages": self.history}
        if self.api == "bedrock":
            system = [{"text": self.system}]
            return {"system": system, "toolConfig": {"tools": tools}, "messages": self.history}
        key = "input" if self.api == "openai-responses" else "messages"
        return {"tools": tools, key: [{"role": "system", "content": self.system}, *self.history]}


def tool(api, name):
    schema = {"type": "object", "properties": {}}
    if api == "anthropic":
        return {"name": name, "input_schema": schema}
    if api == "bedrock":
        return {"toolSpec": {"name": name, "inputSchema": {"json": schema}}}
    if api == "openai-responses":
        return {"type": "function", "name": name, "parameters": schema}
    return {"type": "function", "function": {"name": name, "parameters": schema}}


def tool_exchange(api, ids):
    function = {"name": "read", "arguments": "{}"}
    if api == "openai-responses":
        calls = [{"type": "function_call", "call_id": id, **function} for id in ids]
        return calls + [{"type": "function_call_output", "call_id": id, "output": id} for id in ids]
    if api == "anthropic":
        calls = [{"type": "tool_use", "id": id, "name": "read", "input": {}} for id in ids]
        results = [{"type": "tool_result", "tool_use_id": id, "content": id} for id in ids]
    elif api == "bedrock":
        calls = [{"toolUse": {"toolUseId": id, "name": "read", "input": {}}} for id in ids]
        results = [{"toolResult": {"toolUseId": id, "content": [{"text": id}]}} for id in ids]
    else:
        calls = [{"type": "function", "id": id, "function": function} for id in ids]
        results = [{"role": "tool", "tool_call_id": id, "content": id} for id in ids]
        return [{"role": "assistant", "content": None, "tool_calls": calls}, *results]
    return [{"role": "assistant", "content": calls}, {"role": "user", "content": results}]


def messages_of(request):
    system = [{"role": "system", "content": request["system"]}] if "system" in request else []
    return system + request.get("messages", request.get("input"))


def tools_of(request):
    return request.get("toolConfig", request).get("tools", [])


def text_of(message):
    content = message.get("content") or message.get("output") or [message]
    blocks = [{"text": content}] if isinstance(content, str) else content
    bare = [{key: block[key] for key in block if key not in MARKER_KEYS} for block in blocks]
    return "\n\n".join(block.get("text") or json.dumps(block) for block in bare if block)


def read(request):
    """The prompt as a model reads it: in order, and without markers."""
    messages = [{"content": tools_of(request)}, *messages_of(request)]
    return "".join(f"\n[{message.get('role')}]\n{text_of(message)}" for message in messages)


def head(request):
    return text_of(messages_of(request)[0])


def tail(request):
    return text_of(messages_of(request)[-1])


def extends(new, old):
    return read(new).startswith(read(old))


@pytest.fixture(params=APIS)
def app(request):
    return App(request.param)


def test_a_request_is_laid_out_from_most_to_least_lasting():
    layout = Layout("anthropic")
    layout.append("Subagents", "scout")
    layout.pin("Customer", "Ada")
    layout.pin_summary("They met.")
    layout.attach("Skills", "pdf")
    history = [{"role": "user", "content": "Hello"}]
    marker = {"cache_control": {"type": "ephemeral"}}

    assert layout.arrange(model="claude", system="Be brief.", messages=history) == {
        "model": "claude",
        "system": [
            {"type": "text", "text": "Be brief.", **marker},
            {
                "type": "text",
                "text": '<context name="Customer">\nAda\n</context>\n\n'
                '<context name="Subagents">\nscout\n</context>',
                **marker,
            },
        ],
        "messages": [
            {
                "role": "user",
                "content": [
                    {
                        "type": "text",
                        "text": "<earlier_conversation>\nThey met.\n</earlier_conversation>",
                    },
                    {"type": "text", "text": "Hello"},
                    {
                        "type": "text",
                        "text": '<context name="Skills" note="for this turn only">\n'
                        "pdf\n</context>",
                        **marker,
                    },
                ],
            }
        ],
    }


def test_plain_chat_keeps_one_system_message_and_string_content():
    app = App("openai-chat")
    app.layout.pin("Customer", "Ada")
    app.layout.attach("Skills", "pdf")
    messages = app.ask("Hello")["messages"]
    assert [(m["role"], type(m["content"])) for m in messages] == [("system", str), ("user", str)]


def test_a_frozen_source_holds_until_the_next_compaction(app):
    app.layout.freeze("Tasks", "one open")
    first = app.ask("Start")
    app.layout.freeze("Tasks", "all done")
    second = app.ask("Go on")
    assert extends(second, first)
    assert "all done" not in read(second)

    app.history = app.history[-1:]
    app.layout.pin_summary("Work began.")
    compacted = app.send()
    assert "all done" in head(compacted)
    assert "one open" not in read(compacted)
    assert app.layout.epoch == 2


def test_a_source_that_the_snapshot_lacks_is_introduced_at_the_tail(app):
    first = app.ask("Start")
    app.layout.freeze("Tasks", "one open")
    second = app.ask("Go on")
    assert extends(second, first)
    assert "one open" in tail(second)


def test_an_update_stays_on_its_message_and_does_not_follow_the_tail(app):
    app.layout.append("Subagents", "scout")
    app.ask("Start")
    app.layout.append("Subagents", "reviewer")
    app.use_tools()
    updated = app.send()
    later = app.ask("Go on")
    assert "reviewer" in tail(updated)
    assert extends(later, updated)
    assert tail(later) == "Go on"


def test_a_return_to_the_snapshots_value_is_an_update(app):
    for roster in ("scout", "reviewer", "scout"):
        app.layout.append("Subagents", roster)
        request = app.ask("Go on")
    assert "scout" in tail(request)


def test_a_source_that_empties_says_so(app):
    app.layout.append("Subagents", "scout")
    app.ask("Start")
    app.layout.append("Subagents", "")
    assert "(empty)" in tail(app.ask("Go on"))


def test_a_small_change_to_a_long_source_is_sent_as_a_diff(app):
    roster = [f"agent {number}: idle" for number in range(50)]
    app.layout.append("Subagents", "\n".join(roster))
    app.ask("Start")
    roster[20] = "agent 20: busy"
    app.layout.append("Subagents", "\n".join(roster))
    update = tail(app.ask("Go on"))
    assert "\n-agent 20: idle\n+agent 20: busy\n" in update
    assert "agent 40" not in update


@pytest.mark.parametrize("before_the_summary", [True, False])
def test_an_update_made_around_a_compaction_lands_in_the_snapshot(app, before_the_summary):
    app.layout.append("Subagents", "scout")
    app.ask("Start")
    steps = [
        lambda: app.layout.pin_summary("Work began."),
        lambda: app.layout.append("Subagents", "reviewer"),
    ]
    for step in reversed(steps) if before_the_summary else steps:
        step()
        app.restart()
    app.history = []
    request = app.ask("Go on")
    assert "reviewer" in head(request)
    assert "<update" not in read(request)


def test_a_trim_that_layout_was_not_told_of_loses_no_update(app):
    app.layout.append("Subagents", "scout")
    app.ask("One")
    app.layout.append("Subagents", "reviewer")
    app.ask("Two")
    app.ask("Three")
    del app.history[1:3]
    assert "reviewer" in head(app.ask("Four"))


def test_an_attachment_is_replayed_but_not_repeated(app):
    app.layout.attach("Skills", "pdf")
    first = app.ask("Start")
    app.use_tools()
    app.layout.attach("Skills", "pdf")
    app.send()
    later = app.ask("Go on")
    assert "pdf" in tail(first)
    assert extends(later, first)
    assert read(later).count("pdf") == 1


def test_the_same_attachment_and_question_in_a_new_turn_is_sent_again(app):
    for _ in range(2):
        app.layout.attach("Skills", "pdf")
        request = app.ask("Go on")
    assert read(request).count("pdf") == 2


def test_an_attachment_does_not_carry_over_to_a_repeated_question(app):
    app.layout.attach("Skills", "pdf")
    app.ask("Go on")
    assert tail(app.ask("Go on")) == "Go on"


def test_only_the_running_turns_attachment_outlasts_a_compaction(app):
    app.layout.attach("Old", "csv")
    app.ask("Start")
    app.layout.attach("Skills", "pdf")
    app.ask("Go on")
    app.use_tools()
    app.history = app.history[2:]
    app.layout.pin_summary("Work began.")
    prompt = read(app.send())
    assert "pdf" in prompt
    assert "csv" not in prompt


def test_a_retry_is_the_same_request(app):
    app.layout.append("Subagents", "scout")
    app.ask("Start")
    app.use_tools()
    attempts = []
    for _ in range(2):
        app.layout.append("Subagents", "reviewer")
        app.layout.attach("Skills", "pdf")
        attempts.append(json.dumps(app.send()))
    assert attempts[0] == attempts[1]


def test_a_regenerated_turn_hears_again_what_its_tool_results_had_carried(app):
    app.layout.append("Subagents", "scout")
    app.layout.freeze("Tasks", "one open")
    app.ask("Start")
    app.layout.attach("Skills", "pdf")
    asked = app.ask("Go on")
    app.use_tools()
    app.layout.append("Subagents", "reviewer")
    app.layout.freeze("Tasks", "all done")
    app.send()

    del app.history[3:]
    again = app.send()
    assert extends(again, asked)
    assert [tail(again).count(text) for text in ("reviewer", "all done", "pdf")] == [1, 1, 1]


def test_an_edited_turn_keeps_the_update_and_drops_the_attachment(app):
    app.layout.append("Subagents", "scout")
    first = app.ask("Start")
    app.layout.append("Subagents", "reviewer")
    app.layout.attach("Skills", "pdf")
    app.ask("Read the report")
    app.history.pop()
    app.say("user", "Never mind")
    edited = app.send()
    assert extends(edited, first)
    assert "reviewer" in tail(edited)
    assert "pdf" not in read(edited)


def test_a_summary_renders_the_same_once_restored(app):
    app.layout.pin_summary("They met.\n")
    live = app.ask("Start")
    app.restart()
    app.layout.pin_summary("They met.")
    assert extends(app.ask("Go on"), live)
    assert app.layout.epoch == 1


def test_a_summary_gets_its_own_message_where_the_history_opens_with_an_answer(app):
    app.say("assistant", "Hello.")
    app.say("user", "Go on")
    app.layout.pin_summary("They met.")
    messages = messages_of(app.send())
    assert [message["role"] for message in messages] == ["system", "user", "assistant", "user"]
    assert "They met." in text_of(messages[1])


def test_a_changed_pin_is_shown_in_place_at_once(app):
    app.layout.pin("Customer", "basic plan")
    app.ask("Start")
    app.layout.pin("Customer", "team plan")
    request = app.ask("Go on")
    assert "team plan" in head(request)
    assert "basic plan" not in read(request)


def test_history_that_storage_respelled_is_the_same_history():
    app = App("anthropic")
    app.layout.attach("Skills", "pdf")
    first = app.ask("Start")
    block = {"text": "Start", "type": "text", "citations": None}
    app.history[0] = {"content": [block], "role": "user"}
    assert extends(app.ask("Go on"), first)


def test_an_addition_goes_before_a_prefilled_answer():
    app = App("anthropic")
    app.layout.attach("Skills", "pdf")
    app.say("user", "Start")
    app.say("assistant", "{")
    question, prefill = app.send()["messages"]
    assert "pdf" in text_of(question)
    assert prefill == {"role": "assistant", "content": "{"}


def test_an_output_that_holds_no_text_is_followed_by_a_user_message():
    app = App("openai-responses")
    app.ask("Start")
    requests = []
    for id in ("a", "b"):
        screenshot = {"type": "computer_screenshot", "file_id": id}
        output = {"type": "computer_call_output", "call_id": id, "output": screenshot}
        app.history += [{"type": "computer_call", "call_id": id}, output]
        app.layout.append("Window", f"window {id}")
        requests.append(app.send()["input"])
    assert requests[1][:-3] == requests[0]
    assert requests[1][-2] == output
    assert requests[1][-1]["role"] == "user"
    assert "window b" in requests[1][-1]["content"]


def test_responses_instructions_stay_and_context_follows_them():
    layout = Layout("openai-responses")
    layout.pin("Customer", "Ada")
    assert layout.arrange(instructions="Be brief.", input="Hello") == {
        "instructions": "Be brief.",
        "input": [
            {"role": "developer", "content": '<context name="Customer">\nAda\n</context>'},
            {"role": "user", "content": "Hello"},
        ],
    }


def test_tool_order_does_not_reach_the_request(app):
    first = app.ask("Start")
    app.tools.reverse()
    assert extends(app.ask("Go on"), first)


def test_a_withdrawn_tool_is_gone_by_default(app):
    app.ask("Start")
    app.tools.remove("edit")
    assert len(tools_of(app.ask("Go on"))) == 1


@pytest.mark.parametrize("api", APIS)
def test_a_held_tool_stays_listed_and_the_model_is_told(api):
    app = App(api, hold_tools=True)
    first = app.ask("Start")
    app.restart()
    app.tools.remove("edit")
    second = app.ask("Go on")
    assert extends(second, first)
    assert "Do not call edit." in tail(second)


def test_a_held_tool_keeps_the_first_order_of_its_schema():
    app = App("anthropic", hold_tools=True)
    app.say("user", "Start")
    schemas = [{"path": {}, "line": {}}, {"line": {}, "path": {}}]
    sent = [app.send(tools=[{"name": "read", "input_schema": schema}]) for schema in schemas]
    assert read(sent[0]) == read(sent[1])


def test_a_deferred_tool_starts_no_epoch():
    app = App("anthropic")
    app.ask("Start")
    app.send(tools=[{"name": "archive", "defer_loading": True}, *app.arguments()["tools"]])
    assert app.layout.epoch == 1


@pytest.mark.parametrize("stores_the_result", [True, False])
def test_trimming_cuts_once_per_batch(app, stores_the_result):
    whole, requests = [], []
    for turn in range(40):
        app.history = app.history if stores_the_result else whole
        app.say("user", f"Question {turn}")
        app.history = app.layout.trim(app.history, limit=20)
        assert len(app.history) <= 20
        requests.append(app.send())
        app.history = app.history if stores_the_result else whole
        app.say("assistant", "Done.")
    assert sum(not extends(new, old) for old, new in pairwise(requests)) == 6
    assert app.layout.epoch == 7


def test_trimming_a_tool_loop_keeps_its_question_and_whole_steps(app):
    app.say("user", "Fix the bug")
    for _ in range(20):
        app.use_tools(calls=2)
    kept = app.layout.trim(app.history, limit=12)
    step = len(tool_exchange(app.api, "ab"))
    assert step < len(kept) <= 12
    assert kept == [app.history[0], *app.history[1 - len(kept) :]]
    assert (len(kept) - 1) % step == 0


def test_trimming_keeps_the_system_message():
    history = [{"role": "system", "content": "Be brief."}]
    history += [{"role": role, "content": "Hi"} for role in ["user", "assistant"] * 4 + ["user"]]
    kept = Layout("openai-chat").trim(history, limit=4)
    assert [message["role"] for message in kept] == ["system", "user", "assistant", "user"]


@pytest.mark.parametrize(
    ("then", "age"),
    [
        (date(2026, 3, 20), "today"),
        (date(2026, 3, 19), "today"),
        (date(2026, 3, 16), "this week"),
        (date(2026, 3, 15), "this month"),
        (date(2026, 2, 28), "older"),
        (date(2025, 3, 19), "older"),
    ],
)
def test_ages_fall_in_calendar_buckets(then, age):
    assert Layout.age(then, now=date(2026, 3, 19)) == age


def test_an_age_is_judged_in_the_time_zone_of_now():
    now = datetime(2026, 3, 19, 9, tzinfo=timezone(timedelta(hours=9)))
    assert Layout.age(datetime(2026, 3, 18, 23, tzinfo=UTC), now) == "today"


def test_an_age_is_counted_to_the_present_by_default():
    assert Layout.age(datetime.now(UTC) - timedelta(days=40)) == "older"


def test_a_state_saved_by_version_1_is_replayed_as_it_was_worded():
    saved = """{"version": 1, "api": "openai-chat", "sources": {"Tasks": ["append", "two"]},
        "epoch": 1, "head": "a12fdeee212293d7", "snapshot": "Tasks: one",
        "sent": ["d8901e4a4328c367"],
        "additions": [[0, "Tasks", "Tasks: two", true]], "told": {"Tasks": "two"}}"""
    request = Layout("openai-chat", saved).arrange(messages=[{"role": "user", "content": "Hi"}])
    assert [message["content"] for message in request["messages"]] == [
        "Tasks: one",
        "Hi\n\nTasks: two",
    ]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Layout("gemini"), "Choose from: anthropic"),
        (lambda: Layout("anthropic", ttl="2h"), "'5m' or '1h'"),
        (lambda: Layout("openai-chat", ttl="1h"), "prompt_cache_options"),
        (lambda: Layout("anthropic", "{broken"), "not the JSON of a Layout"),
        (lambda: Layout("anthropic", '{"version": 2, "sent": 0}'), "version 2"),
        (lambda: Layout("anthropic", Layout("bedrock").to_json()), "saved for 'bedrock'"),
        (lambda: Layout("anthropic").freeze("Tasks", ["one"]), "Tasks must be a string"),
        (lambda: Layout("anthropic").trim([], limit=1), "at least 2"),
        (lambda: Layout("anthropic").arrange(messages=[]), "no user message"),
        (lambda: Layout("openai-responses").arrange(messages=[]), "needs input="),
        (
            lambda: Layout("openai-responses").arrange(input="Hi", previous_response_id="resp_1"),
            "whole history",
        ),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mistake()
