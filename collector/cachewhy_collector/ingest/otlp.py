"""Decodes an OTLP export request, in protobuf or JSON, into calls."""

import base64
import zlib
from collections.abc import Iterable
from gzip import BadGzipFile, GzipFile
from io import BytesIO
from typing import Any

import msgspec
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from msgspec import Struct
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from cachewhy import span as codec
from cachewhy.call import Call
from cachewhy.outline import Outlines
from cachewhy_collector.store.calls import call_id

PROTOBUF, JSON = "application/x-protobuf", "application/json"
MAX_BODY_BYTES = 64 * 2**20
# The year 2200. Later times are a sender's mistake, and would not fit an id.
_LATEST_NS = 7_258_118_400 * 10**9
_SCALARS = ("string_value", "int_value", "double_value", "bool_value")
# What parsing a body of the wrong shape raises.
_UNREADABLE = (
    DecodeError, json_format.ParseError, ValueError, TypeError, AttributeError, OverflowError,
    RecursionError,
)  # fmt: skip


class Refusal(Exception):
    """The whole request is unusable, and sending it again would not help."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Batch(Struct):
    calls: list[tuple[Call, Outlines]] = []
    # The reason for each span that was rejected.
    rejected: list[str] = []


def too_large() -> Refusal:
    return Refusal(413, f"The body is over the limit of {MAX_BODY_BYTES // 2**20} MiB.")


def read(body: bytes, content_type: str, encoding: str) -> Batch:
    """Spans that are not cachewhy's are accepted and ignored."""
    batch = Batch()
    for resource_spans in _parse(_decompress(body, encoding), content_type).resource_spans:
        resource = {"service.name": "unknown"} | _values(resource_spans.resource.attributes)
        for span in (span for scope in resource_spans.scope_spans for span in scope.spans):
            if codec.FORMAT in (attributes := _values(span.attributes)):
                try:
                    batch.calls.append(_call(span, resource | attributes))
                except ValueError as error:
                    batch.rejected.append(f"span {span.span_id.hex()[:32]}: {error}")
    return batch


def _call(span: Span, attributes: dict[str, Any]) -> tuple[Call, Outlines]:
    start, end = span.start_time_unix_nano, span.end_time_unix_nano
    if (len(span.trace_id), len(span.span_id)) != (16, 8):
        raise ValueError("its trace id or span id has the wrong length")
    if not 0 < start < _LATEST_NS:
        raise ValueError("its start time is missing or impossible")
    return codec.read(
        attributes,
        id=call_id(start, span.trace_id + span.span_id),
        trace_id=span.trace_id.hex(),
        started=start // 1000 / 1e6,
        duration_seconds=(end - start) / 1e9 if end > start else None,
    )


def _values(attributes: Iterable[KeyValue]) -> dict[str, Any]:
    """An empty string counts as absent."""
    found = {}
    for attribute in attributes:
        kind = attribute.value.WhichOneof("value")
        if kind in _SCALARS and (value := getattr(attribute.value, str(kind))) != "":
            found[attribute.key] = value
    return found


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


def _parse(body: bytes, content_type: str) -> ExportTraceServiceRequest:
    request = ExportTraceServiceRequest()
    try:
        if content_type == PROTOBUF:
            request.ParseFromString(body)
        elif content_type == JSON:
            document = _with_base64_ids(msgspec.json.decode(body, type=dict[str, Any]))
            json_format.ParseDict(document, request, ignore_unknown_fields=True)
        else:
            raise Refusal(415, f"The content type must be {PROTOBUF} or {JSON}.")
    except _UNREADABLE as error:
        raise Refusal(400, f"The body is not an OTLP trace export: {error}"[:300]) from error
    return request


def _with_base64_ids(document: dict[str, Any]) -> dict[str, Any]:
    """OTLP writes ids in hex, which protobuf's parser would silently misread as base64."""
    for resource in document.get("resourceSpans") or ():
        for scope in resource.get("scopeSpans") or ():
            for span in scope.get("spans") or ():
                for unused in ("parentSpanId", "links", "events"):
                    span.pop(unused, None)
                for field in ("traceId", "spanId"):
                    span[field] = base64.b64encode(_from_hex(span.get(field))).decode()
    return document


def _from_hex(id: Any) -> bytes:
    try:
        return bytes.fromhex(id)
    except (TypeError, ValueError):
        return b""  # Rejects this span alone.
