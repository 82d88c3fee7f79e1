"""Keyed hashes. A plain hash of a guessable line is no secret, so none leaves the application."""

import struct
from collections.abc import Iterable
from hashlib import blake2b

from xxhash import xxh3_128_digest

from cachewhy.model.outline import Location


class Hasher:
    """xxh3 does the bulk work, and its digest passes once through keyed BLAKE2."""

    def __init__(self, key: bytes) -> None:
        self._keyed = blake2b(key=blake2b(key).digest(), digest_size=8)
        self.key_id = blake2b(key, digest_size=4, person=b"key id").hexdigest()

    def long(self, text: str | bytes) -> int:
        """64 bits, signed so that a database integer holds them."""
        state = self._keyed.copy()
        data = text.encode("utf-8", "replace") if isinstance(text, str) else text
        state.update(xxh3_128_digest(data))
        return int.from_bytes(state.digest(), signed=True)

    def short(self, text: str | bytes) -> int:
        """32 bits: enough to tell apart the lines of one prompt."""
        return self.long(text) & 0xFFFFFFFF

    def hidden(self, stack: Iterable[Location]) -> tuple[Location, ...]:
        """Frames that can be told apart, and that name nothing. A line moves too easily."""
        return tuple(Location(f"#{self.short(f'{f.file} {f.function}'):08x}", 0) for f in stack)

    def shorts(self, texts: Iterable[bytes]) -> tuple[int, ...]:
        """The same as `short` of each, at half the cost."""
        digests, copy = [], self._keyed.copy
        for digest in map(xxh3_128_digest, texts):
            state = copy()
            state.update(digest)
            digests.append(state.digest())
        return struct.unpack(f">{2 * len(digests)}I", b"".join(digests))[1::2]
