"""Reads files of every kind into calls, for `analyze` and `import` alike."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import filterfalse, groupby, starmap
from operator import attrgetter
from pathlib import Path
from typing import cast

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from cachewhy import formats
from cachewhy.export.spool import Spooled
from cachewhy.fingerprint.fingerprinter import Fingerprinter
from cachewhy.fingerprint.hashing import Hasher
from cachewhy.formats.wire import Json
from cachewhy.model import span as codec
from cachewhy.model.call import Call, Prompt, Unseen
from cachewhy.model.outline import Outlines
from cachewhy_collector.ingest import results, same_call
from cachewhy_collector.ingest.emitters.reader import SpanReader
from cachewhy_collector.ingest.names import Shown
from cachewhy_collector.recordings import claude_trace, files, har, langfuse, recording
from cachewhy_collector.recordings.files import Item, UnusableInput
from cachewhy_collector.recordings.recording import Record
from cachewhy_collector.recordings.sessions import claude_code, codex
from cachewhy_collector.recordings.sessions.log import SessionLog
from cachewhy_collector.recordings.spill import SpilledOutlines, SpillFile

_EXPECTED = (
    "JSON Lines whose objects hold request_body and response_body, a HAR file, OTLP/JSON spans, "
    "a Langfuse export or a log of Claude Code, Codex or claude-trace, in UTF-8"
)
_LOGS = (claude_code.ClaudeCodeLog, codex.CodexLog)
_BODY_FIELDS = frozenset({"request_body", "request", "request_body_base64", "response_body"})
_PROMPT_FIELDS = frozenset({"messages", "input", "contents", "prompt"})
_USAGE_FIELDS = frozenset({"usage", "usageMetadata", "choices", "done", "error"})


class Skipped(Struct):
    file: str
    line: int
    reason: str


class Recorded(Struct, gc=False):
    file: str
    index: int
    id: str
    # A record with no time stays behind the one before it.
    order: float
    spill: SpillFile[Call]
    number: int

    @property
    def call(self) -> Call:
        return cast(Call, self.spill.get(self.number))


class Traffic(Struct):
    # In the order of the files, and of the records in them.
    records: list[Recorded] = []
    outlines: SpilledOutlines = msgspec.field(default_factory=SpilledOutlines)
    skipped: list[Skipped] = []
    # Of the calls that were spans, by call id.
    span_ids: dict[str, bytes] = {}


def read(
    paths: Sequence[Path], key: bytes, shown: Shown, progress: Callable[[int], None] | None = None
) -> Traffic:
    """Raises UnusableInput if a file cannot be read, or if there is no call at all."""
    traffic, spill = Traffic(), SpillFile[Call](Call, _weight)
    reader, order, late = _Reader(key, shown, traffic), 0.0, []
    logged: dict[str, Recorded] = {}
    for path in files.found(paths):
        file, index = str(path), -1
        for index, (line, found) in enumerate(reader.calls(path)):
            if isinstance(found, str):
                traffic.skipped.append(Skipped(file, line, found))
                continue
            if found is None or results.is_result(found):
                late += [found] if found else []
                continue
            order, number = found.started or order, len(traffic.records)
            record = Recorded(file, index, found.id, order, spill, number)
            if found.caching.logged and (kept := logged.setdefault(found.id, record)) is not record:
                _keep_fuller(kept, found)
                continue
            spill.put(number, found)
            traffic.records.append(record)
            if progress:
                progress(len(traffic.records))
        if index < 0 and not reader.knows_file:
            traffic.skipped.append(Skipped(file, 1, "The file holds no LLM call"))
    if not traffic.records:
        first = "".join(f" {s.file}, line {s.line}: {s.reason}." for s in traffic.skipped[:1])
        raise UnusableInput(f"Found no LLM call. Expected {_EXPECTED}.{first}")
    records = list(_without_copies(traffic.records))
    _complete(records, late)
    return replace(traffic, records=_once_each(records) if traffic.span_ids else records)


def _weight(call: Call) -> int:
    return 1500 + 16 * len(call.prompt.kinds)


def _keep_fuller(record: Recorded, copy: Call) -> None:
    """A resumed or forked session repeats its calls: perhaps later, or with counts left out."""

    def fullness(call: Call) -> tuple[float, ...]:
        return call.usage.prompt_tokens or 0, call.usage.output_tokens or 0, -(call.started or 0)

    if fullness(copy) > fullness(record.call):
        record.spill.put(record.number, copy)
        record.order = copy.started or record.order


def _without_copies(records: list[Recorded]) -> Iterator[Recorded]:
    """Without the records that an earlier file holds too."""
    seen: set[str] = set()
    by_first_record: dict[str, list[set[str]]] = defaultdict(list)
    for _, group in groupby(records, attrgetter("file")):
        file = list(group)
        ids, alike = {record.id for record in file}, by_first_record[file[0].id]
        # Runs that replay one recorded start open alike and then part. A log and its copy never do.
        is_another_run = alike and not any(ids <= other or ids >= other for other in alike)
        yield from (record for record in file if is_another_run or record.id not in seen)
        seen |= ids
        alike.append(ids)


def _complete(records: list[Recorded], late: list[Call]) -> None:
    """Gives background calls the counts of their results."""
    if ids := {result.response_id for result in late}:
        own = [record for record in records if record.call.response_id in ids]
        for at, call in results.completed([record.call for record in own], late).items():
            own[at].spill.put(own[at].number, call)


def _once_each(records: list[Recorded]) -> list[Recorded]:
    """Without a span that was exported again, or that another emitter's tells better."""
    firsts: dict[str | int, tuple[Recorded, Call]] = {}
    for record in records:
        call = replace(record.call, prompt=Prompt())
        firsts.setdefault(call.id if call.trace_id else record.number, (record, call))
    redundant = same_call.redundant([call for _, call in firsts.values()])
    return [record for at, (record, _) in enumerate(firsts.values()) if at not in redundant]


class _Reader:
    def __init__(self, key: bytes, shown: Shown, traffic: Traffic) -> None:
        self._outlines, self._span_ids = traffic.outlines, traffic.span_ids
        self._shown = shown
        self._hasher = Hasher(key)
        self._fingerprinter = Fingerprinter(key, shown.capture)
        self._span_reader = cache(partial(SpanReader, key, shown))
        self._repeats: Counter[int] = Counter()
        self._logs: dict[type[SessionLog], SessionLog] = {}
        # The latest file is of a kind that may well hold no call.
        self.knows_file = False

    def calls(self, path: Path) -> Iterator[tuple[int, Call | str | None]]:
        """Each record's line, with its call, the reason that it has none, or None for a poll."""
        self._repeats.clear()
        self._logs, self.knows_file = {}, False
        for item in _paired(files.items(path)):
            try:
                yield from ((item.line, found) for found in self._of(item))
            except (ValueError, RecursionError) as error:
                yield item.line, str(error)
        for log in self._logs.values():
            for line, call in log.calls(self._fingerprinter):
                # As a span, it counts once beside another record of the same response.
                id = xxh3_128_digest(f"{self._hasher.long(call.id)}".encode())
                self._span_ids[id.hex()] = id[:8]
                yield line, replace(call, id=id.hex(), trace_id=id.hex())

    def _of(self, item: Item) -> Iterator[Call | str | None]:
        fields = item.fields
        if item.error:
            yield item.error
        elif "resourceSpans" in fields or "batches" in fields:
            yield from self._of_spans(_decoded(item))
        elif "cachewhy_span" in fields:
            yield self._screened(*self._of_spooled(msgspec.convert(_decoded(item), Spooled)))
        elif "startedDateTime" in fields:
            if har.is_llm_call(entry := _decoded(item)):
                yield self._of_record(har.record(entry))
        elif claude_trace.is_pair(item):
            if record := claude_trace.record(item):
                yield self._of_record(record)
        elif fields.keys() & _BODY_FIELDS:
            yield self._of_record(recording.of(fields))
        elif kind := _log_of(item):
            self.knows_file = True
            self._logs.setdefault(kind, kind()).take(item)
        elif langfuse.is_export(item):
            self.knows_file = True
            yield from self._of_langfuse(item)
        elif not self._logs:  # Each release of these programs logs new kinds of line.
            yield "The record is of no known kind: it has no `request_body`"

    def _of_spans(self, export: Json) -> Iterator[Call | str]:
        # It takes longer to load than most recordings take to read.
        from cachewhy_collector.ingest import otlp

        batch = otlp.calls(otlp.from_file(export), self._span_reader)
        self._span_ids.update(batch.span_ids)
        yield from starmap(self._screened, batch.calls)
        yield from batch.rejected

    def _of_spooled(self, span: Spooled) -> tuple[Call, Outlines]:
        self._span_ids[span.span_id] = bytes.fromhex(span.span_id)
        return codec.read(
            span.cachewhy_span,
            id=span.span_id,
            trace_id=span.trace_id,
            started=span.start_ns / 1e9,
            duration_seconds=(span.end_ns - span.start_ns) / 1e9,
        )

    def _screened(self, call: Call, outlines: Outlines) -> Call:
        """Keeps what may be shown of a span."""
        self._outlines.add(self._shown.within(outlines))
        is_hidden = self._shown is Shown.NOTHING
        return replace(call, stack=self._hasher.hidden(call.stack)) if is_hidden else call

    def _of_langfuse(self, item: Item) -> Iterator[Call | str]:
        for row in langfuse.generations(item):
            try:
                span, place = langfuse.span(row)
                call, outlines = self._span_reader().call(span, **place)
            except ValueError as error:
                yield f"The generation cannot be read: {error}"
                continue
            self._span_ids[call.id] = bytes.fromhex(call.id)[:8]
            self._outlines.add(outlines)
            yield call

    def _of_record(self, record: Record) -> Call | None:
        if not formats.is_reported(exchange := record.exchange()):
            return None
        call, made = self._fingerprinter.call(
            exchange,
            id=self._id(record),
            service=record.service or "",
            release=record.release or "",
            emitter=same_call.RECORDING,
        )
        # A damaged body must not pass for an empty prompt.
        if record.request_body and not call.prompt.kinds:
            recording.require_json("request_body", record.request_body)
        if new := list(filterfalse(self._outlines.segments.held.__contains__, made)):
            self._outlines.add(self._shown.outlines(call.prompt, {h: made[h] for h in new}))
        return call if call.started else replace(call, unseen=(Unseen.TIME,))

    def _id(self, record: Record) -> str:
        """Two equal records in one file are two calls, and the same two in a copy of the file."""
        rest = msgspec.msgpack.encode(replace(record, request_body=b""))
        content = xxh3_64_intdigest(record.request_body, seed=xxh3_64_intdigest(rest))
        self._repeats[content] += 1
        return f"{self._hasher.long(f'{content} {self._repeats[content]}') % 2**64:016x}"


def _log_of(item: Item) -> type[SessionLog] | None:
    names = item.fields.keys()
    return next((kind for kind in _LOGS if kind.is_own(names)), None)


def _decoded(item: Item) -> Json:
    return {name: msgspec.json.decode(raw) for name, raw in item.fields.items()}


def _paired(items: Iterator[Item]) -> Iterator[Item]:
    """Joins a bare request body and the bare response body on the next line into one record."""
    waiting: list[Item] = []
    for item in items:
        names = item.fields.keys()
        is_bare = names.isdisjoint(_BODY_FIELDS) and not (_log_of(item) or langfuse.is_export(item))
        if is_bare and names & _PROMPT_FIELDS and not names & _USAGE_FIELDS:
            waiting.append(item)
        elif is_bare and names & _USAGE_FIELDS and len(waiting) == 1:
            request = waiting.pop()
            bodies = {"request": request.fields, "response": item.fields}
            yield Item(request.line, {k: Raw(msgspec.json.encode(v)) for k, v in bodies.items()})
        else:
            yield from _unanswered(waiting)
            yield item
    yield from _unanswered(waiting)


def _unanswered(waiting: list[Item]) -> Iterator[Item]:
    while waiting:
        yield Item(waiting.pop(0).line, error="The request has no response that is clearly its own")
