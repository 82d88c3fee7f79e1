"""Sends the calls of files to a collector, as the spans that the SDK would have made."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_128_digest

from cachewhy.export.answer import Answer, Outcome
from cachewhy.export.sender import Sender, batches
from cachewhy.export.sent import SentOutlines
from cachewhy.export.sink import Draft
from cachewhy.model import span as codec
from cachewhy.model.call import Call
from cachewhy.settings import Settings
from cachewhy_collector.ingest import provenance
from cachewhy_collector.recordings.traffic import Recorded, Traffic

DEFAULT_SERVICE = "imported"
PAUSES_SECONDS = (1, 2, 4, 8, 15)
_TIMEOUT_SECONDS = 60
_ADVICE = {
    Outcome.BUSY: "It is busy: run the import again.",
    Outcome.UNAUTHORIZED: "Check --token.",
    Outcome.REFUSED: "Check --endpoint and its log.",
}


class Undeliverable(Exception):
    """Its message says what to check."""


class Receipt(Struct):
    accepted: int = 0
    rejected: int = 0
    # The collector's reason for the first that it rejected.
    reason: str = ""


def send(
    traffic: Traffic, settings: Settings, service: str | None, progress: Callable[[int], None]
) -> Receipt:
    receipt = Receipt()
    with closing(Sender(settings, {}, _TIMEOUT_SECONDS)) as sender:
        for batch in batches(_drafts(traffic, service)):
            answer = _deliver(sender, batch, settings.endpoint)
            receipt.accepted += len(batch) - answer.rejected
            receipt.rejected += answer.rejected
            receipt.reason = receipt.reason or answer.reason.partition("; ")[0]
            progress(receipt.accepted + receipt.rejected)
    return receipt


def _drafts(traffic: Traffic, service: str | None) -> Iterator[Draft]:
    by_service: dict[str, SentOutlines] = defaultdict(SentOutlines)
    for call, start_us in _placed(traffic.records):
        call = replace(call, service=service or call.service or DEFAULT_SERVICE)
        sent, known = by_service[call.service], traffic.outlines.get
        unsent = sent.unsent({h: outline for h in call.prompt.hashes if (outline := known(h))})
        sent.note(unsent)
        resource = codec.resource(call.service, call.environment, call.release)
        attributes = resource | codec.attributes(call, unsent) | provenance.attributes(call)
        draft = Draft.of(call, attributes, start_us * 1000)
        draft.trace_id, draft.span_id = _ids(call, traffic.span_ids.get(call.id))
        yield draft


def _placed(records: Sequence[Recorded]) -> Iterator[tuple[Call, int]]:
    """Each call with its start in microseconds, which is all that keeps a collector's order."""
    ordered = sorted(records, key=lambda record: record.order)
    first = next((record.order for record in ordered if record.order), time.time())
    last_us = round(first * 1e6) - 1 - sum(not record.order for record in ordered)
    for call in (record.call for record in ordered):
        start_us = round((call.started or 0) * 1e6)
        last_us = start_us if call.trace_id else max(start_us, last_us + 1)
        yield call, last_us


def _ids(call: Call, span_id: bytes | None) -> tuple[int, int]:
    """Made from the record, so that the collector knows it when it comes again."""
    identity = xxh3_128_digest(f"{call.service} {call.id}".encode())
    trace_id = bytes.fromhex(call.trace_id) if call.trace_id else identity
    return int.from_bytes(trace_id), int.from_bytes(span_id or identity[:8])


def _deliver(sender: Sender, batch: list[Draft], endpoint: str) -> Answer:
    for pause in (*PAUSES_SECONDS, 0):
        answer = sender.send(batch)
        if answer.outcome is not Outcome.BUSY:
            break
        time.sleep(pause)
    if answer.outcome is Outcome.UNREACHABLE:
        advice = "Is `cachewhy serve` running?"
        raise Undeliverable(f"Cannot reach {endpoint} ({answer.detail}). {advice}")
    if answer.outcome is not Outcome.TAKEN:
        advice = _ADVICE[answer.outcome]
        raise Undeliverable(f"{endpoint} did not take the calls ({answer.detail}). {advice}")
    return answer
