"""The same traffic in each kind of file."""

import base64
import json

from google.protobuf.json_format import MessageToDict

from tests.collector.ingest.emitters.emitted import export


def lines(values):
    return "".join(f"{json.dumps(value)}\n" for value in values)


def bodies(record):
    return [json.loads(record[key]) for key in ("request_body", "response_body")]


def plain(records):
    return [dict(zip(("request", "response"), bodies(r), strict=True)) for r in records]


def entry(record):
    packed = base64.b64encode(record["response_body"].encode()).decode()
    return {
        "startedDateTime": record["time"],
        "time": 850.5,
        "request": {
            "method": "POST",
            "url": record["url"],
            "headers": [{"name": "X-Api-Key", "value": "dummy-credential"}],
            "postData": {"mimeType": "application/json", "text": record["request_body"]},
        },
        "response": {"status": 200, "content": {"text": packed, "encoding": "base64"}},
    }


def archive(records):
    page = entry(records[0])
    page["request"] = {"method": "GET", "url": "http://127.0.0.1/logo.svg"}
    preflight = page | {"request": {"method": "OPTIONS", "url": records[0]["url"]}}
    return {"log": {"version": "1.2", "entries": [page, *map(entry, records), preflight]}}


def otlp_json(spans, scope="tracer", *, hex_ids=True):
    document = MessageToDict(export(spans, scope))
    written = document["resourceSpans"][0]["scopeSpans"][0]["spans"]
    for fields, span in zip(written, spans, strict=True):
        if hex_ids:
            fields |= {"traceId": span.trace_id.hex(), "spanId": span.span_id.hex()}
    return document
