"""Keeps every test, and each process that it starts, away from real accounts and settings."""

import gc
import os
import socket
import sysconfig
import traceback

import pytest

from cachewhy.host.guard import guard
from cachewhy.source_index import modules
from testbed.llama import find_llama_server, llama_server
from tests.support.checkout import ROOT

pytest_plugins = ["tests.support.analyze", "tests.support.databases", "tests.support.sdk"]

FOREIGN_PREFIXES = ("CACHEWHY_", "OTEL_", "OPENAI_", "ANTHROPIC_")
OFFLINE = {
    "OPENAI_API_KEY": "dummy",
    "ANTHROPIC_API_KEY": "dummy",
    "ANTHROPIC_OPEN_TELEMETRY": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


def pytest_collection_finish():
    """Otherwise the garbage collector would go through every library again and again."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI a skipped test fails, since it would hide a broken set-up."""
    report = yield
    if report.skipped and os.environ.get("CI", "").lower() == "true":
        report.outcome, report.longrepr = "failed", report.longrepr[2]
    return report


@pytest.fixture(scope="session")
def nowhere():
    """A loopback URL that refuses connections. The port is held, so nothing else can take it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory, nowhere):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(FOREIGN_PREFIXES)]:
            patch.delenv(name)
        for name, value in OFFLINE.items():
            patch.setenv(name, value)
        for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "CACHEWHY_ENDPOINT"):
            patch.setenv(name, nowhere)
        patch.setenv("no_proxy", "127.0.0.1,localhost", prepend=",")
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="module", autouse=True)
def small_application(request):
    """The SDK takes one file of tests for the application, or each `instrument()` would read all.

    It also passes over the installed libraries. Programs that the tests start see everything.
    """
    others = sysconfig.get_path("purelib"), str(ROOT / "tests"), str(ROOT / "testbed")
    own, may_write = str(request.path), modules._may_write_prompts

    def is_read(names, path):
        return (path == own or not path.startswith(others)) and may_write(names, path)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(modules, "_may_write_prompts", is_read)
        yield


@pytest.fixture(scope="module")
def engine():
    """The URL of a real llama-server."""
    if not find_llama_server():
        pytest.skip("llama-server is not installed. Put it on PATH or set LLAMA_SERVER.")
    with llama_server() as url:
        yield url


# Not for the session: Playwright's event loop would get in the way of asyncio tests.
@pytest.fixture(scope="module")
def browser():
    from tests.support.browser import chromium  # The stacks' environment has no Playwright.

    with chromium() as browser:
        yield browser


@pytest.fixture(autouse=True)
def absorbed():
    """Fails a test in which the SDK absorbed a failure. A test that expects one clears the list."""
    errors = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(guard, "absorb", errors.append)
        yield errors
    if errors:
        failure = "".join(traceback.format_exception(errors[0]))
        pytest.fail(f"The SDK absorbed a failure of its own:\n{failure}", pytrace=False)
