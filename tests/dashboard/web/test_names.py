"""Whatever an application calls something, it stays text."""

import random
import time
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from cachewhy.model.outline import Capture
from testbed.collector import Collector, collector_process, spans_of
from testbed.otlp_sink import wait_until
from testbed.scenarios.scene import Scene
from testbed.traffic.targets import OPENAI
from tests.support.browser import drawn, tab

SERVICE = '=SUM(A1) team/../a?b#c&d <u id="planted">x</u> **@channel**'
SOURCE = '<u>Tasks</u> <a href="/x">&lt;</a> %{x}'
RELEASE = "<u>2</u>&amp;"


@pytest.fixture(scope="module")
def page(browser, tmp_path_factory):
    scene = Scene(random.Random(0), OPENAI, "markdown")
    scene.recorder.now = time.time() - 1800
    chat = scene.chat(step_tokens=50)
    chat.title = str
    for call in range(40):
        scene.recorder.release = RELEASE if call >= 10 else "1"
        chat.show(SOURCE, [f"- <u>{scene.writer.phrase()}</u>"], at=0)
        scene.send(chat.step())
    collector = Collector(tmp_path_factory.mktemp("names") / "names.db")
    collector.send(spans_of(scene.records, SERVICE, Capture.TEXT))
    collector.settle().database.close()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CACHEWHY_ALERT_MIN_HIT_RATE", "0.9")
        with collector_process(collector.path) as url, tab(browser, url) as page:
            wait_until(lambda: page.request.get("/api/alerts").json()["alerts"])
            yield page


def hover_text(page, across):
    plot = drawn(page).locator(".chart").last
    box = plot.bounding_box()
    plot.hover(position={"x": across * box["width"], "y": box["height"] / 2}, force=True)
    return page.locator(".hovertext")


def test_names_stay_text_on_every_page(page):
    finding = page.request.get("/api/findings").json()["findings"][0]["id"]
    call = page.request.get(f"/api/findings/{finding}").json()["evidence"]["call"]["id"]
    for path in (
        *("/", "/findings", "/plan", "/sources", "/conversations", "/alerts"),
        *(f"/findings/{finding}", f"/calls/{call}"),
    ):
        page.goto(path)
        text = page.locator("main").inner_text()
        assert (SERVICE in text, SOURCE in text, page.locator("u").count()) == (True, True, 0), path


def test_a_search_shows_its_query_as_text(page):
    page.goto("/search?" + urlencode({"q": f'">{SERVICE}'}))
    expect(page.get_by_role("searchbox")).to_have_value(f'">{SERVICE}')


def test_releases_and_alerts_stay_text_in_the_chart(page):
    page.goto("/")
    expect(page.locator(".annotation-text")).to_have_text(RELEASE)
    expect(hover_text(page, 0.97)).to_contain_text(f"Alert: {SERVICE[:44]}")


def test_a_link_reaches_the_timeline_whose_labels_stay_text(page):
    page.goto("/conversations")
    page.get_by_role("link", name=SERVICE).last.click()
    expect(page.locator(".sources .drifts a")).to_have_text(SOURCE)
    expect(hover_text(page, 0.5)).to_contain_text(f"Changed: {SOURCE}")


def test_names_stay_text_in_a_services_timeline(page):
    page.goto("/sources")
    expect(hover_text(page, 0.1)).to_contain_text(SOURCE)
