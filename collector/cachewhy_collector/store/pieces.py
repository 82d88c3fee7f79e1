"""Keeps what calls share only once, or a long conversation would grow quadratically."""

from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise

import msgspec
from sqlalchemy import Connection, bindparam, select
from xxhash import xxh3_64_digest

from cachewhy.call import Prompt
from cachewhy.memo import Memo
from cachewhy.outline import Outline, Outlines, Section
from cachewhy.span import PackedPrompt
from cachewhy_collector.store.tables import PIECE

_RUN_SEGMENTS = 16
_REMEMBERED_BYTES = 4_000_000
_PER_QUERY = 500
_SELECT = select(PIECE.c.hash, PIECE.c.body).where(
    PIECE.c.service == bindparam("service"), PIECE.c.hash.in_(bindparam("hashes", expanding=True))
)
# A prompt in order: the hash of a shared run, or segments that are stored with the call.
Runs = list[int | PackedPrompt]

_encode = msgspec.msgpack.encode
_decode_run = msgspec.msgpack.Decoder(PackedPrompt).decode
_decode_hashes = msgspec.msgpack.Decoder(tuple[int, ...]).decode
_decode_section = msgspec.msgpack.Decoder(Section).decode


def split(prompt: Prompt, pieces: dict[int, bytes]) -> Runs:
    """Adds the prompt's shared runs to `pieces`.

    Runs start over behind the tools and behind the head, so that drift there shifts nothing.
    """
    packed, runs = PackedPrompt.of(prompt), Runs()
    tools = len(prompt.kinds) - len(prompt.kinds.lstrip("T"))
    cuts = [0, tools, *range(prompt.head, len(prompt.kinds) + 1, _RUN_SEGMENTS), len(prompt.kinds)]
    for start, end in pairwise(cuts):
        run = PackedPrompt(
            packed.hashes[8 * start : 8 * end],
            packed.kinds[start:end],
            packed.sizes[4 * start : 4 * end],
        )
        if end - start == _RUN_SEGMENTS or 0 == start < end == tools:
            body = _encode(run)
            runs.append(key := int.from_bytes(xxh3_64_digest(body), signed=True))
            pieces[key] = body
        elif start < end:
            runs.append(run)
    return runs


def of_outlines(outlines: Outlines) -> Iterator[tuple[int, bytes]]:
    for key, value in (outlines.segments | outlines.sections).items():
        yield key, _encode(value)


class Pieces:
    """Reads one service's pieces, and remembers the latest. Set `connection` before each use."""

    def __init__(self, connection: Connection, service: str) -> None:
        self.connection = connection
        self._service = service
        self._outlines: Memo[int, Outline] = Memo(_REMEMBERED_BYTES)
        self._sections: Memo[int, Section] = Memo(_REMEMBERED_BYTES)
        # The pieces that `get` looked for in vain.
        self.missing: set[int] = set()

    def prompts(self, all_runs: list[Runs]) -> Iterator[Prompt]:
        shared = {run for runs in all_runs for run in runs if isinstance(run, int)}
        loaded = {key: _decode_run(body) for key, body in self._load(shared)}
        for runs in all_runs:
            parts = [loaded[run] if isinstance(run, int) else run for run in runs]
            yield PackedPrompt(
                b"".join([part.hashes for part in parts]),
                "".join([part.kinds for part in parts]),
                b"".join([part.sizes for part in parts]),
            ).unpack()

    def get(self, segment: int) -> Outline | None:
        """The segment's outline, or None while any part of it has not arrived."""
        if (known := self._outlines.get(segment)) is None:
            self.missing |= self.fetch([segment])
        return self._outlines.get(segment) if known is None else known

    def fetch(self, segments: Iterable[int]) -> set[int]:
        """Loads these segments' outlines in bulk, and tells which pieces are missing."""
        wanted = {segment for segment in segments if self._outlines.get(segment) is None}
        contents = {key: _decode_hashes(body) for key, body in self._load(wanted)}
        sections = {key: self._sections.get(key) for keys in contents.values() for key in keys}
        for key, body in self._load([key for key, known in sections.items() if known is None]):
            sections[key] = self._sections.put(key, _decode_section(body), len(body))
        for segment, keys in contents.items():
            outline = tuple(section for key in keys if (section := sections[key]))
            if len(outline) == len(keys):
                self._outlines.put(segment, outline, 100 + sum(s.size for s in outline) // 8)
        return (wanted - contents.keys()) | {key for key, found in sections.items() if not found}

    def _load(self, keys: Collection[int]) -> Iterator[tuple[int, bytes]]:
        wanted = list(keys)
        for start in range(0, len(wanted), _PER_QUERY):
            values = {"service": self._service, "hashes": wanted[start : start + _PER_QUERY]}
            yield from self.connection.execute(_SELECT, values)
