"""What each raw slice of a request stands for. A slice that was seen before costs only a hash."""

from array import array
from collections.abc import Iterable, Sequence

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from cachewhy.fingerprint.hashing import Hasher
from cachewhy.fingerprint.outliner import Outliner
from cachewhy.formats.wire import Each, Mark, Reader
from cachewhy.host.memo import Memo
from cachewhy.model.call import HEAD_KINDS, SYSTEM_KINDS, WRITTEN_KINDS, Kind, Marker
from cachewhy.model.outline import Outline, Sent

_HEAD_BYTES, _MESSAGE_BYTES = 4_000_000, 10_000_000
# Roughly what a part and a line of its outlines take in memory, besides any text.
_PART_BYTES, _LINE_BYTES = 450, 250
# Roles and delimiters cost a few tokens for each segment.
_SEGMENT_OVERHEAD = 12
_NO_OUTLINES: dict[int, Outline] = {}
_ITEMS = msgspec.json.Decoder(list[Raw] | None)


class Part(Struct, frozen=True, gc=False):
    """Some segments in a row."""

    hashes: Sequence[int]
    kinds: str
    sizes: Sequence[int]
    markers: tuple[Marker, ...]
    outlines: dict[int, Outline]
    # The segments that have an outline which is not among those.
    omitted: Sequence[int]
    # The text of its system blocks, in pieces that prompts which hold the same text share.
    system: tuple[str, ...]
    memory_bytes: int
    cited: bool

    @property
    def is_head(self) -> bool:
        return not self.kinds.lstrip(HEAD_KINDS)

    def serves(self, sent: Sent) -> bool:
        """It has every outline that is still needed."""
        return not self.omitted or (sent is not None and sent.issuperset(self.omitted))

    def bare(self) -> "Part":
        """Without its outlines, and as small as it can be."""
        omitted = array("q", [*self.omitted, *self.outlines])
        size = 17 * len(self.hashes) + 8 * len(omitted) + sum(map(len, self.system))
        return replace(
            self,
            hashes=array("q", self.hashes),
            sizes=array("q", self.sizes),
            outlines=_NO_OUTLINES,
            omitted=omitted,
            memory_bytes=_PART_BYTES + size,
        )


class Parts:
    def __init__(self, hasher: Hasher, outliner: Outliner) -> None:
        self._hasher = hasher
        self._outliner = outliner
        # Kept apart, or a system prompt that drifts would crowd the messages out.
        self._heads: Memo[int, Part] = Memo(_HEAD_BYTES)
        self._messages: Memo[int, Part] = Memo(_MESSAGE_BYTES)

    def of(self, slices: Iterable[tuple[Reader, Raw]], sent: Sent) -> list[Part]:
        parts, message, head = [], self._messages.get, self._heads.get
        for reader, raw in slices:
            key = xxh3_64_intdigest(raw, id(reader))
            if (part := message(key) or head(key)) is None or not part.serves(sent):
                part = self._new(reader, raw, sent)
                kept = part.bare() if sent is not None and part.outlines else part
                (self._heads if part.is_head else self._messages).put(key, kept, kept.memory_bytes)
            parts.append(part)
        return parts

    def _new(self, reader: Reader, raw: Raw, sent: Sent) -> Part:
        if not isinstance(reader, Each):
            return self._read(reader, raw, sent)
        items = _ITEMS.decode(raw) or ()
        return joined(self.of([(reader.item, item) for item in items], sent))

    def _read(self, reader: Reader, raw: Raw, sent: Sent) -> Part:
        hashes: list[int] = []
        kinds, sizes, markers, outlines, memory_bytes = "", [], [], {}, _PART_BYTES
        system: list[str] = []
        omitted: list[int] = []
        cited = False
        for block in reader(msgspec.json.decode(raw)):
            if isinstance(block, Mark):
                markers.append(Marker(len(hashes), block.ttl_seconds))
                continue
            kind, speaker = block.kind, block.speaker and f"{block.speaker}\0"
            data = f"{kind}{speaker}{block.text}".encode()
            cited |= block.cited
            hashes.append(self._hasher.long(data))
            kinds += kind
            sizes.append((len(data) - 1 if block.size is None else block.size) + _SEGMENT_OVERHEAD)
            outlined = kind in WRITTEN_KINDS or kind is Kind.TOOL_CALL or block.pieces or speaker
            if outlined and sent and hashes[-1] in sent and kind not in SYSTEM_KINDS:
                omitted.append(hashes[-1])
            elif outlined:
                outline, pieces = self._outliner.outline(block, frugal=sent is not None)
                outlines[hashes[-1]] = outline
                system += pieces if kind in SYSTEM_KINDS else ()
                memory_bytes += sizes[-1] + _LINE_BYTES * sum([len(s.lines) + 1 for s in outline])
        return Part(
            tuple(hashes),
            kinds,
            tuple(sizes),
            tuple(markers),
            outlines or _NO_OUTLINES,
            tuple(omitted),
            tuple(system),
            memory_bytes,
            cited,
        )


def joined(parts: Sequence[Part]) -> Part:
    hashes: list[int] = []
    sizes: list[int] = []
    omitted: list[int] = []
    markers: list[Marker] = []
    outlines: dict[int, Outline] = {}
    system: tuple[str, ...] = ()
    kinds, memory_bytes, cited = "", 0, False
    for part in parts:
        if part.markers:
            markers += [Marker(len(hashes) + m.end, m.ttl_seconds) for m in part.markers]
        if part.outlines:
            outlines |= part.outlines
        if part.system:
            system += part.system
        omitted += part.omitted
        hashes += part.hashes
        kinds += part.kinds
        sizes += part.sizes
        memory_bytes += part.memory_bytes
        cited |= part.cited
    return Part(
        hashes, kinds, sizes, tuple(markers), outlines, omitted, system, memory_bytes, cited
    )
