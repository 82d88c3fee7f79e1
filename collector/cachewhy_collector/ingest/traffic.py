"""Reads files of every kind into calls, for `analyze` and `import` alike."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_128_hexdigest

from cachewhy.call import Call, Unseen
from cachewhy.fingerprint import Fingerprinter
from cachewhy.formats.wire import Json
from cachewhy.hashing import Hasher
from cachewhy.outline import Outlines
from cachewhy_collector.ingest import files, har, otlp, recording, twins
from cachewhy_collector.ingest.emitters.reader import SpanReader
from cachewhy_collector.ingest.files import Item, UnusableInput
from cachewhy_collector.ingest.names import Shown
from cachewhy_collector.ingest.recording import Record

_EXPECTED = (
    "JSON Lines whose objects hold request_body and response_body, a HAR file or OTLP/JSON spans, "
    "in UTF-8"
)
_PROMPT_FIELDS = frozenset({"messages", "input", "contents"})
_USAGE_FIELDS = frozenset({"usage", "usageMetadata", "choices", "error"})


class Skipped(Struct):
    file: str
    line: int
    reason: str


class Recorded(Struct):
    file: str
    index: int
    call: Call
    # A record with no time stays behind the one before it.
    order: float


class Traffic(Struct):
    # In the order of the files, and of the records in them.
    records: list[Recorded] = []
    outlines: Outlines = msgspec.field(default_factory=Outlines)
    skipped: list[Skipped] = []
    # Of the calls that were spans, by call id.
    span_ids: dict[str, bytes] = {}


def read(
    paths: Sequence[Path], key: bytes, shown: Shown, progress: Callable[[int], None] | None = None
) -> Traffic:
    """Raises UnusableInput if a file cannot be read, or if there is no call at all."""
    traffic = Traffic()
    reader, order = _Reader(key, shown, traffic), 0.0
    for path in files.found(paths):
        index = -1
        for index, (line, found) in enumerate(reader.calls(path)):
            if isinstance(found, str):
                traffic.skipped.append(Skipped(str(path), line, found))
                continue
            order = found.started or order
            traffic.records.append(Recorded(str(path), index, found, order))
            if progress:
                progress(len(traffic.records))
        if index < 0:
            traffic.skipped.append(Skipped(str(path), 1, "The file holds no LLM call"))
    if not traffic.records:
        first = "".join(f" {s.file}, line {s.line}: {s.reason}." for s in traffic.skipped[:1])
        raise UnusableInput(f"Found no LLM call. Expected {_EXPECTED}.{first}")
    return replace(traffic, records=_once_each(traffic.records))


def _once_each(records: list[Recorded]) -> list[Recorded]:
    """Without a span that was exported again, or that another emitter's tells better."""
    seen = {record.call.id: record for record in reversed(records) if record.call.trace_id}
    records = [r for r in records if not r.call.trace_id or seen[r.call.id] is r]
    redundant = twins.redundant([record.call for record in records])
    return [record for position, record in enumerate(records) if position not in redundant]


class _Reader:
    def __init__(self, key: bytes, shown: Shown, traffic: Traffic) -> None:
        self._outlines, self._span_ids = traffic.outlines, traffic.span_ids
        self._shown = shown
        self._hasher = Hasher(key)
        self._fingerprinter = Fingerprinter(key, shown.capture)
        self._spans = SpanReader(key, shown)
        self._repeats: Counter[str] = Counter()

    def calls(self, path: Path) -> Iterator[tuple[int, Call | str]]:
        """For each record its line, and its call or the reason that it has none."""
        self._repeats.clear()
        for item in _paired(files.items(path)):
            try:
                yield from ((item.line, found) for found in self._of(item))
            except ValueError as error:
                yield item.line, str(error)

    def _of(self, item: Item) -> Iterator[Call | str]:
        fields = item.value
        if not isinstance(fields, dict):
            yield item.error or "The record is not a JSON object"
        elif "resourceSpans" in fields or "batches" in fields:
            yield from self._of_spans(fields)
        elif "startedDateTime" in fields:
            if har.is_llm_call(fields):
                yield self._of_record(har.record(fields))
        elif "request_body" in fields or "request" in fields:
            yield self._of_record(recording.of(fields))
        else:
            yield "The record is of no known kind: it has no `request_body`"

    def _of_spans(self, export: Json) -> Iterator[Call | str]:
        batch = otlp.calls(otlp.from_file(export), lambda: self._spans)
        self._span_ids.update(batch.span_ids)
        for call, outlines in batch.calls:
            self._keep(self._shown.within(outlines))
            yield call
        yield from batch.rejected

    def _of_record(self, record: Record) -> Call:
        exchange = record.exchange()
        # Two equal records in one file are two calls, and the same two in a copy of the file.
        content = xxh3_128_hexdigest(msgspec.json.encode(record))
        self._repeats[content] += 1
        call, made = self._fingerprinter.call(
            exchange,
            id=f"{self._hasher.long(f'{content} {self._repeats[content]}') % 2**64:016x}",
            service=record.service or "",
            release=record.release or "",
            emitter=twins.RECORDING,
        )
        new = {h: outline for h, outline in made.items() if h not in self._outlines.segments}
        self._keep(self._shown.outlines(call.prompt, new))
        return call if call.started else replace(call, unseen=(Unseen.TIME,))

    def _keep(self, outlines: Outlines) -> None:
        self._outlines.segments.update(outlines.segments)
        self._outlines.sections.update(outlines.sections)


def _paired(items: Iterator[Item]) -> Iterator[Item]:
    """Joins a bare request body and the bare response body on the next line into one record."""
    waiting: list[Item] = []
    for item in items:
        names = item.value.keys() if isinstance(item.value, dict) else set()
        is_bare = not names & {"request", "request_body"}
        if is_bare and names & _PROMPT_FIELDS and not names & _USAGE_FIELDS:
            waiting.append(item)
        elif is_bare and names & _USAGE_FIELDS and len(waiting) == 1:
            request = waiting.pop()
            yield Item(request.line, {"request": request.value, "response": item.value})
        else:
            yield from _unanswered(waiting)
            yield item
    yield from _unanswered(waiting)


def _unanswered(waiting: list[Item]) -> Iterator[Item]:
    while waiting:
        yield Item(waiting.pop(0).line, error="The request has no response that is clearly its own")
