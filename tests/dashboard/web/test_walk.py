"""A visitor's way through the demo, in Chromium."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from testbed.collector import Collector, collector_process, spans_of
from testbed.scenarios import CATALOGUE
from tests.support.browser import drawn, tab
from tests.support.demo import running_demo


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with running_demo(tmp_path_factory.mktemp("demo")) as demo:
        yield demo.url


# A new tab would compile Plotly again, so tests share this one.
@pytest.fixture(scope="module")
def shared_page(browser, url):
    with tab(browser, url, timezone_id="Asia/Kolkata") as page:
        yield page


@pytest.fixture
def page(shared_page):
    size = shared_page.viewport_size
    yield shared_page
    shared_page.set_viewport_size(size)
    shared_page.emulate_media(color_scheme="light")
    shared_page.evaluate("localStorage.clear()")


def point_at(page, across):
    """Puts the pointer on the page's last chart, and tells where."""
    plot = drawn(page).locator(".chart").last
    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()
    where = box["x"] + across * box["width"], box["y"] + box["height"] / 2
    page.mouse.move(*where, steps=3)
    return where


def test_the_overview_leads_to_a_finding_its_conversation_and_a_call(page):
    page.goto("/")
    expect(drawn(page).locator(".simulated")).to_contain_text("Simulated data")
    expect(page.locator(".annotation-text", has_text="2.4.0")).to_be_visible()

    page.locator(".findings").get_by_role("link", name="Task list").click()
    expect(drawn(page).locator(".location")).to_contain_text("in render_tasks")
    expect(page.locator(".snippet").first).to_contain_text("Task list")
    expect(page.locator(".fix")).to_contain_text("Confirm first")

    page.get_by_role("link", name="Open the conversation").click()
    expect(drawn(page).locator(".annotation-text", has_text="compaction").first).to_be_visible()
    evidence = page.locator(".calls tbody tr").all_inner_texts()
    drifted = next(n for n, text in enumerate(evidence) if "“Task list”" in text)
    where = point_at(page, (drifted + 0.5) / len(evidence))
    expect(page.locator(".hovertext")).to_contain_text("Changed: Task list")

    page.mouse.click(*where)
    page.get_by_role("link", name=f"Open call {drifted + 1}").click()
    expect(page.locator("h1")).to_contain_text("“Task list”")
    expect(page.locator(".comparison .changed", has_text="Task list")).to_be_visible()
    expect(page.locator(".comparison .stop")).to_be_visible()


def test_no_page_overflows_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    finding = page.request.get("/api/findings").json()["findings"][0]["id"]
    call = page.request.get(f"/api/findings/{finding}").json()["evidence"]["call"]
    for path in [
        *("/", "/findings", "/plan", "/sources", "/compare", "/conversations", "/alerts"),
        *(f"/findings/{finding}", f"/calls/{call['id']}", f"/search?q={call['id']}"),
    ]:
        page.goto(path)
        assert drawn(page).evaluate("document.documentElement.scrollWidth") == 360, path


def test_a_phone_keeps_the_plans_fixes_savings_and_heading(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto("/plan?service=coding-agent")
    for shown in ("With it and those above", "Saved a month", "Freeze it"):
        expect(page.get_by_text(shown).first).to_be_visible()
    assert "$" in page.locator(".plan td:visible").last.inner_text()


def test_a_phone_breaks_no_amount_and_is_told_of_no_mouse(page):
    page.set_viewport_size({"width": 360, "height": 700})
    resolved = page.request.get("/api/findings?state=resolved").json()["findings"][0]["id"]
    page.goto(f"/findings/{resolved}")
    amounts = page.locator(".three dt + dd", has_text="$")
    assert amounts.evaluate_all("all => all.map((dd) => dd.offsetHeight < 50)") == [True] * 3
    expect(page.locator("figcaption")).not_to_contain_text("Drag", use_inner_text=True)


def test_the_headline_passes_over_what_is_resolved_or_ignored(page):
    page.goto("/?service=back-office")
    expect(page.locator("h1")).to_contain_text("The largest cause that is still open is idle gaps")
    page.locator("h1 a").click()
    page.get_by_role("button", name="Ignore").click()
    expect(page.locator("h1 .state")).to_have_text("Ignored")
    page.goto("/?service=back-office")
    expect(page.locator("h1")).to_contain_text("No finding is still open.")


def test_a_figure_that_does_not_follow_the_filters_says_so(page):
    page.goto("/?release=2.4.0&model=claude-opus-5")
    expect(page.locator(".figures").first).to_contain_text("whatever the range, model and release")
    expect(page.locator(".banner")).to_contain_text("whatever the range and release")
    page.locator("h1 a").click()
    expect(page.locator(".fix")).to_contain_text("whatever the range, model and release")
    page.goto("/?model=gpt-5.4")
    expect(page.locator(".banner")).to_have_count(0)


def test_the_keyboard_sets_a_filter_and_finds_a_call(page):
    page.goto("/findings")
    page.locator("summary", has_text="Service").focus()
    for key in ("Enter", "Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page).to_have_url("/findings?service=coding-agent")
    page.wait_for_load_state()  # The address changes before the script that takes "/" has run.

    conversation = page.request.get("/api/conversations").json()["conversations"][0]["id"]
    page.keyboard.press("/")
    page.keyboard.type(conversation)
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="Open the conversation")).to_be_visible()


def test_dragging_over_the_chart_puts_a_range_in_the_url(page):
    page.goto("/?service=help-desk")
    point_at(page, 0.3)
    page.mouse.down()
    point_at(page, 0.6)
    page.mouse.up()
    expect(page).to_have_url(re.compile(r"\?service=help-desk&from=.+&to="))
    expect(page.locator(".menu time")).to_have_count(2)


def test_times_show_in_the_viewers_zone(page):
    page.goto("/conversations")
    shown = page.locator("time").first
    local = datetime.fromisoformat(shown.get_attribute("datetime")).astimezone(
        ZoneInfo("Asia/Kolkata")
    )
    expect(shown).to_contain_text(f"{local:%H:%M}")


def test_the_theme_follows_the_system_until_it_is_switched(page):
    page.emulate_media(color_scheme="dark")
    page.goto("/plan")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    page.get_by_role("button", name="light and dark").click()
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "light")


@pytest.mark.slow
def test_an_empty_dashboard_shows_the_first_calls_by_itself(browser, tmp_path):
    with collector_process(tmp_path / "new.db") as url, tab(browser, url) as page:
        page.goto("/?range=all")
        expect(page.locator(".snippet").last).to_contain_text(f'instrument(endpoint="{url}")')
        Collector(tmp_path / "new.db").send(spans_of(CATALOGUE["clock_in_system"](0).records))
        expect(page.locator("h1")).to_contain_text("Cache misses cost", timeout=20_000)
        expect(page.locator("[data-drawn]")).to_be_visible(timeout=20_000)
