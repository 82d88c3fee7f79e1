"""These tests need the `stacks` dependency group: run them with `make test-stacks`."""

import os
import sys

import pytest

import cachewhy
from tests.support.clouds import Clouds
from tests.support.sdk import PATIENCE_SECONDS

# Some of the libraries read these as they are imported, which is before any fixture runs.
for name in [n for n in os.environ if n.startswith(("AWS_", "AZURE_", "GEMINI_", "GOOGLE_"))]:
    del os.environ[name]
os.environ.update(
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    AWS_EC2_METADATA_DISABLED="true",
    LANGCHAIN_TRACING_V2="false",
    LANGSMITH_TRACING="false",
    LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    LITELLM_MODE="PRODUCTION",
)

_foreign_hosts = []


def _refuse_foreign_hosts(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", b"127.0.0.1"):
        _foreign_hosts.append(arguments[0])
        raise OSError(f"These tests stay on loopback, and {arguments[0]} is not.")


sys.addaudithook(_refuse_foreign_hosts)


@pytest.fixture(autouse=True)
def stays_on_loopback():
    """A library that reports home would swallow the error, so the test fails here."""
    yield
    assert _foreign_hosts == []


@pytest.fixture(scope="module")
def small_application():
    """Here the libraries are what is tested, so the SDK sees them all."""


@pytest.fixture
def clouds():
    with Clouds() as stub:
        yield stub


@pytest.fixture
def exported(otlp_sink):
    """Without names, which would have every test index all these libraries' code."""
    cachewhy.instrument(endpoint=otlp_sink.url, capture="hashes")

    def spans():
        assert cachewhy.flush(PATIENCE_SECONDS)
        return otlp_sink.spans

    return spans


@pytest.fixture
def observe(clouds, otlp_sink):
    """Runs a function without the SDK and with it, and gives its result and the calls seen."""

    def twice(function):
        plain = function()
        sent = [(request.path, request.body) for request in clouds.requests]
        clouds.requests.clear()
        cachewhy.instrument(endpoint=otlp_sink.url, capture="hashes")
        assert function() == plain
        assert [(request.path, request.body) for request in clouds.requests] == sent
        assert cachewhy.flush(PATIENCE_SECONDS)
        return plain, otlp_sink.calls

    return twice
