"""Finds the long stretches of a text that are new, or that only happen to turn up again.

What was never sent before cannot have been lost from a cache, so its lines need only a hash. Nor
can a document that was drawn from a library, and has other neighbours each time.
"""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import compress, repeat

from msgspec import Struct
from xxhash import xxh3_64_intdigest

# New text up to this length is worth a close look, wherever it stands.
SHORT_BYTES = 2000
# So are the lines at both ends of a longer stretch, which tend to be a template's.
_MARGIN_LINES, _MARGIN_BYTES = 3, 300
# Less than this recurs by chance. So a line is known by this much of its opening, and a shorter
# one only behind the same line as before.
_TELLING_BYTES = 200
_REMEMBERED_LINES = 40_000
# So much of a text makes it a version of an earlier one. Less is steady only if it comes often.
_VERSION_SHARE, _LATEST_TEXTS = 1 / 4, 8
# A line still recurs when its clock, counter or id has changed.
_LEVELLED_DIGITS = bytes.maketrans(b"0123456789abcdef", 16 * b"0")
_SEEN = re.compile(b"\1+")


class _Sight(Struct, gc=False):
    """The number of the last text that had a line of some form, and the hash of that line."""

    text: int
    hash: int


class Novelty:
    def __init__(self) -> None:
        self._young: dict[int, _Sight] = {}
        self._old: dict[int, _Sight] = {}
        self._texts = 0

    def stretches(self, lines: list[bytes], breaks: Iterable[int]) -> list[slice]:
        """Where `lines` are new, which from now on they are not. None goes across a break."""
        known = [*self._recurring(lines), *((n, n) for n in (*breaks, len(lines)))]
        found, start = [], 0
        for end, resume in sorted(known):
            if sum(map(len, new := lines[start:end])) > SHORT_BYTES:
                found.append(slice(start + _margin(new), end - _margin(reversed(new))))
            start = max(start, resume)
        return [stretch for stretch in found if any(map(bytes.strip, lines[stretch]))]

    def _recurring(self, lines: list[bytes]) -> list[tuple[int, int]]:
        forms = [line[:_TELLING_BYTES].translate(_LEVELLED_DIGITS) for line in lines]
        hashes = list(map(xxh3_64_intdigest, forms))
        keys = [
            own if len(form) == _TELLING_BYTES else own ^ before >> 1
            for form, own, before in zip(forms, hashes, [0, *hashes], strict=False)
        ]
        origins = self._origins(keys, lines)
        flags = bytes(map(self._steady(origins, lines).__contains__, origins))
        runs = (run.span() for run in _SEEN.finditer(flags))
        # The rows of a table of numbers all have one form, and count once.
        return [(a, b) for a, b in runs if sum(map(len, set(forms[a:b]))) >= _TELLING_BYTES]

    def _origins(self, keys: list[int], lines: list[bytes]) -> list[int]:
        """For each line, the number of the last text that had it, or 0.

        One whose values have changed cannot be matched by its hash, so it counts as the latest's.
        """
        latest, hashes = self._texts, list(map(xxh3_64_intdigest, lines))
        sights = map(self._young.get, keys, map(self._old.get, keys))
        origins = [
            0 if sight is None else sight.text if sight.hash == own else latest
            for sight, own in zip(sights, hashes, strict=True)
        ]
        if len(self._young) > _REMEMBERED_LINES:
            self._young, self._old = {}, self._young
        self._texts += 1
        self._young.update(zip(keys, map(_Sight, repeat(self._texts), hashes), strict=True))
        return origins

    def _steady(self, origins: list[int], lines: list[bytes]) -> set[int]:
        """The earlier texts whose lines are in this one for a reason."""
        sizes = Counter[int]()
        for origin, line in compress(zip(origins, lines, strict=True), origins):
            sizes[origin] += len(line)
        if max(sizes.values(), default=0) >= _VERSION_SHARE * sum(map(len, lines)):
            return set(sizes)
        # The last text that opened or closed like this one was made from the same template.
        templates = origins[0], origins[-1]
        return sizes.keys() & {*templates, *range(self._texts - _LATEST_TEXTS, self._texts)}


def _margin(lines: Iterable[bytes]) -> int:
    """How many of the first lines to leave out of a stretch."""
    count = written = size = 0
    for line in lines:
        written += bool(line.strip())
        size += len(line)
        if written > _MARGIN_LINES or size > _MARGIN_BYTES:
            break
        count += 1
    return count
