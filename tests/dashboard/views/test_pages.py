"""Pages and their JSON twins, over HTTP."""

import json
import random
import re
from base64 import b64decode
from dataclasses import replace
from datetime import UTC, datetime
from html import unescape
from uuid import UUID

import pytest
from fastapi.testclient import TestClient
from google.protobuf.json_format import MessageToDict
from typer.testing import CliRunner

from cachewhy.model.call import Call, Prompt, Usage
from cachewhy.model.outline import Capture
from cachewhy_cli.commands import app
from cachewhy_cli.demo.simulator import PrefixCache
from cachewhy_collector.alerts.settings import AlertSettings
from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.verdict import Blame, Cause, Fix, Verdict
from cachewhy_collector.jobs import reviewer
from cachewhy_dashboard import figures
from cachewhy_dashboard.app import create_app
from cachewhy_dashboard.views.prompt import Reading
from testbed.collector import Collector, export_request, span_of, spans_of
from testbed.loopback import LoopbackServer
from testbed.scenarios import CATALOGUE
from testbed.scenarios.scene import Scene
from testbed.traffic.recorder import counts
from testbed.traffic.targets import ANTHROPIC, ENGINE, OPENAI

NOON = datetime(2026, 6, 1, 12, tzinfo=UTC).timestamp()
LISTS = ["/", "/findings", "/plan", "/sources", "/compare", "/conversations", "/alerts"]


class Site:
    def __init__(self, location, alerts=None):
        self.collector = Collector(location)
        self.client = TestClient(
            create_app(self.collector.database, Rules(), alerts), "http://localhost"
        )

    def take(self, scene, service="shop"):
        self.collector.send(spans_of(scene.records, service, Capture.TEXT))
        self.collector.settle()
        return self

    def json(self, path, **query):
        response = self.client.get(
            "/api" + ("/overview" if path == "/" else path), params=ask(query)
        )
        assert response.status_code == 200, response.text
        return response.json()

    def text(self, path, **query):
        response = self.client.get(path, params=ask(query))
        assert response.status_code == 200, response.text
        return " ".join(unescape(re.sub(r"<[^>]*>", "", response.text)).split())

    def finding(self):
        return "/findings/" + self.json("/findings")["findings"][0]["id"]

    def calls(self, service="shop"):
        return [f"/calls/{stored.call.id}" for stored in self.collector.calls(service)]

    def timeline(self, **query):
        id = self.collector.calls()[0].verdict.conversation
        return self.json("/conversation", service="shop", id=id, **query)["timeline"]


def ask(query):
    return {"range": "all"} | query


def stage(target=OPENAI, at=NOON, **sizes):
    scene = Scene(random.Random(0), target, "markdown")
    scene.recorder.now = at
    chat = scene.chat(head_tokens=4500, **sizes)
    chat.title = str
    return scene, chat


def play(scene, chat, calls, *, drifts=True):
    for _ in range(calls):
        if drifts:
            chat.show("Tasks", [f"- {scene.writer.phrase()}"], at=2)
        scene.send(chat.step())
    return scene


def drifting(target=OPENAI, at=NOON, calls=5):
    return play(*stage(target, at), calls)


def with_response(scene, edit):
    for record in scene.records:
        body = json.loads(record["response_body"])
        edit(body)
        record["response_body"] = json.dumps(body)
    return scene


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "pages.db")


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Two services, of which `shop` drifts and `desk` is healthy. Tests only read it."""
    site = Site(tmp_path_factory.mktemp("shop") / "pages.db").take(drifting())
    desk, chat = stage(ANTHROPIC, NOON + 7200)
    desk.recorder.release = "7"
    return site.take(play(desk, chat, 4, drifts=False), "desk")


def test_every_page_has_a_twin_whose_fields_the_schema_lists(shop):
    schema, conversation = shop.client.get("/openapi.json").json(), shop.calls()[0][7:]
    paths = {path: path for path in [*LISTS, "/conversation", "/search"]}
    paths |= {"/findings/{id}": shop.finding(), "/calls/{id}": shop.calls()[1]}
    twins = {path for path in schema["paths"] if path.startswith("/api/")}
    assert len(twins) == len(paths)
    for pattern, path in paths.items():
        query = {"service": "shop", "id": conversation, "q": conversation}
        route = schema["paths"]["/api/overview" if path == "/" else f"/api{pattern}"]["get"]
        name = route["responses"]["200"]["content"]["application/json"]["schema"]["$ref"]
        fields = schema["components"]["schemas"][name.split("/")[-1]]["properties"]
        assert shop.json(path, **query).keys() == fields.keys()
        assert "This page as JSON" in shop.text(path, **query)


def test_postgresql_serves_every_page(postgres):
    site = Site(postgres.new_database()).take(drifting())
    for path in (*LISTS, site.finding(), site.calls()[1]):
        assert "shop" in site.text(path)
    assert sum(site.json("/sources")["agents"][0]["rows"][3]["calls"]) == 4
    assert site.timeline()["rows"][3]["cells"] == "ncccc"
    assert len(site.json("/search", q=site.calls()[0][7:])["calls"]) == 5
    site.collector.database.close()


def test_the_hit_rates_are_those_of_the_reported_counts(shop):
    reported = [counts(json.loads(record["response_body"])) for record in drifting().records]
    overview = shop.json("/", service="shop")
    for totals, calls in (("totals", reported), ("continuing", reported[1:])):
        prompt, read = map(sum, zip(*calls, strict=True))
        assert overview[totals]["hit_rate"] == read / prompt


@pytest.mark.parametrize(
    ("query", "calls"),
    [
        ({}, 9),
        ({"service": "desk"}, 4),
        ({"model": "gpt-4.1"}, 5),
        ({"release": "7"}, 4),
        ({"environment": ""}, 9),
        ({"environment": "staging"}, 0),
        ({"service": "desk", "model": "gpt-4.1"}, 0),
        ({"from": "2026-06-01T13:00Z"}, 4),
        ({"to": "2026-06-01T15:00+02:00"}, 5),
    ],
)
def test_the_range_and_filters_choose_the_calls(shop, query, calls):
    assert shop.json("/", **query)["totals"]["calls"] == calls
    listed = shop.json("/conversations", **query)["conversations"]
    assert sum(conversation["totals"]["calls"] for conversation in listed) == calls


def test_links_keep_the_range_and_filters(shop):
    page = shop.client.get("/?range=all&model=gpt-4.1").text
    assert f'href="{shop.finding()}?range=all&amp;model=gpt-4.1"' in page


def test_a_step_with_no_traffic_is_a_gap(shop):
    points = shop.json("/")["points"]
    assert (points[0] is None, points[len(points) // 2], points[-1] is None) == (False, None, False)


def test_only_a_period_that_was_observed_is_compared(shop):
    whole = shop.json("/", **{"from": "2026-06-01T13:30Z", "to": "2026-06-01T15:00Z"})
    part = shop.json("/", **{"from": "2026-06-01T13:30Z", "to": "2026-06-02T15:00Z"})
    assert (whole["previous"]["calls"], part["previous"]) == (5, None)


def test_a_link_to_an_old_finding_shows_all_time(shop):
    assert "all time is shown" in shop.text(shop.finding(), range="1h")


@pytest.mark.parametrize("path", LISTS[:-1])
def test_an_empty_store_teaches_how_to_send_a_call(site, path):
    assert re.search(r"pip install .*cachewhy\.instrument\(", site.text(path))
    assert site.json(path)["frame"]["last_call"] is None


def test_a_healthy_service_is_told_that_it_lost_nothing(shop):
    said = ["Nothing was lost", "No findings", "No fix to plan", "No drift was found in desk"]
    for path, words in zip(LISTS, said, strict=False):
        assert words in shop.text(path, service="desk")


def test_a_loss_whose_outline_has_not_arrived_is_said_to_be_unattributed(site):
    site.collector.send(spans_of(drifting(ANTHROPIC).records)[1:])
    site.collector.settle()
    assert "not yet attributed" in site.text("/")


def test_an_empty_range_says_when_the_last_call_was(shop):
    assert re.search("The last call was at Jun 01,( 2026,)? 14:0", shop.text("/", range="1h"))


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/findings?range=soon", 422),
        ("/findings?from=yesterday", 422),
        ("/findings?from=2026-06-02&to=2026-06-01", 422),
        ("/findings?page=0", 422),
        ("/findings?state=lost", 422),
        ("/findings?page=99999999999999999999999", 200),
        ("/sources?from=0001-01-01&to=9999-12-31", 200),
        ("/sources?service=nobody", 200),
        ("/conversation?service=shop", 422),
        ("/conversation?service=shop&id=none", 404),
        ("/findings/none", 404),
        ("/calls/none", 404),
        ("/nowhere", 404),
    ],
)
def test_a_bad_address_gets_a_page_or_json_as_asked(shop, path, status):
    page, twin = shop.client.get(path), shop.client.get(f"/api{path}")
    assert (page.status_code, twin.status_code) == (status, status)
    assert (page.text.startswith("<!doctype html>"), type(twin.json())) == (True, dict)


def test_counts_that_were_not_reported_never_look_like_zero(site):
    site.take(with_response(drifting(), lambda body: body["usage"].pop("prompt_tokens_details")))
    assert site.json("/")["totals"]["hit_rate"] is None
    assert {row["cells"] for row in site.timeline()["rows"]} == {"?????", "?cccc"}
    for path in ("/", "/findings", "/conversations", site.finding(), site.calls()[1]):
        text = site.text(path)
        assert "not reported" in text.lower()
        assert not re.search(r"\b0%|\$0", text), path


def test_an_unknown_model_is_unpriced_and_not_free(site):
    site.take(drifting(ENGINE))
    for path in ("/", "/findings", "/plan", "/conversations", site.finding(), site.calls()[1]):
        text = site.text(path)
        assert ("unpriced" in text, "$" in text) == (True, False), path


@pytest.mark.parametrize(
    ("show", "value", "shown"),
    [
        (figures.money, 0.0063, "$0.0063"),
        (figures.money, -2, "−$2.00"),
        (figures.percent, 0.0001, "<0.1%"),
        (figures.percent, 0.9999, ">99.9%"),
        (figures.compact, 999_999, "1M"),
    ],
)
def test_rounding_does_not_mislead(show, value, shown):
    assert show(value) == shown


def test_the_timeline_shows_the_change_and_what_it_forfeits(shop):
    timeline = shop.timeline()
    assert [(row["name"], row["cells"]) for row in timeline["rows"]] == [
        ("tools", "nrrrr"),
        ("Role", "nrrrr"),
        ("Guidelines", "nrrrr"),
        ("Tasks", "ncccc"),
        ("Output format", "nllll"),
    ]
    before, last = (column["history"] for column in timeline["columns"][-2:])
    assert (timeline["system_prompts"], last["read"], last["reusable"]) == (
        5,
        0,
        before["segments"],
    )


def test_a_marker_behind_the_change_forfeits_what_is_ahead_of_it_too(site):
    rows = site.take(drifting(ANTHROPIC)).timeline()["rows"]
    assert {row["name"]: row["cells"] for row in rows}["Role"] == "nllll"


def test_the_timeline_marks_idle_gaps_and_compactions(site):
    scene, chat = stage()
    play(scene, chat, 8, drifts=False).send(chat.step(), after=4000)
    chat.history = chat.history[-1:]
    scene.send(chat.ask())
    idle, compaction = site.take(scene).timeline()["columns"][-2:]
    assert (round(idle["idle_seconds"]), compaction["call"]["cause"]) == (4000, "compaction")


def test_a_long_prompt_folds_its_steady_sources(site):
    scene, chat = stage()
    for topic in sorted({scene.writer.phrase() for _ in range(60)}):
        chat.show(topic, scene.writer.lines(10), at=99)
    rows = site.take(play(scene, chat, 3)).timeline()["rows"]
    assert [row["name"] for row in rows] == ["3 unchanged sources", "Tasks", "61 unchanged sources"]


def test_a_call_names_what_changed_though_its_row_is_folded(site):
    scene, chat = stage(step_tokens=150)
    topics = sorted({scene.writer.phrase() for _ in range(30)})
    for topic in topics:
        chat.show(topic, scene.writer.lines(10), at=99)
    scene.send(chat.step())
    for topic in topics:
        chat.show(topic, scene.writer.lines(10), at=99)
        scene.send(chat.step())
    timeline = site.take(scene).timeline()
    assert any(row["sources"] > 1 and row["changes"] for row in timeline["rows"])
    changed = [column["changed"] for column in timeline["columns"][-len(topics) :]]
    assert changed == [[topic] for topic in topics]


def test_two_services_with_one_prompt_have_an_agent_each(site):
    site.take(drifting(), "shop").take(drifting(calls=3), "desk")
    agents = site.json("/")["frame"]["agents"]
    assert sorted(site.json("/", agent=id)["totals"]["calls"] for id in agents) == [3, 5]


def test_a_service_folds_no_source_that_changed_so_each_has_its_own_share(site):
    scene, chat = stage(step_tokens=150)
    topics = sorted({scene.writer.phrase() for _ in range(30)})
    for topic in [*topics, *topics[:14]]:
        changes = topic in chat.sections
        chat.show(topic, scene.writer.lines(10), at=99)
        if changes or topic == topics[-1]:
            scene.send(chat.step())
    [agent] = site.take(scene).json("/sources")["agents"]
    assert [(row["sources"], sum(row["calls"])) for row in agent["rows"]] == [
        (4, 0),
        *[(1, 1)] * 14,
        (len(topics) - 14, 0),
    ]


def test_a_fault_of_our_own_gets_a_page_that_does_not_quote_it(shop, monkeypatch):
    monkeypatch.setattr("cachewhy_dashboard.views.finding.releases", lambda *_: {}["hunter2"])
    client = TestClient(shop.client.app, "http://localhost", raise_server_exceptions=False)
    page = client.get(shop.finding())
    assert page.status_code == 500
    assert "please report it" in page.text
    assert "hunter2" not in page.text


def test_a_long_conversation_comes_in_pages(shop, monkeypatch):
    monkeypatch.setattr("cachewhy_dashboard.views.conversation._PAGE_CALLS", 3)
    assert [column["number"] for column in shop.timeline(page=2)["columns"]] == [4, 5]
    for path in (shop.finding(), shop.calls()[-1]):
        [link] = set(re.findall(r'href="(/conversation\?[^"]+)"', shop.client.get(path).text))
        assert "Page 2 of 2" in shop.client.get(unescape(link)).text


def test_a_services_sources_come_in_prefix_order_with_their_churn(shop):
    [agent] = shop.json("/sources")["agents"]
    rows = [(row["name"], sum(row["calls"])) for row in agent["rows"]]
    assert rows == [
        ("tools", 0),
        ("Role", 0),
        ("Guidelines", 0),
        ("Tasks", 4),
        ("Output format", 0),
    ]


def test_a_call_is_aligned_with_its_parent(shop):
    call = shop.json(shop.calls()[1])
    pairs = [(p["this"]["name"], p["difference"], p["fate"]) for p in call["comparison"]]
    at = pairs.index(("Tasks", "edited", "l"))
    assert pairs[at - 1 : at + 2 : 2] == [
        ("Guidelines", "same", "r"),
        ("Output format", "same", "l"),
    ]
    assert pairs[-1][1:] == ("tail", "n")
    assert call["changes"][0]["added_text"][0] in shop.text(shop.calls()[1])


def test_the_providers_diagnosis_stands_beside_ours(site):
    said = {"diagnostics": {"cache_miss_reason": {"type": "system_changed"}}}
    site.take(with_response(drifting(ANTHROPIC), lambda body: body.update(said)))
    for path in (site.finding(), site.calls()[1]):
        assert "The provider's own diagnosis: system_changed" in site.text(path)


def test_a_call_is_found_by_each_of_its_ids(shop):
    stored = shop.collector.calls()[2]
    trace = stored.call.trace_id
    spellings = (
        trace.upper(),
        f"0x{trace}",
        f'"{UUID(trace)}"',
        f"traceparent: 00-{trace}-{1:016}-01",
    )
    for id in (*spellings, f" '{stored.call.response_id}' ", stored.call.id):
        assert stored.call.id in [call["id"] for call in shop.json("/search", q=id)["calls"]]
    assert len(shop.json("/search", q=stored.verdict.conversation)["calls"]) == 5
    assert "No call has this id" in shop.text("/search", q="%")


def test_a_fixed_finding_shows_its_hit_rate_before_and_after(site):
    scene, chat = stage(step_tokens=100)
    play(scene, chat, 8).recorder.release = "2.0"
    play(scene, chat.fork(), 45, drifts=False)
    result = site.take(scene).json(site.finding())["result"]
    assert result["before"] < result["observed"]
    text = site.text(site.finding())
    assert f"Observed after{figures.percent(result['observed'])}" in text
    saved = result["spend_before"] - result["spend_after"]
    share, money = figures.percent(saved / result["spend_before"]), figures.money(1000 * saved)
    assert f"costs {share} less: {money} saved on every 1,000 calls" in text


def test_an_ignored_finding_leaves_the_lists_until_it_is_heeded_again(site):
    path = site.take(drifting()).finding()
    site.client.post(f"{path}/ignore", data={"ignored": "true"})
    assert site.json("/")["findings"] == site.json("/findings")["findings"] == []
    assert len(site.json("/findings", state="ignored")["findings"]) == 1
    site.client.post(f"{path}/ignore", data={"ignored": "false"})
    assert site.finding() == path


def test_a_corrected_class_changes_the_fix_until_it_is_removed(site):
    path = site.take(drifting()).finding()
    for fix_class, fix in (("A", "freeze"), ("inferred", "append")):
        site.client.post(f"{path}/class", data={"fix_class": fix_class})
        assert site.json(path)["finding"]["fix"] == fix


@pytest.mark.parametrize(
    "headers",
    [{"sec-fetch-site": "cross-site"}, {"sec-fetch-site": "same-site"}, {"origin": "null"}],
)
def test_another_site_cannot_send_a_form(shop, headers):
    fields = {"ignored": "true", "fix_class": "A"}
    for path in (f"{shop.finding()}/ignore", f"{shop.finding()}/class", "/alerts/test"):
        assert shop.client.post(path, data=fields, headers=headers).status_code == 403


def test_pages_allow_no_inline_script_and_no_other_host(shop):
    policy = shop.client.get("/").headers["content-security-policy"]
    assert "default-src 'none'; script-src 'self';" in policy


class Refusing(LoopbackServer):
    def serve(self, request):
        request.reply(500)


def test_a_test_message_that_fails_shows_its_error(tmp_path):
    with Refusing() as hook:
        site = Site(
            tmp_path / "pages.db", AlertSettings(alert_channels=hook.url.replace("http", "json"))
        )
        page = site.client.post("/alerts/test").text
    assert "HTTP status 500" in page


def test_calls_without_a_prompt_are_not_said_to_have_lost_nothing(tmp_path):
    site, usage = Site(tmp_path / "cachewhy.db"), {"gen_ai.usage.cache_read.input_tokens": 0}
    call = {"cachewhy.format": "openai-chat", "gen_ai.usage.input_tokens": 9000, **usage}
    site.collector.send([span_of(call, NOON)])
    site.collector.settle()

    text = site.text("/")

    assert "What cache misses cost is unknown." in text
    assert "1 call came without a prompt" in text
    assert "$0.00" not in text
    assert "9,000 not judged" in text


def under_two_keys():
    """A healthy conversation, whose calls take turns between two hosts."""
    records = play(*stage(), 6, drifts=False).records
    return [
        *spans_of(records[::2], key=b"one host"),
        *spans_of(records[1::2], key=b"another host"),
    ]


def test_several_hash_keys_are_the_first_thing_that_the_overview_says(site):
    site.take(drifting(), "desk").collector.send(under_two_keys())
    site.collector.settle()
    [headline] = re.findall(r"<h1.*?>\s*(.*)", site.client.get("/?range=all").text)
    assert headline == "The calls of shop come under several hash keys."
    call = site.json(site.calls()[-1])["call"]
    assert (call["cause"], call["lost_tokens"], call["new_tokens"]) == ("unknown", None, None)
    for path in (*LISTS, site.calls()[-1]):
        assert not re.search(
            r"Nothing (was lost|drifts)|\$0.00", site.text(path, service="shop")
        ), path


def test_a_report_opens_with_several_hash_keys_and_its_gate_says_so(tmp_path):
    path = tmp_path / "spans.json"
    request = MessageToDict(export_request(under_two_keys()))
    for span in request["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        span |= {name: b64decode(span[name]).hex() for name in ("traceId", "spanId")}
    path.write_text(json.dumps(request))
    result = CliRunner().invoke(app, ["analyze", str(path), "--fail-on", "drift"])
    text = " ".join(result.stdout.split())
    assert text.index("come under several hash keys") < text.index("Hit rate")
    assert "Lost unknown" in text
    assert "5 of 6 calls could not be judged" in result.stderr


def test_much_that_is_excused_is_no_all_clear(site):
    scene, chat = stage(step_tokens=30)
    scene.recorder.provider.cache = PrefixCache(4075, 0)
    chat.target = replace(ENGINE, model="gemini-3-flash-preview")
    site.take(play(scene, chat, 5, drifts=False))
    assert re.search(
        r"No loss was found. But \S+% of the prompt tokens are excused", site.text("/")
    )


def test_writes_that_nobody_reads_are_not_within_reach(site):
    overview = site.take(CATALOGUE["one_shots_write_what_nobody_reads"](0)).json("/")
    assert overview["fixable_tokens"] > 0
    assert overview["reachable_hit_rate"] == overview["totals"]["hit_rate"]


def test_a_fix_is_not_within_reach_behind_a_cause_that_has_none(site):
    zeros = {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}

    def strip(body):
        body["usage"] |= zeros | {"input_tokens": counts(body)[0]}

    overview = site.take(with_response(drifting(ANTHROPIC), strip)).json("/")
    assert {finding["source"] for finding in overview["findings"]} == {"ignored markers", "Tasks"}
    assert overview["reachable_hit_rate"] == 0
    [plan] = site.json("/plan")["plans"]
    assert plan["together"]["hit_rate_high"] == 0
    assert "It saves nothing while “ignored markers” goes on" in site.text("/plan")


def test_a_finding_that_shows_all_time_does_not_pass_on_the_filter_that_it_dropped(site):
    page = site.take(drifting()).client.get(site.finding(), params={"release": "another"}).text
    assert "all time is shown" in page
    assert "release=another" not in page.partition("<main")[2].partition("</main>")[0]


def test_every_cause_of_a_call_leads_to_its_finding(site):
    site.take(CATALOGUE["clock_behind_a_missing_marker"](0))
    findings = {finding["id"] for finding in site.json("/findings")["findings"]}
    assert len(findings) == 2
    assert set(re.findall(r"/findings/(\w+)", site.client.get(site.calls()[-1]).text)) == findings
    assert {row["finding"] for row in site.timeline()["rows"]} == {*findings, None}


def test_a_section_that_is_inserted_is_not_paired_with_the_edited_one_behind_it(site):
    scene, chat = stage()
    play(scene, chat, 2)
    chat.show("Notice", scene.writer.lines(40), at=2)
    pairs = site.take(play(scene, chat, 1)).json(site.calls()[-1])["comparison"]
    assert {
        (pair["earlier"] and pair["earlier"]["name"], pair["this"]["name"], pair["difference"])
        for pair in pairs
        if pair["difference"] not in ("same", "tail")
    } == {(None, "Notice", "added"), ("Tasks", "Tasks", "edited")}


def test_no_section_is_said_to_stand_behind_one_that_was_added_after_it(site):
    scene, chat = stage()
    play(scene, chat, 2)
    chat.show("Notice", scene.writer.lines(40), at=3)
    evidence = site.take(play(scene, chat, 1)).json(site.calls()[-1])["call"]["evidence"]
    assert evidence == "“Notice” gained content, and “Tasks” changed too."


@pytest.mark.parametrize(
    "query", [{}, {"from": "2026-06-01T13:00Z"}, {"model": "gpt-4.1"}, {"release": "7"}]
)
def test_what_is_within_reach_is_the_plans_under_any_range_and_filter(shop, query):
    overview, reach = shop.json("/", **query), shop.json("/plan")["reach"]
    assert [overview["reachable_hit_rate"], overview["monthly_saving"]] == [*reach.values()]
    assert f"Saved a month≈{figures.money(overview['monthly_saving'])}" in shop.text("/plan")


def test_plans_weigh_as_much_as_their_traffic(shop):
    own = [shop.json("/", service=service) for service in ("shop", "desk")]
    read = sum(each["reachable_hit_rate"] * each["totals"]["prompt_tokens"] for each in own)
    whole = shop.json("/")
    assert whole["reachable_hit_rate"] == pytest.approx(read / whole["totals"]["prompt_tokens"])


def test_a_plan_names_its_period_and_a_silent_service_adds_no_saving(site):
    site.take(drifting()).take(drifting(at=NOON - 9 * 86_400), "retired")
    assert site.json("/plan")["reach"] == site.json("/plan", service="shop")["reach"]
    text = site.text("/plan")
    assert "That leaves out retired" in text
    assert re.search(r"a month, going by the \d+ (s|min) up to May 23", text)


def test_the_same_last_day_gives_the_same_month(site):
    site.take(drifting(at=NOON - 2 * 86_400)).take(drifting())
    day, week = (site.json("/", range=range, to="2026-06-01T18:00Z") for range in ("24h", "7d"))
    assert day["month"] == week["month"]
    assert day["month"]["seconds"] == 86_400


@pytest.mark.parametrize("older_by", [1800, 9 * 86_400])
def test_the_month_of_all_services_is_the_sum_of_their_months(site, older_by):
    site.take(drifting()).take(drifting(at=NOON - older_by), "older")
    whole, *own = (
        site.json("/", to="2026-06-01T18:00Z", **query)["month"]
        for query in ({}, {"service": "shop"}, {"service": "older"})
    )
    for key in ("spend", "lost"):
        assert whole[key] == pytest.approx(sum(month[key] for month in own if month))
    text = site.text("/", to="2026-06-01T18:00Z")
    assert ("or less for a newer service" in text) is all(own)


def test_a_service_too_new_for_a_rate_makes_the_month_partial(site):
    site.take(drifting(at=NOON - 3600)).take(drifting(calls=1), "newest")
    whole, shop = site.json("/")["month"], site.json("/", service="shop")["month"]
    assert whole == shop | {"spend_is_partial": True} != shop


@pytest.mark.parametrize("at", [0, 2])
def test_a_read_that_another_call_carried_past_the_change_is_drawn_as_read(site, at):
    scene, chat = stage(step_tokens=400)
    for task in ("paint", "sweep", "paint"):
        chat.show("Tasks", [f"- {task}"], at=at)
        scene.send(chat.step())
    rows = site.take(scene).timeline()["rows"]
    assert site.json(site.calls()[-1])["call"]["cause"] == "drift"
    assert [row["cells"][-1] for row in rows if row["name"] != "Tasks"] == ["r"] * 4
    text = site.text(site.calls()[-1])
    assert text.index("Output format") < text.index("The read stopped about here")
    assert "goes past the change" in text
    assert "ahead of the change were lost" not in text
    assert "goes past the change" not in site.text(site.calls()[1])


def test_the_tokens_of_a_chat_template_do_not_draw_a_read_past_the_change():
    prompt = Prompt(kinds="SU", hashes=(1, 2), sizes=(2000, 300))
    entry = Entry(Call(prompt=prompt, usage=Usage(prompt_tokens=2450, cache_read_tokens=550)))
    change = Blame(source="Ticket", name="Ticket", fix=Fix.APPEND, offset=400)
    verdict = Verdict(
        cause=Cause.DRIFT, evidence="", conversation="", lost_tokens=1600, changes=(change,)
    )
    assert Reading.of(entry, verdict).read == 400


def test_a_plan_that_lacks_hours_of_calls_says_so_and_is_not_left_to_wait(site, monkeypatch):
    monkeypatch.setattr(reviewer, "_REST", 10**6)
    monkeypatch.setattr(reviewer, "_SHORT_REST", 0)
    collector = site.take(drifting()).collector
    own = reviewer.Reviewer(collector.database, Rules())

    def period_after(calls_at):
        collector.send(spans_of(drifting(at=calls_at).records, "shop", Capture.TEXT))
        while collector.worker.step():
            pass
        assert "Newer calls have arrived" in site.text("/plan")
        own.step(due_only=True)
        return site.json("/plan")["periods"]["shop"]

    assert not period_after(NOON + 3600)["is_behind"]
    assert not period_after(NOON + 4 * 3600)["is_behind"]
    assert period_after(NOON + 4.5 * 3600)["is_behind"]


def test_the_overview_says_that_calls_wait_for_their_diagnosis(site):
    site.take(drifting()).collector.send(spans_of(drifting(at=NOON + 3600).records, "shop"))
    assert "The diagnosis has yet to reach 5 calls" in site.text("/")
    site.collector.settle()
    assert "has yet to reach" not in site.text("/")


def test_a_name_may_wrap_between_its_words_and_stays_text():
    assert figures.breakable("a/<b>.py:c_d") == "a/<wbr>&lt;b&gt;.py:<wbr>c_<wbr>d"


def test_a_call_says_why_its_tokens_are_excused(shop):
    path = shop.calls()[1]
    excused = shop.json(path)["call"]["excused_tokens"]
    sentence = f"Why {excused} tokens are excused: This cache reads whole blocks of 128 tokens."
    assert sentence in shop.text(path)


def test_the_list_gives_the_advice_of_a_finding_that_has_no_fix(site):
    site.take(CATALOGUE["cache_counts_are_not_reported"](0))
    assert "Turn on the cache counts" in site.text("/findings")
