"""Takes an export, by whichever protocol it came, and answers only once its calls are committed."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from cachewhy.model.call import Call
from cachewhy_collector.ingest import limits, otlp, results
from cachewhy_collector.ingest.backlog import Backlog
from cachewhy_collector.ingest.others import Others
from cachewhy_collector.ingest.refusal import Refusal
from cachewhy_collector.store.database import Database, Unavailable
from cachewhy_collector.store.days import day_of
from cachewhy_collector.store.records import calls, duplicates, early_results

log = logging.getLogger("cachewhy")

_SILENCE_SECONDS = 30


class Intake:
    def __init__(
        self,
        database: Database,
        clock: Callable[[], float] = time.time,
        *,
        store_headings: bool = False,
    ) -> None:
        self._database, self._clock = database, clock
        self._backlog, self._others = Backlog(), Others(database, store_headings)

    async def take(
        self, chunks: AsyncIterator[bytes], content_type: str, encoding: str = ""
    ) -> ExportTraceServiceResponse:
        """Raises Refusal if the export as a whole is not taken."""

        def store(body: bytes) -> ExportTraceServiceResponse:
            return self._store(otlp.read(body, content_type, encoding, self._others.reader))

        try:
            return await self._backlog.work_on(_within_limits(chunks), store)
        except Unavailable as error:
            log.warning("Cannot store spans: %s.", error)
            raise Refusal(503, "The database is unavailable.") from error

    def _store(self, decoded: otlp.Decoded) -> ExportTraceServiceResponse:
        now, kept, retrieved, refused = self._clock(), [], [], list[tuple[Call, str]]()
        for call, outlines in decoded.calls:
            if reason := limits.breach(call, outlines, now):
                refused.append((call, reason))
            elif results.is_result(call):
                retrieved.append(call)
            else:
                kept.append((call, outlines))
        if kept or retrieved:
            with self._database.write() as connection:
                refused += calls.save(connection, kept, now)
                early_results.save(connection, retrieved, day_of(now))
        if kept:
            self._others.count_once([call for call, _ in kept])
        if halves := retrieved + [call for call, _ in kept if results.is_open(call)]:
            self._complete(halves, now)
        answer = ExportTraceServiceResponse()
        rejected = decoded.rejected + [f"a span of trace {c.trace_id}: {why}" for c, why in refused]
        if rejected:
            log.warning("Rejected %d spans, such as %s.", len(rejected), rejected[0])
            answer.partial_success.rejected_spans = len(rejected)
            answer.partial_success.error_message = "; ".join(rejected[:5])
        return answer

    def _complete(self, halves: list[Call], now: float) -> None:
        """After their commit, so that of two collectors the later one sees call and result."""
        with self._database.write() as connection:
            due = early_results.of(connection, halves)
            stored = duplicates.with_response(connection, {result.response_id for result in due})
            for call in results.completed(stored, due).values():
                calls.amend(connection, call, now)


async def _within_limits(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    size = 0
    try:
        while chunk := await asyncio.wait_for(anext(chunks, b""), _SILENCE_SECONDS):
            if (size := size + len(chunk)) > otlp.MAX_BODY_BYTES:
                raise otlp.too_large()
            yield chunk
    except TimeoutError as error:
        raise Refusal(400, f"Nothing more came for {_SILENCE_SECONDS} seconds.") from error
