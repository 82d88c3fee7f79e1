"""POST /v1/traces, as OTLP senders use it and misuse it."""

import ast
import base64
import gzip
import json
import logging
import re
import socket
import zlib
from pathlib import Path

import httpx2
import msgspec
import pytest
from google.protobuf import json_format
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

import cachewhy
from cachewhy.model import span as codec
from cachewhy.model.call import Caching, Marker, Prompt
from cachewhy.model.outline import Line, Outlines, Section
from cachewhy_collector.ingest import otlp
from testbed.collector import served, span_of
from tests.collector.spans import PROMPT, STARTED, USAGE, good_span, protobuf, section, stored
from tests.support.checkout import ROOT
from tests.support.sdk import PATIENCE_SECONDS

JSON = "application/json"
MANUAL = ROOT / "docs" / "span-format.md"


def with_attribute(key, change):
    """A good span, but for one attribute."""
    values = {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in good_span().attributes}
    return span_of(values | {key: change(values.get(key))}, STARTED)


def as_json(span, **fields):
    """The span as OTLP spells it in JSON, with `fields` replaced."""
    ids = {"traceId": span.trace_id.hex(), "spanId": span.span_id.hex()}
    return json_format.MessageToDict(span) | ids | fields


def json_request(*spans, **fields):
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}], **fields}], **fields})


@pytest.fixture
def collector(sqlite_collector):
    """Decoding is the same on either database."""
    return sqlite_collector


def test_a_protobuf_span_is_stored_as_it_was_sent(open_collector, new_location):
    collector = open_collector(new_location())
    span = good_span(caching=Caching(markers=(Marker(1, 3600),)))
    response = collector.post(protobuf(span))
    assert (response.status_code, response.content) == (200, b"")
    assert response.headers["content-type"] == "application/x-protobuf"
    [call] = stored(collector)
    assert (call.trace_id, call.started, call.duration_seconds) == (span.trace_id.hex(), STARTED, 1)
    assert (call.usage, call.prompt, call.caching.markers) == (USAGE, PROMPT, (Marker(1, 3600),))


@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_json_ids_are_hex_in_either_case(collector, case):
    span = good_span()
    ids = {"traceId": span.trace_id.hex(), "spanId": span.span_id.hex(), "parentSpanId": "ab" * 8}
    body = json_request(as_json(span, **{field: case(id) for field, id in ids.items()}))
    response = collector.post(body, "application/json; charset=utf-8")
    assert (response.status_code, response.json()) == (200, {})
    assert [call.trace_id for call in stored(collector)] == [span.trace_id.hex()]


@pytest.mark.parametrize("spell", [str, int])
def test_json_integers_may_be_strings_or_numbers(collector, spell):
    span = as_json(good_span(), startTimeUnixNano=spell(STARTED * 10**9 + 1000))
    for value in (a["value"] for a in span["attributes"] if "intValue" in a["value"]):
        value["intValue"] = spell(value["intValue"])
    collector.post(json_request(span), JSON)
    assert [(call.usage, call.started) for call in stored(collector)] == [(USAGE, STARTED + 1e-6)]


def test_unknown_json_fields_and_attributes_are_ignored(collector):
    span = as_json(good_span(), novelty={"a": [1]}, kind=3, links=[{"traceId": "ab" * 16}])
    span["attributes"].append({"key": "team", "value": {"arrayValue": {"values": []}}})
    assert collector.post(json_request(span, novelty=1), JSON).json() == {}
    assert len(stored(collector)) == 1


def in_two_members(body):
    return gzip.compress(body[:20]) + gzip.compress(body[20:])


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [("gzip", gzip.compress), ("gzip", in_two_members), ("deflate", zlib.compress)],
)
def test_a_compressed_body_is_read(collector, encoding, compress):
    collector.post(compress(protobuf(good_span())), content_encoding=encoding)
    assert len(stored(collector)) == 1


def test_an_empty_export_succeeds(collector):
    assert collector.post(b"").status_code == collector.post("{}", JSON).status_code == 200


def test_the_stock_exporter_is_a_client(collector, ask, caplog):
    provider = TracerProvider(shutdown_on_exit=False)
    with served(collector.path) as (_, url):
        for compression in Compression:
            exporter = OTLPSpanExporter(f"{url}/v1/traces", compression=compression)
            provider.add_span_processor(SimpleSpanProcessor(exporter))
        cachewhy.instrument(service="shop", tracer_provider=provider, hash_key="k" * 16)
        try:
            ask()
            assert cachewhy.flush(PATIENCE_SECONDS)
        finally:
            cachewhy.uninstrument()
            provider.shutdown()
    assert [call.prompt.kinds for call in stored(collector)] == ["SU"]
    assert [record for record in caplog.records if record.levelno >= logging.WARNING] == []


def test_a_sender_that_hangs_up_is_no_error(collector):
    with served(collector.path) as (process, url):
        with socket.create_connection(("127.0.0.1", httpx2.URL(url).port)) as sender:
            sender.sendall(b"POST /v1/traces HTTP/1.1\r\nhost: x\r\ncontent-length: 99\r\n\r\nhalf")
        assert httpx2.post(f"{url}/v1/traces", json={}, timeout=60).status_code == 200
        process.terminate()
        assert process.stderr.read() == ""


def test_a_span_sent_twice_counts_once(open_collector, new_location):
    collector, span = open_collector(new_location()), good_span()
    collector.send([span, span])
    collector.settle().post(json_request(as_json(span)), JSON)
    with collector.settle().database.read() as connection:
        counted = connection.exec_driver_sql(
            "SELECT sum(calls) FROM traffic WHERE grain = 1"
        ).scalar()
    assert (len(stored(collector)), counted) == (1, 1)


def test_two_spans_that_differ_only_in_their_ids_count_twice(collector):
    collector.send([good_span(), good_span()])
    assert len(stored(collector)) == 2


def without_span_id():
    span = good_span()
    span.span_id = b""
    return span


BAD_SPANS = {
    "no span id": without_span_id(),
    "no start time": good_span(started=0),
    "a start in the year 2500": good_span(started=16_725_225_600),
    "a negative count": with_attribute("gen_ai.usage.input_tokens", lambda _: -1),
    "a count as text": with_attribute("gen_ai.usage.input_tokens", lambda _: "many"),
    "a wait that is not a number": good_span(first_byte_seconds=float("nan")),
    "a later format version": with_attribute(codec.PROMPT, lambda packed: f"2{packed[1:]}"),
    "a packed value that is noise": with_attribute(codec.PROMPT, lambda _: "1:bm9pc2U=."),
    "a packed value that is a number": with_attribute(codec.PROMPT, lambda _: 7),
    "an unknown kind of segment": good_span(prompt=Prompt((1,), "?", (1,))),
    "a marker beyond the prompt": good_span(caching=Caching(markers=(Marker(3),))),
    "an unsigned hash": good_span(Outlines({2**63: ()})),
    "one hash for a segment and a section": good_span(Outlines({33: (33,)}, {33: section()})),
    "a section under another's hash": good_span(Outlines({11: (34,)}, {34: section()})),
    "a negative size": good_span(Outlines({11: (33,)}, {33: section(line_size=-1)})),
}


@pytest.mark.parametrize("fault", BAD_SPANS)
def test_a_bad_span_is_rejected_and_its_batch_is_kept(collector, fault):
    outlined = good_span(Outlines({11: (33,)}, {33: section()}))
    response = collector.post(protobuf(good_span(), BAD_SPANS[fault], outlined))
    outcome = ExportTraceServiceResponse.FromString(response.content).partial_success
    assert (response.status_code, outcome.rejected_spans, len(stored(collector))) == (200, 1, 2)
    assert outcome.error_message.startswith(f"span {BAD_SPANS[fault].span_id.hex()}: ")


def test_a_json_id_in_base64_rejects_only_its_span(collector):
    bad = as_json(good_span(), traceId=base64.b64encode(b"\xff" * 16).decode())
    response = collector.post(json_request(bad, as_json(good_span())), JSON)
    assert (response.json()["partialSuccess"]["rejectedSpans"], len(stored(collector))) == ("1", 1)


def test_other_emitters_spans_are_accepted_and_ignored(collector):
    foreign = span_of({"service.name": "shop", "http.request.method": "GET"}, STARTED)
    collector.send([foreign, good_span()])
    assert len(stored(collector)) == 1


def test_a_span_without_a_service_is_kept_as_unknown(collector):
    collector.send([with_attribute("service.name", lambda _: "")])
    assert len(collector.calls("unknown")) == 1


@pytest.mark.parametrize("length", [1, 2, 24, -1])
def test_a_packed_value_that_was_cut_short_keeps_its_counts(collector, length):
    collector.send([with_attribute(codec.PROMPT, lambda packed: packed[:length])])
    [kept] = collector.settle().calls()
    assert (kept.call.usage, kept.call.prompt.kinds, kept.verdict.lost_tokens) == (USAGE, "", 0)


@pytest.mark.parametrize(
    ("status", "body", "headers"),
    [
        (400, b"\xff\xff\xff", {}),
        (400, b"plain", {"content_encoding": "gzip"}),
        (400, gzip.compress(protobuf(good_span()))[:-9], {"content_encoding": "gzip"}),
        (400, zlib.compress(protobuf(good_span()))[:-2], {"content_encoding": "deflate"}),
        (415, b"", {"content_encoding": "zstd"}),
    ],
    ids=["noise", "not gzip", "cut gzip", "cut deflate", "zstd"],
)
def test_an_unreadable_body_is_refused_with_a_reason(collector, status, body, headers):
    response = collector.post(body, **headers)
    assert (response.status_code, stored(collector)) == (status, [])
    assert Status.FromString(response.content).message.startswith("The ")


@pytest.mark.parametrize(
    "body",
    ["", "[]", "{", '{"resourceSpans": 1}', '{"resourceSpans": [1]}', '{"a":' * 100_000],
    ids=lambda body: body[:24],
)
def test_json_of_the_wrong_shape_is_refused_in_json(collector, body):
    response = collector.post(body, JSON)
    assert response.status_code == 400
    assert response.json()["message"].startswith("The body is not an OTLP trace export")


def test_another_content_type_is_refused(collector):
    assert collector.post("{}", "text/plain").status_code == 415


@pytest.mark.parametrize(
    ("encoding", "compress"), [("", bytes), ("gzip", in_two_members), ("deflate", zlib.compress)]
)
def test_the_size_limit_holds_before_and_after_decompression(
    collector, monkeypatch, encoding, compress
):
    body = protobuf(*[good_span()] * 20)
    statuses = []
    for limit in (len(body) - 1, len(body)):
        monkeypatch.setattr(otlp, "MAX_BODY_BYTES", limit)
        statuses.append(collector.post(compress(body), content_encoding=encoding).status_code)
    assert statuses == [413, 200]


def test_the_example_in_the_manual_is_what_the_manual_says(collector):
    prompt, outlines, request = re.findall(r"```\w+\n(.*?)```", MANUAL.read_text(), re.DOTALL)[-3:]
    assert collector.post(request, JSON).json() == {}
    packed = re.findall(r'"1:(.*)\."', request)
    assert [msgspec.msgpack.decode(base64.b64decode(value)) for value in packed] == [
        ast.literal_eval(prompt),
        ast.literal_eval(outlines),
    ]
    assert [call.prompt for call in stored(collector)] == [Prompt((11, 22), "SU", (7012, 52))]


def test_the_manual_names_every_attribute_and_packed_field():
    source = Path(codec.__file__).read_text()
    names = re.findall(r'"((?:cachewhy|gen_ai|server|service|error|deployment)\.[\w.]+)"', source)
    names += [name for kind in (Caching, Section, Line) for name in kind.__struct_fields__]
    assert "cachewhy.prompt" in names
    assert [name for name in names if f"`{name}`" not in MANUAL.read_text()] == []
