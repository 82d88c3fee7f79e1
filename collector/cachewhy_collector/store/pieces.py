"""Keeps what calls share only once, or a long conversation would grow quadratically."""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain, count, pairwise

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace
from sqlalchemy import Connection, bindparam, select

from cachewhy.call import Kind, Prompt
from cachewhy.memo import Memo
from cachewhy.outline import Line, Outline, Outlines, Section
from cachewhy.span import PackedPrompt
from cachewhy_collector.store.ids import key_of
from cachewhy_collector.store.tables import PIECE

_RUN_SEGMENTS = 16
_FOLDED_RUNS = 16
_RUN_LINES = 12
# As stored. Decoded, they take about ten times as much.
_REMEMBERED_BYTES = 3_000_000
_PER_QUERY = 500
_SELECT = select(PIECE.c.hash, PIECE.c.body).where(
    PIECE.c.service == bindparam("service"), PIECE.c.hash.in_(bindparam("hashes", expanding=True))
)
# A stretch of a prompt: segments, or the keys of pieces that hold more of it.
Runs = list[int | PackedPrompt]


class _Stored(Struct, array_like=True, omit_defaults=True, gc=False):
    section: Section
    # The pieces that hold the lines of a long section.
    runs: tuple[int, ...] = ()


_readers = count()
_encode = msgspec.msgpack.encode
_decode_runs = msgspec.msgpack.Decoder(Runs).decode
_decode_hashes = msgspec.msgpack.Decoder(tuple[int, ...]).decode
_decode_section = msgspec.msgpack.Decoder(_Stored).decode
_decode_lines = msgspec.msgpack.Decoder(tuple[Line, ...]).decode


def share(value: object, pieces: dict[int, bytes]) -> int:
    body = _encode(value)
    pieces[key := key_of(body)] = body
    return key


def split(prompt: Prompt, pieces: dict[int, bytes]) -> Runs:
    """Adds the prompt's shared runs to `pieces`.

    Runs start over behind the tools and behind the head, so that drift there shifts nothing.
    """
    packed, head, length = PackedPrompt.of(prompt), prompt.head, len(prompt.kinds)

    def run(start: int, end: int) -> Runs:
        hashes, sizes = packed.hashes[8 * start : 8 * end], packed.sizes[4 * start : 4 * end]
        return [PackedPrompt(hashes, packed.kinds[start:end], sizes)] if start < end else []

    tools = length - len(prompt.kinds.lstrip(Kind.TOOL))
    cuts = range(head, length + 1, _RUN_SEGMENTS)
    history = [share(run(start, end), pieces) for start, end in pairwise(cuts)]
    # Folded into one key, so that a call takes no more room as its history grows.
    while len(history) > 1:
        history[:_FOLDED_RUNS] = [share(history[:_FOLDED_RUNS], pieces)]
    shared_tools = [share(run(0, tools), pieces)] if tools else []
    return [*shared_tools, *run(tools, head), *history, *run(cuts[-1], length)]


def add_outlines(outlines: Outlines, pieces: dict[int, bytes]) -> None:
    for segment, sections in outlines.segments.items():
        pieces[segment] = _encode(sections)
    for key, section in outlines.sections.items():
        if len(lines := section.lines) <= 2 * _RUN_LINES:
            pieces[key] = _encode(_Stored(section))
        else:
            # Cut by their content, so that a new line leaves the other runs as they were.
            cuts = [n for n, line in enumerate(lines) if n == 0 or line.hash % _RUN_LINES == 0]
            runs = tuple(share(lines[a:b], pieces) for a, b in pairwise([*cuts, len(lines)]))
            pieces[key] = _encode(_Stored(replace(section, lines=()), runs))


class Memory:
    """Decoded outlines. Readers that share one stay within one bound, however many they are."""

    def __init__(self) -> None:
        self.outlines: Memo[tuple[int, int], Outline] = Memo(_REMEMBERED_BYTES)
        self.sections: Memo[tuple[int, int], Section] = Memo(_REMEMBERED_BYTES)


class Pieces:
    """Reads one service's pieces, and remembers the latest. Set `connection` before each use."""

    def __init__(self, connection: Connection, service: str, memory: Memory | None = None) -> None:
        self.connection = connection
        self.service = service
        memory = memory or Memory()
        self._outlines, self._sections = memory.outlines, memory.sections
        # Not the service's name: one that was deleted and came back has no past.
        self._reader = next(_readers)
        # The pieces that `get` looked for in vain.
        self.missing: set[int] = set()

    def prompts(self, all_runs: list[Runs]) -> list[Prompt]:
        return [packed.unpack() for packed in self._joined(all_runs)]

    def _joined(self, all_runs: list[Runs]) -> list[PackedPrompt]:
        keys = {run for runs in all_runs for run in runs if isinstance(run, int)}
        inner = {key: _decode_runs(body) for key, body in self.load(keys)}
        joined = dict(zip(inner, self._joined(list(inner.values())), strict=True)) if inner else {}
        return [
            _join([joined[run] if isinstance(run, int) else run for run in runs])
            for runs in all_runs
        ]

    def get(self, segment: int) -> Outline | None:
        """The segment's outline, or None while any part of it has not arrived."""
        if (known := self._outlines.get((self._reader, segment))) is not None:
            return known
        self.missing |= self.fetch([segment])
        return self._outlines.get((self._reader, segment))

    def fetch(self, segments: Iterable[int]) -> set[int]:
        """Loads these segments' outlines in bulk, and tells which pieces are missing."""
        own = self._reader
        wanted = {segment for segment in segments if self._outlines.get((own, segment)) is None}
        contents = {key: _decode_hashes(body) for key, body in self.load(wanted)}
        sections = {key: self._sections.get((own, key)) for key in set().union(*contents.values())}
        new = {}
        unknown = [key for key, known in sections.items() if known is None]
        for key, section, size in self._load_sections(unknown):
            sections[key], new[key] = self._sections.put((own, key), section, size), size
        for segment, keys in contents.items():
            outline = tuple([section for key in keys if (section := sections[key])])
            if len(outline) == len(keys):
                # A section that many outlines share weighs only on the first.
                size = sum([new.pop(key, 0) + 8 for key in keys])
                self._outlines.put((own, segment), outline, 50 + size)
        return (wanted - contents.keys()) | {key for key, found in sections.items() if not found}

    def _load_sections(self, keys: Collection[int]) -> Iterator[tuple[int, Section, int]]:
        """Each with its key and its stored size."""
        found = [(key, _decode_section(body), len(body)) for key, body in self.load(keys)]
        bodies = dict(self.load({run for _, stored, _ in found for run in stored.runs}))
        runs = {key: _decode_lines(body) for key, body in bodies.items()}
        for key, stored, size in found:
            if stored.runs:
                lines = tuple(chain.from_iterable(runs[run] for run in stored.runs))
                stored.section = replace(stored.section, lines=lines)
                size += sum(len(bodies[run]) for run in stored.runs)
            yield key, stored.section, size

    def load(self, keys: Collection[int]) -> Iterator[tuple[int, bytes]]:
        wanted = list(keys)
        for start in range(0, len(wanted), _PER_QUERY):
            values = {"service": self.service, "hashes": wanted[start : start + _PER_QUERY]}
            yield from self.connection.execute(_SELECT, values).all()


def _join(parts: list[PackedPrompt]) -> PackedPrompt:
    hashes, kinds, sizes = zip(*map(astuple, parts), strict=True) if parts else ((), (), ())
    return PackedPrompt(b"".join(hashes), "".join(kinds), b"".join(sizes))
