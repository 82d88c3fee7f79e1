"""Appends spans to a file, for `cachewhy run`. It needs no library that a program may lack."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from cachewhy.export.sink import Draft


class Spooled(Struct):
    """One line of the file."""

    cachewhy_span: dict[str, Any]
    trace_id: str
    span_id: str
    start_ns: int
    end_ns: int


class Spool:
    full = False

    def __init__(self, path: str, resource: Mapping[str, str]) -> None:
        self.taken = self.lost = 0
        self._path, self._resource = Path(path), resource

    def add(self, drafts: Sequence[Draft]) -> None:
        lines = msgspec.json.Encoder().encode_lines(map(self._line, drafts))
        try:
            # In one write, so that the lines of several processes do not mix.
            with self._path.open("ab", buffering=0) as file:
                file.write(lines)
            self.taken += len(drafts)
        except OSError:  # The process has outlived its run.
            self.lost += len(drafts)

    def deliver(self, *, now: bool) -> bool:
        return True

    def _line(self, draft: Draft) -> Spooled:
        trace_id = draft.parent.trace_id if draft.parent else draft.trace_id
        ids = f"{trace_id:032x}", f"{draft.span_id:016x}"
        return Spooled({**self._resource, **draft.attributes}, *ids, draft.start_ns, draft.end_ns)
