"""Chromium, kept to one loopback server, with everything that goes wrong in it noted."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.programs import require_program

PHONE = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}
_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# On a busy machine, a page may take more than the usual five seconds.
expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    program = require_program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        # Users have the back/forward cache, which Playwright turns off.
        yield playwright.chromium.launch(
            executable_path=program,
            args=_OFFLINE,
            ignore_default_args=["--disable-back-forward-cache"],
        )


@contextmanager
def tab(browser, url, **options):
    """A page for the server at `url`. Fails on a console error or a request to anywhere else."""
    options = {"timezone_id": "UTC", "locale": "en-US"} | options  # And not the machine's.
    with browser.new_context(base_url=url, **options) as context:
        page, faults = context.new_page(), []
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("request", lambda sent: sent.url.startswith(f"{url}/") or faults.append(sent.url))
        yield page
        assert faults == []


def drawn(page):
    """Waits until every chart of the page is drawn."""
    page.wait_for_load_state()
    page.locator("[data-chart]:not([data-drawn])").first.wait_for(state="detached")
    return page
