"""A test's requests, each with the earlier one that it should extend."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from cachewhy import formats
from cachewhy.fingerprint.fingerprinter import Fingerprinter
from cachewhy.formats.wire import Block
from cachewhy.model.call import Usage
from cachewhy.model.exchange import Exchange
from cachewhy.model.outline import Capture, Location, Outline
from cachewhy.source_index import CodeIndex
from cachewhy_collector.diagnosis.diagnoser import Diagnoser
from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.verdict import Relation, Verdict

# Reading the application's code is the slow part, so a test run does it once.
_code_index = cache(CodeIndex)
_rules = cache(Rules)


class SentRequest(Struct, kw_only=True):
    number: int
    exchange: Exchange
    sender: Location | None
    entry: Entry
    outlines: dict[int, Outline]
    parent: "SentRequest | None" = None

    @property
    def body(self) -> Any:
        return msgspec.json.decode(self.exchange.request_body)

    def blocks(self) -> list[Block]:
        """Each segment, with its text."""
        format = formats.recognise(self.exchange.url)
        parts = format.read_request(self.exchange).parts if format else []
        read = (block for reader, raw in parts for block in reader(msgspec.json.decode(raw)))
        return [block for block in read if isinstance(block, Block)]


def read(sent: Iterable[tuple[Exchange, Location | None]]) -> list[SentRequest]:
    code, rules = _code_index(), _rules()
    outlines: dict[int, Outline] = {}
    fingerprinter, diagnoser = (
        Fingerprinter(b"", Capture.TEXT, code),
        Diagnoser(outlines, rules, complete=True),
    )
    requests: list[SentRequest] = []
    for index, (exchange, sender) in enumerate(sent):
        code.refresh()
        call, new_outlines = fingerprinter.call(exchange, id=str(index))
        outlines |= new_outlines
        # A mock's counts and errors mean nothing, and neither does a test's clock.
        # At this pace the index leaves no call out.
        call = replace(call, usage=Usage(), error=None, started=2.0 * index)
        entry = Entry(replace(call, first_byte_seconds=None, duration_seconds=None))
        entry.verdict = diagnoser.diagnose(entry.call)
        requests.append(
            SentRequest(
                number=index + 1,
                exchange=exchange,
                sender=sender,
                entry=entry,
                outlines=outlines,
                parent=_parent(entry.verdict, requests),
            )
        )
    return requests


def _parent(verdict: Verdict, earlier: Sequence[SentRequest]) -> SentRequest | None:
    parent = verdict.earlier_call if verdict.relation is Relation.PARENT else None
    return earlier[int(parent)] if parent else None
