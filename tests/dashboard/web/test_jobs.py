"""Everyday jobs on awkward traffic, in one Chromium and on one site, which asks for a login."""

import re
from urllib.parse import parse_qs, urlsplit

import httpx2
import pytest
from playwright.sync_api import expect

from testbed.collector import collector_process
from tests.dashboard.web.seeded import DRIFTS, LONG_CALLS, SHORT_CONVERSATIONS, TOOLS, seed
from tests.support.browser import PHONE, drawn, tab

ADMIN = "admin-0123456789abcdef"
LONG = "/conversation?service=long&id=long"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    seed(path := tmp_path_factory.mktemp("jobs") / "jobs.db")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CACHEWHY_INGEST_TOKEN", "ingest-0123456789abcdef")
        patch.setenv("CACHEWHY_ADMIN_TOKEN", ADMIN)
        with collector_process(path) as url:
            yield url


def logged_in(page):
    page.request.post("/login", form={"token": ADMIN}, max_redirects=0)
    return page


# A new tab would compile Plotly again, so tests share these two.
@pytest.fixture(scope="module")
def page(browser, url):
    with tab(browser, url, timezone_id="Asia/Kolkata") as page:
        yield logged_in(page)


@pytest.fixture(scope="module")
def phone(browser, url):
    with tab(browser, url, color_scheme="dark", **PHONE) as page:
        yield logged_in(page)


def api(page, path):
    return page.request.get(f"/api{path}").json()


def query(page):
    return {name: value for name, [value] in parse_qs(urlsplit(page.url).query).items()}


def second_call(page, service, conversation):
    columns = api(page, f"/conversation?service={service}&id={conversation}")["timeline"]["columns"]
    page.goto(f"/calls/{columns[1]['call']['id']}")
    return page.locator(".changes")


def spot(page, across, down=0.5):
    chart = drawn(page).locator(".chart").last
    chart.scroll_into_view_if_needed()
    box = chart.bounding_box()
    return box["x"] + across * box["width"], box["y"] + down * box["height"]


def drag(page, start, end):
    page.mouse.move(*spot(page, start))
    page.mouse.down()
    page.mouse.move(*spot(page, end), steps=3)
    page.mouse.up()


def test_the_dearest_conversation_comes_first_and_the_pages_hold_them_all(page):
    page.goto("/conversations?range=all&service=desk")
    expect(page.locator("h1")).to_have_text(f"{SHORT_CONVERSATIONS} conversations")
    first = page.locator("tbody code").all_inner_texts()
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".pager")).to_contain_text("Page 2 of 2")

    assert first[:2] == ["case-0", "case-1"]
    assert len({*first, *page.locator("tbody code").all_inner_texts()}) == SHORT_CONVERSATIONS
    page.get_by_role("link", name="Latest").click()
    expect(page.locator("tbody code").first).to_have_text(f"case-{SHORT_CONVERSATIONS - 1}")


def test_conversations_are_filtered_before_they_are_cut(page):
    page.goto("/conversations?range=all&service=desk&release=1&sort=latest")
    expect(page.locator("tbody code")).to_have_text([f"case-{n}" for n in reversed(range(10))])


def test_a_loss_without_a_price_is_in_tokens_and_a_phone_keeps_the_id_and_size(phone):
    phone.goto("/conversations?range=all&service=tools")
    assert re.search(r"tools\s+5 calls.*\d tokens\s+unpriced", phone.inner_text("tbody"), re.S)


def test_a_long_conversation_has_the_totals_of_all_its_calls_everywhere(page):
    pages = [api(page, f"{LONG}&page={number}") for number in (1, 2)]
    calls = [column["call"] for each in pages for column in each["timeline"]["columns"]]
    [listed] = api(page, "/conversations?from=2024-03-05T13:00&to=2024-03-05T13:05")[
        "conversations"
    ]

    assert pages[0]["totals"] == pages[1]["totals"] == listed["totals"]
    assert listed["totals"]["calls"] == len(calls) == LONG_CALLS
    for name in ("prompt_tokens", "lost_tokens"):
        assert listed["totals"][name] == sum(call[name] for call in calls)


def test_any_dates_can_be_picked_in_the_viewers_zone_and_show_their_year(page):
    page.goto("/conversations?service=desk&range=1h")
    page.locator("summary").first.press("Enter")
    page.get_by_label("From").fill("2024-03-06T11:00")
    page.get_by_label("To", exact=True).fill("2024-03-06T10:00")
    expect(page.locator(".dates :invalid")).to_have_count(1)
    page.get_by_label("To", exact=True).fill("2024-03-07T00:00")
    page.keyboard.press("Enter")

    expect(page.locator("summary").first).to_have_text("Mar 6, 2024, 11:00 to Mar 7, 2024, 00:00")
    assert query(page) == {
        "service": "desk",
        "from": "2024-03-06T05:30Z",
        "to": "2024-03-06T18:30Z",
    }
    expect(page.get_by_label("From")).to_have_value("2024-03-06T11:00")


def test_a_search_names_the_service_and_has_pages(page):
    page.goto("/search?q=long&page=6")
    expect(page.locator("h1")).to_have_text(f"{LONG_CALLS} calls")
    expect(page.locator("tbody b")).to_have_text(["long"] * (LONG_CALLS - 500))


def test_the_largest_difference_between_misses_and_other_calls_comes_first(page):
    page.goto("/compare?range=all&service=desk")
    expect(page.locator("h2")).to_have_text(["Tag customer", "Release", "Agent"])
    expect(page.locator("tbody tr").first).to_contain_text(re.compile(r"fjord\s+100% 5 calls"))
    page.get_by_role("link", name="1", exact=True).click()
    expect(page).to_have_url("/?range=all&service=desk&release=1")


def test_a_change_far_into_a_line_is_shown_and_marked(page):
    changes = second_call(page, "text", "far")
    expect(changes.locator("mark")).to_have_text(["French", "German"])
    expect(changes.locator("ins")).to_have_text(re.compile(r"^….{150}German.{150}…$"))


def test_what_cannot_be_seen_is_spelled_out(page):
    expect(second_call(page, "text", "invisible").locator("mark")).to_have_text(["\\u200b"])


def test_hebrew_runs_from_the_right_and_no_override_is_obeyed(page):
    line = second_call(page, "text", "hebrew").locator("ins > span")
    expect(line).to_have_css("direction", "rtl")
    expect(line.locator("bdi")).to_have_text("\\u202e")
    assert "\u202e" not in page.content()


def test_the_lines_that_are_left_out_are_counted(page):
    changes = second_call(page, "text", "many")
    expect(changes.locator("del, ins")).to_have_count(24)
    expect(changes).to_contain_text("16 more changed lines are left out")


def test_capture_is_suggested_only_where_it_would_show_more(page):
    for conversation in ("reorder", "result"):
        expect(second_call(page, "text", conversation)).not_to_contain_text("capture=")
    expect(page.locator(".changes")).to_contain_text("No level of capture shows")
    page.goto("/conversation?service=tools&id=tools&misses=true")
    page.locator(".calls .row").first.click()
    expect(page.locator(".changes")).to_contain_text('capture="text"')


def test_a_zoom_keeps_its_numbers_and_is_undone_without_opening_a_call(page):
    page.goto(LONG)
    ticks = page.locator(".xtick")
    expect(drawn(page).locator(".xtick").first).to_have_text("25")
    drag(page, 0.205, 0.23)
    expect(ticks.filter(has_text="109")).to_be_visible()

    page.mouse.dblclick(*spot(page, 0.5))
    expect(ticks.first).to_have_text("25")
    page.get_by_role("button", name="Zoom in").click()
    expect(ticks.last).not_to_have_text("500")
    page.get_by_role("button", name="Reset zoom").click()
    expect(ticks.last).to_have_text("500")
    expect(page).to_have_url(LONG)


def test_the_keyboard_goes_from_miss_to_miss_opens_one_and_comes_back(page):
    page.goto(f"{LONG}&page=1#timeline")
    for number in DRIFTS:
        expect(drawn(page).locator(".track")).to_be_focused()
        page.keyboard.press("n")
        expect(page.locator(".readout")).to_contain_text(f"Call {number}: Drift")
    drawn(page).keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    expect(page.locator(".crumbs")).to_contain_text(f"Call {DRIFTS[-1] + 1} of {LONG_CALLS}")

    page.get_by_role("link", name="Back to the timeline").click()
    expect(page.locator(".readout")).to_contain_text(f"Call {DRIFTS[-1] + 1}: Hit")
    page.get_by_role("link", name="Misses only").click()
    expect(page.locator(".xtick")).to_have_text([*map(str, DRIFTS)])


def test_on_a_phone_a_swipe_scrolls_and_a_tap_chooses_the_call_under_it(phone):
    phone.goto(LONG)
    x, y = spot(phone, 0.9)
    touch = phone.context.new_cdp_session(phone)
    for kind, moved in (
        ("Start", 0),
        *(("Move", n) for n in (40, 100, 159, 160, 160)),
        ("End", None),
    ):
        points = [] if moved is None else [{"x": x - moved, "y": y}]
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
        phone.wait_for_timeout(60)  # A finger that rests before it lifts flings nothing.
    tick = phone.locator(".xtick", has_text="12")
    expect(tick).to_be_visible()
    expect(phone.locator(".readout a")).to_be_hidden()

    box = tick.bounding_box()
    phone.touchscreen.tap(box["x"] + box["width"] / 2, y)
    phone.get_by_role("link", name="Open call 12").tap()
    expect(phone.locator(".crumbs")).to_contain_text("Call 12 of")
    phone.go_back()
    expect(phone.locator(".readout")).to_contain_text("Call 12:")


def test_rows_keep_their_whole_names_and_open_when_folded(phone):
    phone.goto("/conversation?service=tools&id=tools")
    names = phone.locator(".sources .drifts a")
    expect(names).to_have_text(TOOLS)
    assert names.evaluate_all("all => all.every((a) => a.scrollWidth <= a.clientWidth)")
    phone.get_by_role("link", name="unchanged sources").tap()
    expect(phone.locator(".sources li", has_text="section 33")).to_be_visible()


def test_an_edited_tool_is_in_every_call_and_the_read_stops_inside_the_tools(page):
    rows = api(page, "/conversation?service=tools&id=tools")["timeline"]["rows"]
    assert [row["cells"] for row in rows[:3]] == ["nrprp", "nrcrr", "nrlrc"]


def test_each_agent_has_its_own_row_for_a_source_and_its_own_share(page):
    agents = api(page, "/sources?range=all&service=desk")["agents"]
    tasks = [[row for row in agent["rows"] if row["name"] == "Tasks"] for agent in agents]
    assert [
        (sum(row["calls"]), sum(a["calls"])) for [row], a in zip(tasks, agents, strict=True)
    ] == [
        (3, 32),
        (2, 31),
    ]


def test_a_cell_of_the_sources_leads_to_its_finding_at_that_time(page, url):
    page.goto("/sources?from=2024-03-05T12:00Z&to=2024-03-05T14:00Z")
    view = api(page, "/sources?" + urlsplit(page.url).query)
    [calls] = [row["calls"] for row in view["agents"][0]["rows"] if row["finding"]]
    x, _ = spot(page, (calls.index(1) + 0.5) / len(calls))
    page.mouse.click(x, page.locator(".sources .drifts").bounding_box()["y"] + 10)

    expect(page.locator("h1")).to_contain_text("Tasks")
    assert api(page, page.url.removeprefix(url))["finding"]["calls"] == 1


def test_a_drag_keeps_the_service_and_back_undoes_it(page):
    page.goto("/sources?range=all")
    heading = page.locator("h1").inner_text()
    whole = drawn(page).locator(".xtick").all_text_contents()
    drag(page, 0.5, 0.9)
    expect(page).to_have_url(re.compile("from="))
    assert query(page)["service"] == heading.split()[-1]

    drawn(page).evaluate("history.back()")
    expect(page.locator("summary").first).to_have_text("All time")
    expect(page.locator(".xtick")).to_have_text(whole)


def test_a_chart_of_a_few_minutes_tells_the_day(page, phone):
    for each in (page, phone):
        each.goto("/?from=2024-03-05T12:00Z&to=2024-03-05T12:10Z")
        expect(drawn(each).locator(".xtick text", has_text="Mar 5, 2024")).to_be_visible()


def test_no_page_is_wider_than_a_phone(phone):
    for path in ("/compare?range=all", "/conversations?range=all", "/search?q=tools"):
        phone.goto(path)
        phone.locator("summary, h1").first.tap()
        assert phone.evaluate("document.documentElement.scrollWidth") == 360, path


def test_logging_out_ends_the_session_for_back_and_for_a_copied_cookie(browser, url):
    with tab(browser, url) as page:
        logged_in(page).goto("/conversations?range=all")
        copied = {cookie["name"]: cookie["value"] for cookie in page.context.cookies()}
        assert httpx2.get(f"{url}/api/findings", cookies=copied, timeout=60).status_code == 200
        page.locator("header").get_by_role("button", name="Log out").click()
        page.wait_for_url("/login")
        page.locator("h1").click()
        page.keyboard.press("/")
        page.evaluate("history.back()")

        expect(page).to_have_url(re.compile(r"/login\?next=%2Fconversations"))
        assert httpx2.get(f"{url}/api/findings", cookies=copied, timeout=60).status_code == 401


def log_in_again(page):
    page.get_by_label("admin token").fill(ADMIN)
    page.keyboard.press("Enter")


def test_a_form_of_a_session_that_ended_leads_to_the_login_and_back(page):
    finding = api(page, "/findings?range=all")["findings"][0]["id"]
    page.goto(path := f"/findings/{finding}?range=all")
    page.request.post("/logout", max_redirects=0)
    page.get_by_role("button", name="Ignore").click()
    log_in_again(page)
    expect(page).to_have_url(path)


def test_a_page_that_refreshes_after_its_session_ended_does_too(browser, url):
    with tab(browser, url) as page:
        page.clock.install()
        logged_in(page).goto("/?range=1h")
        page.request.post("/logout", max_redirects=0)
        page.clock.fast_forward(20_000)
        log_in_again(page)
        expect(page).to_have_url("/?range=1h")


def test_the_keys_go_on_from_a_click_on_a_button(page):
    page.goto(f"{LONG}&page=1")
    drawn(page).get_by_role("button", name="Next miss").click()
    page.keyboard.press("n")
    expect(page.locator(".readout")).to_contain_text(f"Call {DRIFTS[1]}: Drift")


@pytest.mark.parametrize("screen", ["page", "phone"])
def test_the_next_miss_is_told_of_without_scrolling(request, screen):
    page = request.getfixturevalue(screen)
    page.goto("about:blank")  # A reload would keep the call that was chosen.
    page.goto(f"{LONG}&page=1")
    button = drawn(page).get_by_role("button", name="Next miss")
    button.evaluate("button => scrollBy(0, button.getBoundingClientRect().y - innerHeight + 240)")
    button.click()
    expect(page.locator(".readout")).to_be_in_viewport(ratio=1)
    button.click()
    expect(page.locator(".readout")).to_contain_text(f"Call {DRIFTS[1]}: Drift")
