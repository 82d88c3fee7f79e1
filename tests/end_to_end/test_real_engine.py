"""Two lines in an application, a real cache miss, and its explanation in a browser."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect

from cachewhy_collector.store.database import Database
from testbed.collector import collector_process, wait_until_diagnosed
from tests.support.browser import drawn, tab
from tests.support.sweeps import sweep

APP = Path(__file__).with_name("tool_loop.py")
CLIENTS = ["openai", "anthropic"]


@pytest.fixture(scope="module")
def run(tmp_path_factory, browser, engine):
    """Runs the application, and gives the dashboard, filtered to it, and the engine's counts."""
    folder = tmp_path_factory.mktemp("app")
    shutil.copy(APP, folder)
    with (
        collector_process(folder / "spans.db") as url,
        closing(Database(folder / "spans.db")) as database,
        tab(browser, url) as page,
    ):

        def run(client, prompt):
            service = f"{client}/{prompt}"
            printed = subprocess.check_output(
                [sys.executable, APP.name, client, engine, prompt],
                cwd=folder,
                env=os.environ | {"CACHEWHY_ENDPOINT": url, "CACHEWHY_SERVICE": service},
            )
            wait_until_diagnosed(database)
            page.goto(f"/?service={service}")
            return page, json.loads(printed)

        yield run


def shown_counts(page):
    rows = page.locator(".calls tbody tr").all()
    cells = [row.locator("td").all_inner_texts()[3:5] for row in rows]
    return [[int(cell.replace(",", "")) for cell in pair] for pair in cells]


@pytest.mark.parametrize("client", sweep(CLIENTS, 1))
def test_a_counter_under_a_heading_is_shown_as_the_cause(run, client):
    page, counts = run(client, "counter")
    expect(page.locator(".findings .row")).to_have_text(["Progress › Tasks done"])

    page.locator(".findings .row").click()
    line = next(n for n, text in enumerate(APP.read_text().splitlines(), 1) if "Tasks done" in text)
    expect(page.locator(".verdict")).to_contain_text("A number changed in “Progress")
    expect(page.locator(".location")).to_have_text(f"tool_loop.py:{line} in build_system")

    page.get_by_role("link", name="Open the conversation").click()
    assert shown_counts(drawn(page)) == counts
    expect(page.locator(".sources .drifts a")).to_have_text(["Progress"])
    timeline = json.loads(page.locator(".chart").get_attribute("data-view"))["timeline"]
    later_calls = {row["name"]: row["cells"][1:] for row in timeline["rows"]}
    assert later_calls == {"tools": "rrrr", "Role": "rrrr", "Progress": "cccc", "Style": "llll"}


@pytest.mark.parametrize("client", sweep(CLIENTS[::-1], 1))
def test_without_the_counter_there_is_no_finding(run, client):
    page, counts = run(client, "steady")
    expect(page.locator("h1")).to_have_text("Nothing was lost to cache misses.")
    expect(page.get_by_text("No findings.")).to_be_visible()

    page.get_by_role("link", name="Conversations").click()
    page.locator(".row").click()
    assert shown_counts(drawn(page)) == counts
