"""Turns the differences between two calls' segments into blames."""

from collections.abc import Sequence
from itertools import accumulate
from operator import attrgetter

from cachewhy.fingerprint.recut import recut
from cachewhy.fingerprint.values import Value
from cachewhy.model.outline import FIELDS_KEY, Line, Section
from cachewhy_collector.diagnosis.diff import addresses, edits
from cachewhy_collector.diagnosis.diff.diffs import excerpts
from cachewhy_collector.diagnosis.diff.edits import WHITESPACE, Edit, Text
from cachewhy_collector.diagnosis.entry import Entry, OutlineSource
from cachewhy_collector.diagnosis.matching.overlap import shared_bytes, size_of
from cachewhy_collector.diagnosis.verdict import Blame, Fix, How, Place, Sign

_SHOWN_LINES = 12
# Less than this, replaced whole, is more likely a state than a turn's own material.
_REPLACED_BYTES = 160
# A line such as "(no open tasks)", and the heading or tags around it.
_PLACEHOLDER_BYTES, _FRAME_LINES = 32, 2
_SIZE, _TEXT = attrgetter("size"), attrgetter("text")
_TIMES = frozenset({Value.CLOCK, Value.AGE})


class Comparison:
    def __init__(self, old: Entry, new: Entry, outlines: OutlineSource) -> None:
        self.old, self.new, self.outlines = old, new, outlines
        # An outline that a change needed has not arrived, so the changes cannot be trusted.
        self.incomplete = False

    def text(self, entry: Entry, positions: Sequence[int], like: Sequence[Section] = ()) -> Text:
        text, passed, start = Text(), 0, 0
        for position in positions:
            start, passed = start + entry.bytes_between(passed, position), position
            outline = self.outlines.get(entry.hashes[position])
            self.incomplete |= outline is None
            if outline:
                outline = recut(outline, like) if like else outline
                text.sections += outline
                text.segments += [position] * len(outline)
                text.offsets += accumulate(map(_SIZE, outline[:-1]), initial=start)
        return text

    def edits(self, before: Sequence[int], after: Sequence[int], part: str) -> list[Edit]:
        """The edits that turn the old call's segments `before` into the new call's `after`."""
        old, new = self.old, self.new
        if [old.hashes[i] for i in before] == [new.hashes[i] for i in after]:
            return []
        was, now = self.text(old, before), self.text(new, after)
        if any(section.rough for section in was.sections + now.sections):
            was = self.text(old, before, like=now.sections)
            now = self.text(new, after, like=was.sections)
        end = old.bytes_between(0, before[-1] + 1 if before else old.head)
        found = edits.compare(was, now, part, end)
        for edit in found:
            edit.address = addresses.of_edit(edit, was, now, part, self._place(before))
        if found or not was.sections:
            return found
        # Every line is the same, so blank lines or the split into blocks changed.
        at = next((n for n, i in enumerate(was.segments) if old.hashes[i] not in new.hashes), 0)
        spacing = Edit(
            source=part,
            name=part,
            section=was.sections[at],
            segment=was.segments[at],
            offset=was.offsets[at],
        )
        spacing.before, spacing.after = (
            [Line(hash=n, size=0, masked_hash=0, unordered_hash=0)] for n in (0, 1)
        )
        return [spacing.settle()]

    def _place(self, segments: Sequence[int]) -> Place:
        if not segments or segments[0] < self.old.head:
            return Place.SYSTEM
        return Place.OPENING if segments[0] == self.old.head else Place.TURN

    def whole(self, segment: int, source: str, how: How, sign: Sign) -> Blame:
        """A change that begins where one of the old call's segments does."""
        offset = self.old.bytes_between(0, segment)
        return Blame(
            source=source,
            name=source,
            fix=Fix.NONE,
            sign=sign,
            how=how,
            segment=segment,
            offset=offset,
        )

    def blame(self, edit: Edit) -> Blame:
        removed, added = edit.removed, edit.added
        was, now = ([*filter(None, map(_TEXT, side[:_SHOWN_LINES]))] for side in (removed, added))
        # Neither a block's fields nor the stand-ins for blank lines have any text.
        written = edit.section.key != FIELDS_KEY and any(map(_SIZE, removed + added))
        return Blame(
            source=edit.source,
            name=edit.name,
            detail=edit.detail,
            fix=Fix.NONE,
            sign=self._sign(edit),
            how=edit.how,
            values=edit.values,
            segment=edit.segment,
            offset=edit.offset,
            removed_bytes=size_of(removed),
            added_bytes=size_of(added),
            size=size_of(edit.after),
            locations=edit.locations,
            fix_class=edit.section.fix_class,
            removed_text=excerpts(was, now),
            added_text=excerpts(now, was),
            address=edit.address,
            lines=len(removed + added) * written,
        )

    def _sign(self, edit: Edit) -> Sign:
        """The shape of the change decides first, then the evidence for class A, B or C."""
        values = set(edit.values)
        if edit.how is How.REORDERED:
            return Sign.ORDER
        if values == {WHITESPACE}:
            return Sign.REWRITE
        if values and values <= _TIMES:
            return Sign.TIME
        if self._is_echo(edit):
            return Sign.ECHO
        if Value.ID in values and Value.COUNTER not in values:
            return Sign.ONE_TURN
        return Sign.ONE_TURN if self._lasted_one_turn(edit) else Sign.STATE

    def _is_echo(self, edit: Edit) -> bool:
        """The latest tool exchange told of every line that came or went."""
        added, removed = edit.added, edit.removed
        # The only line of a list that gets its first items just said that it was empty.
        filled = added and len(removed) == 1 and removed[0].size < _PLACEHOLDER_BYTES
        if filled and len(edit.before) <= _FRAME_LINES + 1:
            removed = []
        return {line.hash for line in added + removed}.issubset(self.new.call.echoes)

    def _lasted_one_turn(self, edit: Edit) -> bool:
        trail = self.old.verdict.trail
        if edit.how is How.REMOVED:
            # A section that the first turn already had arrived with that turn.
            return edit.source in trail.grown or (trail.user_turn == 0 and not edit.after)
        removed, added = size_of(edit.removed), size_of(edit.added)
        # One line that only ever gets longer is a list that grows.
        anew = len(edit.removed) > 1 or added <= removed
        if not anew or removed < _REPLACED_BYTES or not self.new.opens_user_turn:
            return False
        arrived = edit.source in trail.grown or trail.user_turn == 0
        return arrived and 2 * shared_bytes(edit.before[1:], edit.after) < removed
