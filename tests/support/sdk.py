"""Fixtures and real clients for testing the SDK from the outside."""

import subprocess
import sys
import textwrap
from types import SimpleNamespace

import httpx2
import pytest

import cachewhy
from testbed.otlp_sink import OtlpSink
from tests.support.stub_provider import StubProvider

PATIENCE_SECONDS = 30

_PRELUDE = """
import os, sys
import cachewhy
from cachewhy.export import worker

# On a busy machine, the usual wait at exit may end before the calls are sent.
USUAL_EXIT_SECONDS, worker.EXIT_SECONDS = worker.EXIT_SECONDS, 30

def ask(model="stub", library="httpx2"):
    body = {"model": model, "messages": [{"role": "system", "content": "Be brief."}]}
    return __import__(library).post(os.environ["CHAT_URL"], json=body, verify=False)
"""


@pytest.fixture
def stub_provider():
    with StubProvider() as provider:
        yield provider


@pytest.fixture
def otlp_sink():
    with OtlpSink() as sink:
        yield sink
        sink.released.set()
        cachewhy.uninstrument()


@pytest.fixture
def exported(otlp_sink):
    """Turns the SDK on. Call it for every span exported so far."""
    cachewhy.instrument(service="shop", endpoint=otlp_sink.url)

    def spans():
        assert cachewhy.flush(PATIENCE_SECONDS)
        return otlp_sink.spans

    return spans


@pytest.fixture
def ask(stub_provider):
    """Makes one chat call with no vendor's client."""
    with httpx2.Client(base_url=stub_provider.url, verify=False) as client:

        def call(system="Be brief.", user="Hi", model="stub"):
            messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
            return client.post("/v1/chat/completions", json={"model": model, "messages": messages})

        yield call


@pytest.fixture
def run_program(stub_provider, otlp_sink, tmp_path, monkeypatch):
    """Runs code in a new process, where `ask()` makes a call and the collector is `otlp_sink`."""
    monkeypatch.setenv("CACHEWHY_ENDPOINT", otlp_sink.url)
    monkeypatch.setenv("CHAT_URL", f"{stub_provider.url}/v1/chat/completions")
    for name, path in (("OPENAI_BASE_URL", "/v1"), ("ANTHROPIC_BASE_URL", "")):
        monkeypatch.setenv(name, stub_provider.url + path)

    def run(code, status=0):
        program = tmp_path / "program.py"
        program.write_text(_PRELUDE + textwrap.dedent(code))
        command = [sys.executable, "-W", "ignore::DeprecationWarning", program]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=90)
        assert done.returncode == status, done.stderr
        return SimpleNamespace(printed=done.stdout.strip(), logged=done.stderr.splitlines())

    return run
