"""Plants secrets wherever an application has them, then searches all that leaves it."""

import base64
import hashlib
import json
import re
import secrets
from contextlib import nullcontext, suppress
from types import SimpleNamespace

import anthropic
import msgspec
import openai
import pytest
import xxhash
from opentelemetry.sdk.trace import TracerProvider

import cachewhy
from cachewhy.fingerprint.fingerprinter import Fingerprinter
from cachewhy.model.exchange import Exchange
from cachewhy.model.outline import Capture
from cachewhy.settings import Settings, hash_key
from testbed.collector import Collector
from testbed.proxy import proxy_process
from tests.support.grpc_sink import GrpcSink
from tests.support.sdk import PATIENCE_SECONDS

PLACES = (
    "user", "assistant", "result", "arguments", "description", "system", "heading", "tag", "key",
    "declared", "cache_key", "user_id", "query", "header", "api_key", "hash_key", "host",
)  # fmt: skip
CALLS = 6


@pytest.fixture
def planted():
    """Made at run time, because text that stands in the application's code may be named."""
    letters = "bcdfghjklmnpqrstvwxz"
    words = {place: "".join(secrets.choice(letters) for _ in range(20)) for place in PLACES}
    return SimpleNamespace(**words)


def converse(url, planted):
    """A plain and a streamed call to each API, in the middle of a tool loop."""
    system = (
        f"# House rules\nThe customer's card is {planted.system}.\n\n"
        f"## Notes about {planted.heading}\n{planted.key}: allergic\n\n"
        f"## {planted.heading}\n<{planted.tag}>\nA regular.\n</{planted.tag}>\n\n"
    ) + cachewhy.source("orders", f"Ordered {planted.declared} twice.")
    arguments, schema = {"name": planted.arguments}, {"type": "object", "properties": {}}
    tool = {"name": "look_up", "description": f"Looks up {planted.description}."}
    call = {"name": "look_up", "arguments": json.dumps(arguments)}
    opening = [
        {"role": "user", "content": f"# {planted.user}\nI am {planted.user}."},
        {"role": "assistant", "content": f"Hello, {planted.assistant}."},
    ]
    use = {"type": "tool_use", "id": "c1", "name": "look_up", "input": arguments}
    result = {"type": "tool_result", "tool_use_id": "c1", "content": planted.result}
    messages = {
        "max_tokens": 9,
        "system": system,
        "tools": [{**tool, "input_schema": schema}],
        "metadata": {"user_id": planted.user_id},
        "messages": [
            *opening,
            {"role": "assistant", "content": [use]},
            {"role": "user", "content": [result]},
        ],
    }
    routed = {"prompt_cache_key": planted.cache_key, "user": planted.user_id}
    chat = routed | {
        "tools": [{"type": "function", "function": {**tool, "parameters": schema}}],
        "messages": [
            {"role": "system", "content": system},
            *opening,
            {"role": "assistant", "tool_calls": [{"id": "c1", "function": call}]},
            {"role": "tool", "tool_call_id": "c1", "content": planted.result},
        ],
    }
    responses = routed | {
        "instructions": system,
        "tools": [{"type": "function", **tool, "parameters": schema}],
        "input": [
            *opening,
            {"type": "function_call", "call_id": "c1", **call},
            {"type": "function_call_output", "call_id": "c1", "output": planted.result},
        ],
    }
    options = {
        "api_key": planted.api_key,
        "default_query": {"key": planted.query},
        "default_headers": {"x-tenant": planted.header},
        "max_retries": 0,
    }
    with (
        anthropic.Anthropic(base_url=url, **options) as claude,
        openai.OpenAI(base_url=f"{url}/v1", **options) as gpt,
    ):
        apis = (claude.messages, messages), (gpt.chat.completions, chat), (gpt.responses, responses)
        for api, request in apis:
            for stream in (False, True):
                with suppress(anthropic.BadRequestError, openai.BadRequestError):
                    list(api.create(model="stub", stream=stream, **request))


def host_telemetry(secret, url):
    return {
        "OTEL_EXPORTER_OTLP_ENDPOINT": url,
        "OTEL_EXPORTER_OTLP_HEADERS": f"authorization={secret}",
        "OTEL_EXPORTER_OTLP_TRACES_HEADERS": f"x-team={secret}",
        "OTEL_RESOURCE_ATTRIBUTES": f"owner={secret}",
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": url,
        "OTEL_EXPORTER_OTLP_COMPRESSION": "deflate",
        "OTEL_EXPORTER_OTLP_TIMEOUT": "0.000001",
        "OTEL_EXPORTER_OTLP_INSECURE": "false",
        "OTEL_EXPORTER_OTLP_TRACES_CERTIFICATE": "missing.pem",
        "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE": "missing.pem",
        "OTEL_PYTHON_EXPORTER_OTLP_HTTP_CREDENTIAL_PROVIDER": "missing",
        "OTEL_PYTHON_EXPORTER_OTLP_GRPC_CREDENTIAL_PROVIDER": "missing",
        "OTEL_EXPERIMENTAL_RESOURCE_DETECTORS": "process,os,host",
        "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": "24",
        "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT": "24",
        "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT": "2",
        "OTEL_TRACES_SAMPLER": "always_off",
    }


@pytest.fixture(params=["http", "grpc"])
def sink(request, otlp_sink):
    with GrpcSink() if request.param == "grpc" else nullcontext(otlp_sink) as sink:
        yield sink
        cachewhy.uninstrument()


@pytest.fixture(params=["plain", "host_telemetry", "provider_error"])
def traffic(request, planted, stub_provider, sink, nowhere, monkeypatch):
    """The sink, after an application full of secrets has exported its calls to it."""
    if request.param == "host_telemetry":
        for name, value in host_telemetry(planted.host, nowhere).items():
            monkeypatch.setenv(name, value)
    if request.param == "provider_error":
        stub_provider.statuses = [400] * CALLS
    cachewhy.instrument(service="shop", endpoint=sink.url, hash_key=planted.hash_key)
    with TracerProvider(shutdown_on_exit=False).get_tracer("host").start_as_current_span("turn"):
        converse(stub_provider.url, planted)
    assert cachewhy.flush(PATIENCE_SECONDS)
    assert [call.prompt.kinds[-4:] for call in sink.calls] == ["UACR"] * CALLS
    return sink


def exported_bytes(sink):
    """Every request's line, headers and body, and each packed attribute unpacked."""
    wire = [f"{r.path}\n{r.headers}".encode() + r.body for r in sink.requests]
    values = [str(value) for received in sink.spans for value in received.attributes.values()]
    packed = [match[1] for value in values if (match := re.fullmatch(r"\d+:(.*)\.", value))]
    return b"\n".join([*wire, *map(base64.b64decode, packed)])


def found(planted, data):
    # Half a secret is enough, in case it was cut short.
    return {place for place, word in vars(planted).items() if word[:10].encode() in data.lower()}


def test_no_secret_is_exported_or_logged(traffic, planted, caplog):
    data = exported_bytes(traffic)
    assert found(planted, data) == set()
    assert b"look_up" in data
    assert b"orders" in data
    assert caplog.get_records("setup") == []


def database_bytes(sink, folder):
    """The files of a collector that was sent the sink's requests, with the log still beside it."""
    collector = Collector(folder / "calls.db")
    for request in sink.requests:
        assert collector.post(request.body).status_code == 200
    assert [bool(stored.verdict) for stored in collector.settle().calls()] == [True] * CALLS
    data = b"\n".join((folder / name).read_bytes() for name in ("calls.db", "calls.db-wal"))
    collector.database.close()
    return data


def test_no_secret_reaches_the_database(traffic, planted, tmp_path):
    data = database_bytes(traffic, tmp_path)
    assert found(planted, data) == set()
    assert b"look_up" in data


def test_the_hashes_level_exports_no_name_either(planted, stub_provider, otlp_sink):
    cachewhy.instrument(endpoint=otlp_sink.url, capture="hashes")
    converse(stub_provider.url, planted)
    assert cachewhy.flush(PATIENCE_SECONDS)
    data = exported_bytes(otlp_sink)
    assert (len(otlp_sink.spans), found(planted, data)) == (CALLS, set())
    assert not re.search(rb"look_up|orders|House rules|test_privacy", data)


def test_the_text_level_keeps_prompt_text_and_no_credential(
    planted, stub_provider, otlp_sink, tmp_path
):
    cachewhy.instrument(
        service="shop", endpoint=otlp_sink.url, capture="text", hash_key=planted.hash_key
    )
    converse(stub_provider.url, planted)
    assert cachewhy.flush(PATIENCE_SECONDS)
    outlined = {"user", "arguments", "description", "system", "heading", "tag", "key", "declared"}
    assert found(planted, exported_bytes(otlp_sink)) == outlined
    assert found(planted, database_bytes(otlp_sink, tmp_path)) == outlined


def test_telemetry_set_before_the_process_starts_changes_nothing(
    planted, run_program, sink, nowhere, monkeypatch
):
    for name, value in host_telemetry(planted.host, nowhere).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    result = run_program(f"cachewhy.instrument(endpoint={sink.url!r}); ask()")
    [received] = sink.spans
    assert {name for name in received.resource if "telemetry.sdk" not in name} == {"service.name"}
    assert (received.call.prompt.kinds, result.logged) == ("S", [])
    assert found(planted, exported_bytes(sink)) == set()


CUSTOMERS_FILES = """
from pathlib import Path

cachewhy.instrument()
system = Path("prompts/system.md").read_text().format(tasks="- none")
for folder in ("prompts", "templates", "uploads"):
    for path in sorted(Path(folder).rglob("*.*")):
        if path.stem != "system":
            system += path.read_text().format(tasks="- none")
body = {"model": "stub", "messages": [{"role": "system", "content": system}]}
__import__("httpx2").post(os.environ["CHAT_URL"], json=body)
"""


@pytest.mark.parametrize("through", ["sdk", "proxy"])
def test_a_customers_file_gives_away_neither_its_name_nor_its_headings(
    through, planted, run_program, stub_provider, otlp_sink, tmp_path, monkeypatch
):
    theirs = f"\n\n## {planted.heading}\n{planted.key}: {{tasks}}\n"
    files = {"prompts/system.md": "## Task list\n{tasks}"}
    for folder in ("prompts", "templates", "uploads", f"templates/{planted.user_id}"):
        files |= {f"{folder}/{planted.user}{end}": theirs for end in (".md", ".j2", "_prompt.txt")}
    for file, text in files.items():
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_text(text)
    if through == "sdk":
        run_program(CUSTOMERS_FILES)
    else:
        (tmp_path / "app.py").write_text(CUSTOMERS_FILES)
        with proxy_process(stub_provider.url, otlp_sink.url, "--code", tmp_path) as proxy:
            monkeypatch.setenv("CHAT_URL", f"{proxy.url}/v1/chat/completions")
            run_program(CUSTOMERS_FILES.replace("cachewhy.instrument()", ""))
    data = exported_bytes(otlp_sink)
    assert found(planted, data) == set()
    assert b"Task list" in data
    assert b"prompts/system.md" in data


def hashes_in(value):
    """Every number that is too large to be a size or a count."""
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return set().union(*map(hashes_in, value))
    return {value} if isinstance(value, int) and abs(value) > 2**17 else set()


def hashes_under(key, line):
    body = msgspec.json.encode({"model": "stub", "messages": [{"role": "system", "content": line}]})
    exchange = Exchange(url="http://127.0.0.1/v1/chat/completions", request_body=body)
    return hashes_in(msgspec.to_builtins(Fingerprinter(key, Capture.HASHES).call(exchange)))


def unkeyed_hashes(line):
    algorithms = (xxhash.xxh3_64, xxhash.xxh3_128, xxhash.xxh64, hashlib.blake2b, hashlib.sha256)
    texts = (line, f"S{line}", line.split()[-1])
    digests = [algorithm(text.encode()).digest() for algorithm in algorithms for text in texts]
    parts = [part for d in digests for part in (d[:4], d[-4:], d[:8], d[-8:])]
    return {int.from_bytes(part, signed=signed) for part in parts for signed in (False, True)}


def test_only_the_key_lets_a_guess_be_confirmed(ask, exported):
    phone = 5_550_000 + secrets.randbelow(9_999)
    right, wrong = (f"The customer's phone is {number}" for number in (phone, phone + 1))
    ask(system=right)
    [received] = exported()
    seen = hashes_in(msgspec.to_builtins([received.call, received.outlines]))

    assert not seen & unkeyed_hashes(right)
    key_id = received.call.key_id
    for guessed_key in (b"", key_id.encode(), bytes.fromhex(key_id), secrets.token_bytes(32)):
        assert not seen & hashes_under(guessed_key, right)

    key = hash_key.load(Settings.read())
    assert seen >= hashes_under(key, right)
    assert not seen >= hashes_under(key, wrong)
    assert key not in received.otlp.SerializeToString()
