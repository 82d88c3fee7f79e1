"""Stores outlines as pieces, and reads them back for the diagnosis."""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, count, pairwise

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Connection

from cachewhy.host.memo import Memo
from cachewhy.model.call import HEAD_KINDS, Prompt
from cachewhy.model.outline import Line, Outline, Outlines, Section, assembled
from cachewhy_collector.store.records.pieces import Arrived, Pieces, load, share

_RUN_LINES = 12
_SHOWN = re.compile(f"[{HEAD_KINDS}]+")
# As stored. Decoded, they take about ten times as much.
_REMEMBERED_BYTES = 1_500_000


class _Stored(Struct, array_like=True, omit_defaults=True, gc=False):
    section: Section
    # The pieces that hold the lines of a long section.
    runs: tuple[int, ...] = ()


_readers = count()
_encode = msgspec.msgpack.encode
_decode_hashes = msgspec.msgpack.Decoder(tuple[int, ...]).decode
_decode_section = msgspec.msgpack.Decoder(_Stored).decode
_decode_lines = msgspec.msgpack.Decoder(tuple[Line, ...]).decode


def add_outlines(outlines: Outlines, prompt: Prompt, pieces: Arrived) -> None:
    """Pages show the sections of tools and instructions, but a message only as a whole."""
    if not (outlines.segments or outlines.sections):
        return
    shown = {prompt.hashes[i] for run in _SHOWN.finditer(prompt.kinds) for i in range(*run.span())}
    for segment, sections in outlines.segments.items():
        (pieces.lasting if segment in shown else pieces.brief)[segment] = _encode(sections)
        shown.update(sections if segment in shown else ())
    for key, section in outlines.sections.items():
        own = pieces.lasting if key in shown else pieces.brief
        if len(lines := section.lines) <= 2 * _RUN_LINES:
            own[key] = _encode(_Stored(section))
        else:
            # Cut by their content, so that a new line leaves the other runs as they were.
            cuts = [n for n, line in enumerate(lines) if n == 0 or line.hash % _RUN_LINES == 0]
            runs = tuple(share(lines[a:b], own) for a, b in pairwise([*cuts, len(lines)]))
            own[key] = _encode(_Stored(replace(section, lines=()), runs))


class Memory:
    """Decoded outlines. Readers that share one stay within one bound, however many they are."""

    def __init__(self) -> None:
        self.outlines: Memo[tuple[int, int], Outline] = Memo(_REMEMBERED_BYTES)
        self.sections: Memo[tuple[int, int], Section] = Memo(_REMEMBERED_BYTES)


class StoredOutlines:
    """Reads one service's outlines, and remembers the latest."""

    def __init__(self, connection: Connection, service: str, memory: Memory | None = None) -> None:
        self.connection = connection
        self.service = service
        memory = memory or Memory()
        self._outlines, self._sections = memory.outlines, memory.sections
        # Not the service's name: one that was deleted and came back has no past.
        self._reader = next(_readers)
        # The pieces that `get` looked for in vain.
        self.missing: set[int] = set()
        self._absent: dict[int, set[int]] = {}

    def read_from(self, connection: Connection) -> None:
        """Goes on in a newer snapshot."""
        self.connection, self._absent = connection, {}

    def get(self, segment: int) -> Outline | None:
        """The segment's outline, or None while any part of it has not arrived."""
        if (known := self._outlines.get((self._reader, segment))) is not None:
            return known
        if absent := self._absent.get(segment) or self.fetch([segment]):
            self._absent[segment] = absent
            self.missing |= absent
        return self._outlines.get((self._reader, segment))

    def fetch(self, segments: Iterable[int]) -> set[int]:
        """Loads these segments' outlines in bulk, and tells which pieces are missing."""
        own = self._reader
        wanted = {segment for segment in segments if self._outlines.get((own, segment)) is None}
        contents = {key: _decode_hashes(body) for key, body in self._load(wanted).items()}
        sections = {key: self._sections.get((own, key)) for key in set().union(*contents.values())}
        new = {}
        unknown = [key for key, known in sections.items() if known is None]
        for key, section, size in self._load_sections(unknown):
            sections[key], new[key] = self._sections.put((own, key), section, size), size
        for segment, keys in contents.items():
            if (outline := assembled(keys, sections.get)) is not None:
                # A section that many outlines share weighs only on the first.
                size = sum([new.pop(key, 0) + 8 for key in keys])
                self._outlines.put((own, segment), outline, 50 + size)
        return (wanted - contents.keys()) | {key for key, found in sections.items() if not found}

    def _load_sections(self, keys: Collection[int]) -> Iterator[tuple[int, Section, int]]:
        """Each with its key and its stored size."""
        found = [(key, _decode_section(body), len(body)) for key, body in self._load(keys).items()]
        bodies = self._load({run for _, stored, _ in found for run in stored.runs})
        runs = {key: _decode_lines(body) for key, body in bodies.items()}
        for key, stored, size in found:
            if stored.runs:
                lines = tuple(chain.from_iterable(runs[run] for run in stored.runs))
                stored.section = replace(stored.section, lines=lines)
                size += sum(len(bodies[run]) for run in stored.runs)
            yield key, stored.section, size

    def _load(self, keys: Collection[int]) -> Pieces:
        return load(self.connection, self.service, keys)
