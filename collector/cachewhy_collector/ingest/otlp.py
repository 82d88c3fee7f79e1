"""Decodes an OTLP export request, in protobuf or JSON, into calls."""

import base64
import zlib
from collections.abc import Callable, Iterable
from gzip import BadGzipFile, GzipFile
from io import BytesIO
from typing import Any

import msgspec
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from msgspec import Struct
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from cachewhy.model import span as codec
from cachewhy.model.call import Call
from cachewhy.model.outline import Outlines
from cachewhy_collector.ingest import density, provenance
from cachewhy_collector.ingest.emitters import facts
from cachewhy_collector.ingest.emitters.reader import SpanReader
from cachewhy_collector.ingest.emitters.span import OtherSpan
from cachewhy_collector.ingest.refusal import Refusal
from cachewhy_collector.store.ids import call_id

PROTOBUF, JSON = "application/x-protobuf", "application/json"
MAX_BODY_BYTES = 64 * 2**20
MAX_FIELDS = 2_000_000
# The year 2200. Later times are a sender's mistake, and would not fit an id.
_LATEST_NS = 7_258_118_400 * 10**9
_SCALARS = ("string_value", "int_value", "double_value", "bool_value")
# What parsing a body of the wrong shape raises.
_UNREADABLE = (
    DecodeError, json_format.ParseError, ValueError, TypeError, AttributeError, OverflowError,
    RecursionError, IndexError,
)  # fmt: skip

# Gives the reader of other emitters' spans, and is not called until one comes.
GetReader = Callable[[], SpanReader]


class Decoded(Struct):
    calls: list[tuple[Call, Outlines]] = []
    # The reason for each span that was rejected.
    rejected: list[str] = []
    # By the id of the call, so that an import can send a span on as the same one.
    span_ids: dict[str, bytes] = {}


def too_large() -> Refusal:
    return Refusal(413, f"The body is over the limit of {MAX_BODY_BYTES // 2**20} MiB.")


def read(body: bytes, content_type: str, encoding: str, others: GetReader) -> Decoded:
    return calls(_parse(_decompress(body, encoding), content_type), others)


def calls(request: ExportTraceServiceRequest, others: GetReader) -> Decoded:
    """Spans that are not LLM calls are accepted and ignored."""
    decoded = Decoded()
    for resource_spans in request.resource_spans:
        resource = {"service.name": "unknown"} | _values(resource_spans.resource.attributes)
        for scope, span in ((s.scope, x) for s in resource_spans.scope_spans for x in s.spans):
            attributes = _values(span.attributes)
            try:
                if codec.FORMAT in attributes:
                    fields = _place(span) | provenance.fields(attributes)
                    decoded.calls.append(codec.read(resource | attributes, **fields))
                elif facts.is_llm_call(other := _other(span, scope, resource | attributes)):
                    decoded.calls.append(others().call(other, **_place(span)))
                else:
                    continue
                decoded.span_ids[decoded.calls[-1][0].id] = span.span_id
            except ValueError as error:
                decoded.rejected.append(f"span {span.span_id.hex()[:32]}: {error}")
    return decoded


def _other(span: Span, scope: InstrumentationScope, attributes: dict[str, Any]) -> OtherSpan:
    return OtherSpan(
        name=span.name,
        attributes=attributes,
        scope=scope.name,
        scope_version=scope.version,
        failed=span.status.code == Status.STATUS_CODE_ERROR,
        dropped_attributes=span.dropped_attributes_count > 0,
    )


def _place(span: Span) -> dict[str, Any]:
    start, end = span.start_time_unix_nano, span.end_time_unix_nano
    if (len(span.trace_id), len(span.span_id)) != (16, 8):
        raise ValueError("its trace id or span id has the wrong length")
    if not 0 < start < _LATEST_NS:
        raise ValueError("its start time is missing or impossible")
    return {
        "id": call_id(start, span.trace_id + span.span_id),
        "trace_id": span.trace_id.hex(),
        "started": start // 1000 / 1e6,
        "duration_seconds": (end - start) / 1e9 if end > start else None,
    }


def _values(attributes: Iterable[KeyValue]) -> dict[str, Any]:
    """An empty string counts as absent."""
    return {
        attribute.key: value
        for attribute in attributes
        if (value := _value(attribute.value)) is not None and value != ""
    }


def _value(value: AnyValue) -> Any:
    if (kind := value.WhichOneof("value")) in _SCALARS:
        return getattr(value, str(kind))
    if kind == "array_value":
        return [_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return {pair.key: _value(pair.value) for pair in value.kvlist_value.values}
    return None


def _decompress(body: bytes, encoding: str) -> bytes:
    if encoding in ("", "identity"):
        return body
    if encoding not in ("gzip", "deflate"):
        raise Refusal(415, "The content encoding must be gzip, deflate or none.")
    try:
        plain = _gunzip(body) if encoding == "gzip" else _inflate(body)
    except (zlib.error, BadGzipFile, EOFError) as error:
        raise Refusal(400, f"The body is not valid {encoding}: {error}.") from error
    if len(plain) > MAX_BODY_BYTES:
        raise too_large()
    return plain


def _gunzip(body: bytes) -> bytes:
    return GzipFile(fileobj=BytesIO(body)).read(MAX_BODY_BYTES + 1)


def _inflate(body: bytes) -> bytes:
    inflater = zlib.decompressobj()
    plain = inflater.decompress(body, MAX_BODY_BYTES + 1)
    if body and not inflater.eof and len(plain) <= MAX_BODY_BYTES:
        raise EOFError("it ends early")
    return plain


def from_file(document: dict[str, Any]) -> ExportTraceServiceRequest:
    """Also takes what protobuf's own printer and Tempo write, base64 ids and all."""
    try:
        export = {"resourceSpans": document.get("resourceSpans") or document.get("batches") or []}
        for resource in export["resourceSpans"]:
            for scope in resource.pop("instrumentationLibrarySpans", ()):  # Before OTLP 0.15.
                scope["scope"] = scope.pop("instrumentationLibrary", None)
                resource.setdefault("scopeSpans", []).append(scope)
        return json_format.ParseDict(
            _with_base64_ids(export, _from_either),
            ExportTraceServiceRequest(),
            ignore_unknown_fields=True,
        )
    except _UNREADABLE as error:
        raise ValueError(f"The OTLP export is malformed: {error}"[:300]) from error


def _parse(body: bytes, content_type: str) -> ExportTraceServiceRequest:
    request = ExportTraceServiceRequest()
    try:
        if _is_too_dense(body, content_type):
            raise Refusal(413, f"The body has over {MAX_FIELDS:,} fields: send smaller batches.")
        if content_type == PROTOBUF:
            request.ParseFromString(body)
        elif content_type == JSON:
            document = _with_base64_ids(msgspec.json.decode(body, type=dict[str, Any]), _from_hex)
            json_format.ParseDict(document, request, ignore_unknown_fields=True)
        else:
            raise Refusal(415, f"The content type must be {PROTOBUF} or {JSON}.")
    except _UNREADABLE as error:
        raise Refusal(400, f"The body is not an OTLP trace export: {error}"[:300]) from error
    return request


def _is_too_dense(body: bytes, content_type: str) -> bool:
    if content_type == PROTOBUF:
        return density.protobuf_exceeds(body, ExportTraceServiceRequest.DESCRIPTOR, MAX_FIELDS)
    return density.json_exceeds(body, MAX_FIELDS)


def _with_base64_ids(document: dict[str, Any], decode: Callable[[Any], bytes]) -> dict[str, Any]:
    """OTLP writes ids in hex, which protobuf's parser would silently misread as base64."""
    for resource in document.get("resourceSpans") or ():
        for scope in resource.get("scopeSpans") or ():
            for span in scope.get("spans") or ():
                for unused in ("parentSpanId", "links", "events"):
                    span.pop(unused, None)
                for field in ("traceId", "spanId"):
                    span[field] = base64.b64encode(decode(span.get(field))).decode()
    return document


def _from_hex(id: Any) -> bytes:
    try:
        return bytes.fromhex(id)
    except (TypeError, ValueError):
        return b""  # Rejects this span alone.


def _from_either(id: Any) -> bytes:
    # Neither 8 nor 16 bytes fill their last base64 group.
    return base64.b64decode(id) if str(id).endswith("=") else _from_hex(id)
