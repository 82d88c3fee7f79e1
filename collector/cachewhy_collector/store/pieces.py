"""Keeps what calls share only once, or a long conversation would grow quadratically."""

from collections.abc import Collection, Iterable, Iterator
from itertools import count, pairwise

import msgspec
from msgspec.structs import astuple
from sqlalchemy import Connection, bindparam, select

from cachewhy.call import Kind, Prompt
from cachewhy.memo import Memo
from cachewhy.outline import Outline, Outlines, Section
from cachewhy.span import PackedPrompt
from cachewhy_collector.store.ids import key_of
from cachewhy_collector.store.tables import PIECE

_RUN_SEGMENTS = 16
_FOLDED_RUNS = 16
# As stored. Decoded, they take about ten times as much.
_REMEMBERED_BYTES = 3_000_000
_PER_QUERY = 500
_SELECT = select(PIECE.c.hash, PIECE.c.body).where(
    PIECE.c.service == bindparam("service"), PIECE.c.hash.in_(bindparam("hashes", expanding=True))
)
# A stretch of a prompt: segments, or the keys of pieces that hold more of it.
Runs = list[int | PackedPrompt]

_readers = count()
_encode = msgspec.msgpack.encode
_decode_runs = msgspec.msgpack.Decoder(Runs).decode
_decode_hashes = msgspec.msgpack.Decoder(tuple[int, ...]).decode
_decode_section = msgspec.msgpack.Decoder(Section).decode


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


def of_outlines(outlines: Outlines) -> Iterator[tuple[int, bytes]]:
    for key, value in (outlines.segments | outlines.sections).items():
        yield key, _encode(value)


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
        new = dict(self.load([key for key, known in sections.items() if known is None]))
        for key, body in new.items():
            sections[key] = self._sections.put((own, key), _decode_section(body), len(body))
        for segment, keys in contents.items():
            outline = tuple([section for key in keys if (section := sections[key])])
            if len(outline) == len(keys):
                # A section that many outlines share weighs only on the first.
                size = sum([len(new.pop(key, b"")) + 8 for key in keys])
                self._outlines.put((own, segment), outline, 50 + size)
        return (wanted - contents.keys()) | {key for key, found in sections.items() if not found}

    def load(self, keys: Collection[int]) -> Iterator[tuple[int, bytes]]:
        wanted = list(keys)
        for start in range(0, len(wanted), _PER_QUERY):
            values = {"service": self.service, "hashes": wanted[start : start + _PER_QUERY]}
            yield from self.connection.execute(_SELECT, values).all()


def _join(parts: list[PackedPrompt]) -> PackedPrompt:
    hashes, kinds, sizes = zip(*map(astuple, parts), strict=True) if parts else ((), (), ())
    return PackedPrompt(b"".join(hashes), "".join(kinds), b"".join(sizes))
