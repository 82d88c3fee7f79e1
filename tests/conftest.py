"""Keeps every test, and each process that it starts, away from real accounts and settings."""

import os
import socket
import traceback

import pytest

from cachewhy.host.guard import guard
from testbed.llama import find_llama_server, llama_server
from tests.support.programs import skip_or_fail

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


@pytest.fixture(scope="module")
def engine():
    """The URL of a real llama-server."""
    if not find_llama_server():
        skip_or_fail("llama-server is not installed. Put it on PATH or set LLAMA_SERVER.")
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
