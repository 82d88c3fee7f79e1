import pytest

from cachewhy_cli.demo.simulator import MarkerCache, SimulatedProvider
from tests.sdk.layout.test_layout import MARKER_KEYS, App, messages_of, tools_of

SHORT, LONG = {"type": "ephemeral"}, {"type": "ephemeral", "ttl": "1h"}


def markers_in(value):
    if isinstance(value, list):
        return [marker for item in value for marker in markers_in(item)]
    if not isinstance(value, dict):
        return []
    inner = markers_in([item for key, item in value.items() if key not in MARKER_KEYS])
    return inner + [value[key] for key in MARKER_KEYS if key in value]


def markers(request):
    """Every marker, in the order that the provider reads them."""
    automatic = {key: request[key] for key in ("cache_control", "extra_body") if key in request}
    return markers_in([tools_of(request), messages_of(request), automatic])


def lifetimes(request):
    return [marker.get("ttl", "5m") for marker in markers(request)]


def marked_texts(request):
    contents = [message["content"] for message in messages_of(request)]
    blocks = [block for content in contents if isinstance(content, list) for block in content]
    return [block.get("text", "result") for block in blocks if markers_in(block)]


def marked(text, marker=SHORT):
    return [{"type": "text", "text": text, "cache_control": marker}]


@pytest.mark.parametrize("api", ["anthropic", "openrouter"])
def test_the_static_part_the_context_and_the_tail_are_marked(api):
    app = App(api)
    app.layout.pin("Customer", "Ada")
    app.ask("One")
    context = '<context name="Customer">\nAda\n</context>'
    assert marked_texts(app.ask("Two")) == ["Be brief.", context, "Two"]


def test_bedrock_markers_are_list_items_of_their_own():
    request = App("bedrock", ttl="1h").ask("One")
    point = {"cachePoint": {"type": "default", "ttl": "1h"}}
    assert request["system"] == [{"text": "Be brief."}, point]
    assert request["messages"] == [{"role": "user", "content": [{"text": "One"}, point]}]


@pytest.mark.parametrize("api", ["openai-chat", "openai-responses"])
def test_openai_gets_markers_only_on_request(api):
    assert markers(App(api).ask("One")) == []
    assert marked_texts(App(api, markers=True).ask("One")) == ["Be brief."]


def test_openai_in_explicit_mode_needs_the_tail_marked_too():
    app = App("openai-responses", markers=True)
    app.say("user", "One")
    request = app.send(prompt_cache_options={"mode": "explicit"})
    assert marked_texts(request) == ["Be brief.", "One"]


def test_markers_can_be_left_to_the_caller():
    app = App("anthropic", markers=False)
    app.system = marked("Be brief.")
    assert marked_texts(app.ask("One")) == ["Be brief."]


def test_without_a_system_prompt_the_tools_are_marked():
    app = App("anthropic")
    app.system = ""
    assert [len(markers_in(tool)) for tool in app.ask("One")["tools"]] == [0, 1]


def test_empty_text_is_never_marked():
    app = App("anthropic")
    app.system = [{"type": "text", "text": "Be brief."}, {"type": "text", "text": ""}]
    assert marked_texts(app.ask("One")) == ["Be brief.", "One"]


def test_the_callers_markers_take_their_slots_first():
    app = App("anthropic")
    app.layout.pin("Customer", "Ada")
    app.system = marked("A") + marked("B") + marked("C")
    assert marked_texts(app.ask("One")) == ["A", "B", "C", "One"]


def test_the_callers_oldest_markers_give_way_to_the_tail():
    app = App("anthropic")
    app.system = marked("Be brief.")
    for text in "ABCDE":
        app.ask(marked(text))
    assert marked_texts(app.ask("F")) == ["Be brief.", "D", "E", "F"]


def test_a_marker_inside_a_tool_result_is_counted():
    app = App("anthropic")
    app.layout.pin("Customer", "Ada")
    app.say("user", "One")
    app.use_tools(calls=2)
    for result in app.history[-1]["content"]:
        result["content"] = marked("output")
    assert len(markers(app.ask("Two"))) == 4


def test_a_marker_on_a_whole_message_is_counted():
    app = App("openrouter")
    app.layout.pin("Customer", "Ada")
    app.ask("One")
    app.say("assistant", "Done.")
    app.history = [message | {"cache_control": SHORT} for message in app.history]
    app.say("user", "Two")
    assert len(markers(app.send())) == 4


def test_the_callers_cache_points_are_counted():
    app = App("bedrock")
    for text in "ABCDE":
        app.ask(text)
        app.history[-1]["content"].append({"cachePoint": {"type": "default"}})
    request = app.send()
    assert len(markers(request)) == 4
    assert request["messages"][0]["content"] == [{"text": "A"}]


@pytest.mark.parametrize(
    "automatic", [{"cache_control": SHORT}, {"extra_body": {"cache_control": SHORT}}]
)
def test_automatic_caching_takes_a_slot_and_the_tail(automatic):
    app = App("anthropic")
    app.layout.pin("Customer", "Ada")
    app.system = marked("A") + marked("B") + marked("C")
    app.say("user", "One")
    assert marked_texts(app.send(**automatic)) == ["A", "B", "C"]


@pytest.mark.parametrize("api", ["anthropic", "bedrock"])
def test_a_marker_on_the_tools_stays_last_when_they_are_sorted(api):
    app = App(api)
    app.say("user", "One")
    arguments = app.arguments()
    if api == "bedrock":
        tools_of(arguments).append({"cachePoint": {"type": "default"}})
    else:
        tools_of(arguments)[-1]["cache_control"] = SHORT
    *others, last = tools_of(app.send(**arguments))
    assert (len(markers_in(others)), len(markers_in(last))) == (0, 1)


def test_markers_ahead_of_the_callers_hour_marker_last_an_hour():
    app = App("anthropic")
    app.ask(marked("One", LONG))
    assert lifetimes(app.ask("Two")) == ["1h", "1h", "5m"]


def test_the_callers_short_marker_is_lengthened_ahead_of_an_hour_marker():
    app = App("anthropic", ttl="1h")
    app.system = marked("Be brief.")
    assert lifetimes(app.ask("One")) == ["1h", "1h"]


def test_markers_ahead_of_automatic_caching_for_an_hour_last_an_hour():
    app = App("anthropic")
    app.say("user", "One")
    assert lifetimes(app.send(cache_control=LONG)) == ["1h", "1h"]


@pytest.mark.parametrize("blocks", [18, 19, 20, 40])
def test_a_step_longer_than_the_look_back_still_reads_the_last_request(blocks):
    provider, app = SimulatedProvider(MarkerCache(minimum=0)), App("anthropic")
    first = app.ask("One")
    second = app.ask([{"type": "text", "text": f"Page {page}"} for page in range(blocks)])
    wrote, then = (
        provider.respond("http://127.0.0.1/v1/messages", {"model": "m", **request}, now)["usage"]
        for now, request in [(0, first), (10, second)]
    )
    assert then["cache_read_input_tokens"] == wrote["cache_creation_input_tokens"] > 0
