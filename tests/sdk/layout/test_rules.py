"""Layout keeps to what the providers refuse, and the validity check knows the same rules."""

import json
from types import SimpleNamespace

import pytest

from cachewhy import Layout
from cachewhy.layout import validity
from cachewhy.layout.dialects import DIALECTS
from cachewhy.layout.models import model
from tests.sdk.layout.test_layout import App, extends, tail
from tests.sdk.layout.test_markers import SHORT, marked, marked_texts, markers

BOUND, NOVA, CLAUDE = "claude-opus-5-5", "us.amazon.nova-pro-v1:0", "us.anthropic.claude-sonnet-4-6"
COMPACTION = {"type": "compaction", "content": "They met."}
POINT = {"cachePoint": {"type": "default"}}
SHEET = {"document": {"format": "csv", "name": "a", "source": {"bytes": ""}}}


def rules(api, name, request):
    return [rule for rule, _ in validity.problems(DIALECTS[api](model(name)), request)]


def thought(signature):
    blocks = [{"type": "thinking", "thinking": "", "signature": signature}]
    return {"role": "assistant", "content": [*blocks, {"type": "text", "text": "Done."}]}


def trim(app):
    app.history = app.layout.trim(app.history, 4)


def repin(app):
    app.layout.pin("Customer", "Bo")


def summarise(app):
    app.layout.pin_summary("They met.")
    del app.history[:2]


def edit(app):
    app.history[4]["content"] = "Edited"


@pytest.mark.parametrize("named", [{"model": BOUND}, {}])
@pytest.mark.parametrize(("change", "kept"), [(trim, 0), (repin, 0), (summarise, 0), (edit, 2)])
def test_thinking_behind_a_changed_prefix_is_left_out_for_good(change, kept, named):
    app, check, format = App("anthropic"), validity.Thinking(), DIALECTS["anthropic"](model(BOUND))
    app.layout.pin("Customer", "Ada")
    counts = []
    for turn in range(6):
        app.say("user", f"Question {turn}")
        if turn == 3:
            change(app)
        request = app.send(**named)
        app.restart()
        assert app.send(**named) == request
        assert check.problems(format, request, f"signed {turn}".encode()) == []
        counts.append(json.dumps(request).count("signed"))
        app.history.append(thought(f"signed {turn}"))
    assert counts == [0, 1, 2, kept, kept + 1, kept + 2]


def test_the_check_finds_thinking_behind_a_changed_prefix():
    check, format = validity.Thinking(), DIALECTS["anthropic"](model(BOUND))
    ask = {"role": "user", "content": "Hi"}
    assert check.problems(format, {"system": "A", "messages": [ask]}, b"signed") == []
    later = {"messages": [ask, thought("signed"), ask]}
    assert check.problems(format, later | {"system": "A"}) == []
    assert [rule for rule, _ in check.problems(format, later | {"system": "B"})] == ["thinking"]


@pytest.mark.parametrize(
    ("name", "binds"),
    [
        ("claude-sonnet-4-5-20250929", False),
        ("claude-3-7-sonnet-latest", False),
        ("claude-opus-5", False),
        ("claude-opus-5-20260901", False),
        ("deepseek-v4", False),
        ("anthropic/claude-haiku-5.5", True),
        ("us.anthropic.claude-fable-5-1-v1:0", True),
        ("claude-opus-6", True),
    ],
)
def test_only_the_newer_claudes_bind_their_thinking(name, binds):
    assert model(name).binds_thinking == binds


def test_what_a_compaction_dropped_is_said_again():
    app = App("anthropic")
    app.layout.append("Subagents", "scout")
    app.layout.freeze("Tasks", "one open")
    app.ask("Start")
    app.layout.append("Subagents", "reviewer")
    app.layout.freeze("Tasks", "all done")
    app.layout.attach("Skills", "pdf")
    before = app.ask("Go on")
    app.use_tools()
    app.history[-2]["content"].insert(0, COMPACTION)
    after = app.send()
    assert extends(after, before)
    assert [tail(after).count(text) for text in ("reviewer", "all done", "pdf")] == [1, 1, 1]
    assert tail(app.ask("More")) == "More"


def test_a_leading_compaction_stays_first_through_a_trim_and_a_summary():
    app = App("anthropic")
    app.history = [{"role": "assistant", "content": [COMPACTION | {"signature": "s"}]}]
    for turn in range(9):
        app.say("user", f"Question {turn}")
        app.use_tools()
        app.say("assistant", "Done.")
    app.say("user", "Go on")
    app.history = app.layout.trim(app.history, 8)
    app.layout.pin_summary("Then they talked.")
    request = app.send()
    assert len(app.history) <= 8 and request["messages"][0] == app.history[0]
    assert "Then they talked." in json.dumps(request["messages"][1])
    assert rules("anthropic", BOUND, request) == []
    assert rules("anthropic", BOUND, {"messages": app.history[-1:] + app.history}) == ["compaction"]


@pytest.mark.parametrize(
    "pend",
    [
        lambda calls: calls.append({"type": "server_tool_use", "id": "s1", "name": "web_search"}),
        lambda calls: calls[0].update(caller={"type": "code_execution_20260120", "tool_id": "s1"}),
    ],
)
def test_an_update_waits_while_a_servers_tool_is_pending(pend):
    app = App("anthropic")
    app.layout.append("Subagents", "scout")
    first = app.ask("Start")
    app.use_tools()
    pend(app.history[-2]["content"])
    app.layout.append("Subagents", "reviewer")
    waiting = app.send()
    assert extends(waiting, first) and rules("anthropic", BOUND, waiting) == []
    assert "reviewer" in tail(app.ask("Go on"))
    waiting["messages"][-1]["content"].append({"type": "text", "text": "An update."})
    assert rules("anthropic", BOUND, waiting) == ["pending"]


@pytest.mark.parametrize(
    ("name", "last", "is_marked"),
    [(NOVA, None, False), ("", None, False), (CLAUDE, None, True), (CLAUDE, SHEET, False)],
)
def test_bedrock_gets_a_cache_point_only_where_the_model_takes_one(name, last, is_marked):
    app = App("bedrock", ttl="1h")
    app.say("user", "Start")
    app.use_tools()
    app.history[-1]["content"] += [last] if last else []
    request = app.send(modelId=name)
    assert ("cachePoint" in request["messages"][-1]["content"][-1]) == is_marked
    assert [marker.get("ttl") for marker in markers(request)] == [
        None if name == NOVA else "1h"
    ] * 2
    assert rules("bedrock", name, request) == []


@pytest.mark.parametrize(
    ("name", "blocks", "broken"),
    [
        (NOVA, [{"image": {}}, POINT], ["marked block"]),
        (NOVA, [{"text": "Hi"}, {"cachePoint": {"type": "default", "ttl": "5m"}}], ["lifetimes"]),
        (CLAUDE, [SHEET, POINT], ["marked block"]),
        (CLAUDE, [{"document": {"format": "pdf"}}, POINT], []),
    ],
)
def test_the_check_knows_bedrocks_rules(name, blocks, broken):
    assert rules("bedrock", name, {"messages": [{"role": "user", "content": blocks}]}) == broken


class LangChainMessage(SimpleNamespace):
    def model_dump(self, **options):
        return {"content": self.content}


def test_trim_understands_langchains_messages_and_refuses_others():
    kinds = ["system", *["human", "ai", "tool", "ai"] * 3, "human"]
    history = [LangChainMessage(type=kind, content="Hi") for kind in kinds]
    layout = Layout("openai-chat")
    assert layout.trim(history, 6) == [history[0], *history[-5:]]
    with pytest.raises(TypeError, match="cannot tell the role of a tuple"):
        layout.trim([("user", "Hi")], 6)


@pytest.mark.parametrize(
    ("unmarked", "texts"),
    [(1, ["Be brief.", "Manual"]), (2, ["Be brief.", "Done."]), (9, ["Be brief."])],
)
def test_the_last_blocks_can_be_left_behind_the_last_marker(unmarked, texts):
    app = App("anthropic", unmarked=unmarked)
    app.layout.attach("Skills", "pdf")
    app.say("user", "One")
    app.say("assistant", "Done.")
    app.say("user", [{"type": "text", "text": "Manual"}, *marked("Question")])
    extra = {"cache_control": SHORT}
    request = app.send(extra_body=extra)
    assert marked_texts(request) == texts and len(markers(request)) == len(texts)
    assert extra == {"cache_control": SHORT}


def test_unmarked_blocks_turn_off_openais_implicit_marker():
    app = App("openai-responses", unmarked=1)
    request = app.ask("One")
    assert marked_texts(request) == ["Be brief."]
    assert request["prompt_cache_options"] == {"mode": "explicit"}
