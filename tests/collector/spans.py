"""Spans to send, and what became of them."""

import random

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from sqlalchemy import func, select
from sqlmodel import SQLModel

from cachewhy.model import span as codec
from cachewhy.model.call import Call, Prompt, Usage
from cachewhy.model.outline import Capture, Line, Outlines, Section
from cachewhy_collector.store.sums import gaps
from testbed import fleet
from testbed.collector import export_request, span_of, spans_of
from testbed.scenarios.scene import Scene
from testbed.traffic.targets import OPENAI

DAY = 86_400
STARTED = 1_790_000_000
USAGE = Usage(2000, 1500, 0, 12)
PROMPT = Prompt((11, -22), "SU", (7000, 40))


def section(hash=33, size=10, line_size=10):
    return Section(hash, size, 44, "paragraph", (Line(1, line_size, 2, 3),), 4)


def good_span(outlines=None, started=STARTED, service="shop", duration=1, **fields):
    fields = {"format": "openai-chat", "model": "stub", "usage": USAGE, "prompt": PROMPT} | fields
    attributes = codec.attributes(Call(**fields), outlines or Outlines())
    return span_of({"service.name": service} | attributes, started, duration)


def drifting(calls=6, started=STARTED, service="shop", capture=Capture.NAMES):
    """One conversation, whose task list changes with every call."""
    scene = Scene(random.Random(0), OPENAI, "markdown")
    scene.recorder.now = started
    chat = scene.chat(step_tokens=50)
    chat.title = str
    for _ in range(calls):
        chat.show("Tasks", [scene.writer.phrase()], at=0)
        scene.send(chat.step())
    return spans_of(scene.records, service, capture)


def fleet_spans(rate, seconds, **options):
    """In the order they arrive."""
    sent = fleet.export(fleet.traffic(rate, seconds, hosts=5, late=0.05, **options)).plain
    return list(ExportTraceServiceRequest.FromString(sent).resource_spans[0].scope_spans[0].spans)


def protobuf(*spans):
    return export_request(spans).SerializeToString()


def rejections(collector, *spans):
    response = collector.post(protobuf(*spans))
    assert response.status_code == 200
    return ExportTraceServiceResponse.FromString(response.content).partial_success


def stored(collector):
    return [stored.call for stored in collector.calls()]


def gaps_of(collector, first_minute=0, last_minute=2**30):
    with collector.database.read() as connection:
        return gaps.within(connection, None, first_minute, last_minute)


def tables_with(collector, service):
    """How many rows each table has of the service, if any."""
    tables = [table for table in SQLModel.metadata.tables.values() if "service" in table.c]
    with collector.database.read() as connection:
        counts = {
            table.name: connection.scalar(select(func.count()).where(table.c.service == service))
            for table in tables
        }
    return {name: count for name, count in counts.items() if count}
