"""Remembers which outlines the collector has, so that each one travels once."""

from collections.abc import Mapping
from itertools import filterfalse
from time import monotonic

from cachewhy.model.outline import Outline, Outlines

# The collector may have lost its database, or expired an outline, since it was sent.
RESEND_SECONDS = 600
# Of segments, and of sections.
MAX_HASHES = 150_000


class SentOutlines:
    def __init__(self) -> None:
        self._begin()

    def _begin(self) -> None:
        self._segments: set[int] = set()
        self._sections: set[int] = set()
        self._since = monotonic()

    def segments(self) -> set[int]:
        """It is empty again when it is time to send every outline anew."""
        if monotonic() - self._since >= RESEND_SECONDS:
            self._begin()
        return self._segments

    def unsent(self, outlines: Mapping[int, Outline]) -> Outlines:
        for hashes in (self._segments, self._sections):
            if len(hashes) > MAX_HASHES:
                hashes.clear()
        unsent = Outlines()
        for segment in filterfalse(self._segments.__contains__, outlines):
            unsent.segments[segment] = tuple([section.hash for section in outlines[segment]])
            for section in outlines[segment]:
                if section.hash not in self._sections:
                    unsent.sections[section.hash] = section
        return unsent

    def note(self, sent: Outlines) -> None:
        self._segments.update(sent.segments)
        self._sections.update(sent.sections)
