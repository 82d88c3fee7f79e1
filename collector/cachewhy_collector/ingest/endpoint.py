"""POST /v1/traces. It answers 200 only once the calls are committed."""

import logging

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from sqlalchemy.exc import OperationalError
from starlette.requests import ClientDisconnect

from cachewhy_collector.ingest import otlp
from cachewhy_collector.store import calls
from cachewhy_collector.store.database import Database

log = logging.getLogger("cachewhy")


def router(database: Database) -> APIRouter:
    routes = APIRouter()

    @routes.post("/v1/traces", summary="Receive spans over OTLP/HTTP", tags=["ingest"])
    async def export(request: Request) -> Response:
        content_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        encoding = request.headers.get("content-encoding", "").strip().lower()
        try:
            body = await _body(request)
            answer = await run_in_threadpool(_store, database, body, content_type, encoding)
        except otlp.Refusal as refusal:
            return _respond(Status(message=str(refusal)), content_type, refusal.status)
        except OperationalError as error:
            log.warning("Cannot store spans: %s.", error.orig)
            response = _respond(Status(message="The database is unavailable."), content_type, 503)
            # Exporters drop a batch at once if they are told to wait past their deadline.
            response.headers["retry-after"] = "1"
            return response
        return _respond(answer, content_type, 200)

    return routes


async def _body(request: Request) -> bytes:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > otlp.MAX_BODY_BYTES:
                raise otlp.too_large()
    except ClientDisconnect as error:
        raise otlp.Refusal(400, "The body ends early.") from error
    return bytes(body)


def _store(database: Database, body: bytes, content_type: str, encoding: str) -> Message:
    batch, answer = otlp.read(body, content_type, encoding), ExportTraceServiceResponse()
    if batch.calls:
        with database.write() as connection:
            calls.save(connection, batch.calls)
    if batch.rejected:
        log.warning("Rejected %d spans, such as %s.", len(batch.rejected), batch.rejected[0])
        answer.partial_success.rejected_spans = len(batch.rejected)
        answer.partial_success.error_message = "; ".join(batch.rejected[:5])
    return answer


def _respond(message: Message, content_type: str, status: int) -> Response:
    if content_type == otlp.PROTOBUF:
        return Response(message.SerializeToString(), status, media_type=otlp.PROTOBUF)
    return Response(json_format.MessageToJson(message), status, media_type=otlp.JSON)
