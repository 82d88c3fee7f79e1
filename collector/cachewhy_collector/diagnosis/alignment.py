"""Aligns a call with an earlier one, and lists every change ahead of its new tail."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from cachewhy.call import REPLY_KINDS, Kind
from cachewhy.outline import Line
from cachewhy.values import Value
from cachewhy_collector.diagnosis import edits, similarity
from cachewhy_collector.diagnosis.edits import WHITESPACE, Edit, Placed
from cachewhy_collector.diagnosis.entry import Entry, OutlineSource
from cachewhy_collector.diagnosis.similarity import SYSTEM_KINDS
from cachewhy_collector.diagnosis.verdict import Blame, Fix, How

TOOLS, OLDEST_TURNS, SIDE_CALL = "tools", "oldest turns", "side call"
_SYSTEM_PROMPT, _USER_MESSAGE = "system prompt", "user message"
_HISTORY_SOURCES: dict[str, str] = {
    Kind.THINKING: "earlier reasoning",
    Kind.ASSISTANT: "earlier replies",
    Kind.TOOL_CALL: "earlier tool calls",
    Kind.TOOL_RESULT: "earlier tool results",
    Kind.MEDIA: "earlier media",
    Kind.USER: _USER_MESSAGE,
}
_SHOWN_LINES = 12
_REPLACED_BYTES = 160


class Alignment:
    def __init__(self, old: Entry, new: Entry, outlines: OutlineSource) -> None:
        self._old, self._new, self._outlines = old, new, outlines
        # An outline that a change needed has not arrived, so the changes cannot be trusted.
        self.incomplete = False
        # Bytes of history, ahead of the earlier call's last turn, that are gone.
        self.dropped_bytes = 0

    def of_parent(self) -> list[Blame]:
        old, new = self._old, self._new
        if new.history_is_held:
            # Such a request repeats its tools and instructions, or leaves out both.
            return [*self._tools(), *self._blamed(self._system(Kind.SYSTEM))] if new.head else []
        if old.head_key == new.head_key:
            return _merged(self._history([]))
        system = self._system(SYSTEM_KINDS)
        history = list(self._history(system))
        if self._is_side_call():
            return [self._whole(old.shared_prefix(new), SIDE_CALL, How.EDITED, Fix.INHERIT)]
        return _merged([*self._tools(), *self._blamed(system), *history])

    def of_sibling(self) -> list[Blame]:
        old, new = self._old, self._new
        if old.head_key != new.head_key:
            return _merged([*self._tools(), *self._blamed(self._system(SYSTEM_KINDS))])
        before, after = (e.positions(Kind.USER, e.head) for e in (old, new))
        return self._blamed(self._compare(before, after, _USER_MESSAGE))

    def _tools(self) -> Iterator[Blame]:
        old, new = self._old, self._new
        before, after = old.positions(Kind.TOOL), new.positions(Kind.TOOL)
        if [old.hashes[i] for i in before] == [new.hashes[i] for i in after]:
            return
        was, now = (
            {placed.section.key: placed for placed in self._placed(entry, positions)}
            for entry, positions in ((old, before), (new, after))
        )
        if list(was) != list(now):
            at = next((i for i, (a, b) in enumerate(zip(was, now, strict=False)) if a != b), None)
            at = min(len(was), len(now)) if at is None else at
            gone, come = was.keys() - now.keys(), now.keys() - was.keys()
            how = _how(bool(gone), bool(come))
            blame = self._whole(
                at, TOOLS, how, Fix.SORT if how is How.REORDERED else Fix.HOLD_TOOLS
            )
            blame.removed_text, blame.added_text = (
                tuple(name for key in side if key in keys and (name := side[key].section.name))
                for side, keys in ((was, gone), (now, come))
            )
            yield blame
        for key in was:
            if key in now and was[key].section.hash != now[key].section.hash:
                yield from self._tool_edit(was[key], now[key])

    def _tool_edit(self, was: Placed, now: Placed) -> Iterator[Blame]:
        for edit in edits.compare([was], [now], "tool", was.offset):
            blame = self._blame(edit)
            blame.name, blame.detail = was.section.name or f"tool {was.segment + 1}", None
            if was.section.bag == now.section.bag and edit.values != (WHITESPACE,):
                blame.source, blame.name, blame.detail = TOOLS, TOOLS, was.section.name
                blame.how, blame.fix, blame.values = How.REORDERED, Fix.SORT, ()
            elif blame.fix in (Fix.FREEZE, Fix.APPEND):
                blame.fix = Fix.HOLD_TOOLS
            yield blame

    def _system(self, kinds: str) -> list[Edit]:
        before, after = (e.positions(kinds, 0, e.head) for e in (self._old, self._new))
        return self._compare(before, after, _SYSTEM_PROMPT)

    def _compare(self, before: Sequence[int], after: Sequence[int], part: str) -> list[Edit]:
        old, new = self._old, self._new
        if [old.hashes[i] for i in before] == [new.hashes[i] for i in after]:
            return []
        was, now = self._placed(old, before), self._placed(new, after)
        end = old.bytes_between(0, before[-1] + 1 if before else old.head)
        found = edits.compare(was, now, part, end)
        if found or not was:
            return found
        # Every line is the same, so blank lines or the split into blocks changed.
        blank = [Line(hash=number, size=0, shape=0, bag=0) for number in (0, 1)]
        changed = next((p for p in was if old.hashes[p.segment] not in new.hashes), was[0])
        return [
            Edit(
                source=part,
                name=part,
                section=changed.section,
                segment=changed.segment,
                offset=changed.offset,
                before=blank[:1],
                after=blank[1:],
            )
        ]

    def _placed(self, entry: Entry, positions: Sequence[int]) -> list[Placed]:
        placed = []
        for position in positions:
            outline = self._outlines.get(entry.hashes[position])
            self.incomplete |= outline is None
            offset = entry.bytes_between(0, position)
            for section in outline or ():
                placed.append(Placed(section, position, offset))
                offset += section.size
        return placed

    def _is_side_call(self) -> bool:
        """The history is sent under another head altogether, not under an edited one."""
        old, new = self._old, self._new
        if Kind.TOOL in old.kinds and Kind.TOOL not in new.kinds:
            return True
        was, now = (similarity.system_lines(entry, self._outlines) for entry in (old, new))
        if not was or not now or was[0].shape == now[0].shape:
            return False
        sizes = similarity.size_of(was), similarity.size_of(now)
        one_edited_line = len(was) == len(now) == 1 and min(sizes) > 0.8 * max(sizes)
        return similarity.shared_bytes(was, now) < 0.2 * min(sizes) and not one_edited_line

    def _history(self, system: list[Edit]) -> Iterator[Blame]:
        """Changes to history. An edit in `system` that only took in a message is taken out."""
        old, new = self._old, self._new
        grew = new.has_reply and new.hashes[new.last_reply :] != old.hashes[old.last_reply :]
        tail = new.last_reply if grew else len(new.hashes)
        before, after = old.hashes[old.head :], new.hashes[new.head :]
        if after[: len(before)] == before:
            return
        matcher = SequenceMatcher(None, before, new.hashes[new.head : tail], autojunk=False)
        for tag, i1, i2, j1, j2 in matcher.get_opcodes():
            gone, come = range(old.head + i1, old.head + i2), range(new.head + j1, new.head + j2)
            if tag != "equal" and i1 < len(before):
                yield from self._replaced(gone, come, system)

    def _replaced(self, gone: range, come: range, system: list[Edit]) -> Iterator[Blame]:
        old, new = self._old, self._new
        spoken = Kind.ASSISTANT + Kind.TOOL_CALL
        lost_replies = [
            i for i in gone if old.kinds[i] in spoken and old.hashes[i] not in new.hashes
        ]
        if len(lost_replies) > sum(new.kinds[j] in spoken for j in come) and (
            any(old.kinds[i] not in REPLY_KINDS for i in gone)
        ):
            self.dropped_bytes += old.bytes_between(gone.start, gone.stop)
            yield self._whole(gone.start, OLDEST_TURNS, How.REMOVED, Fix.BATCH_TRIM)
            return
        spare = list(come)
        for i in gone:
            twin = next((j for j in spare if new.kinds[j] == old.kinds[i]), None)
            if old.hashes[i] in new.hashes[new.head :] and old.hashes.count(old.hashes[i]) == 1:
                yield self._segment(old, i, i, How.MOVED)
            elif twin is not None:
                spare.remove(twin)
                yield from self._edited(i, twin)
            elif old.kinds[i] == Kind.MEDIA and i < old.last_turn:
                spare = spare[1:]  # Its placeholder.
                self.dropped_bytes += old.sizes[i]
                yield self._whole(i, _HISTORY_SOURCES[Kind.MEDIA], How.REMOVED, Fix.BATCH_TRIM)
            else:
                moved = _take_in(system, old.lines([i], self._outlines), How.ADDED)
                yield self._segment(old, i, i, How.MOVED if moved else How.REMOVED)
        for j in spare if gone.stop < len(old.hashes) else ():
            if new.hashes[j] not in old.hashes[old.head :]:
                moved = _take_in(system, new.lines([j], self._outlines), How.REMOVED)
                yield self._segment(new, j, gone.start, How.MOVED if moved else How.ADDED)

    def _edited(self, i: int, j: int) -> Iterator[Blame]:
        old, new, kind = self._old, self._new, self._old.kinds[i]
        if kind == Kind.TOOL_RESULT and i < old.last_turn and 2 * new.sizes[j] < old.sizes[i]:
            self.dropped_bytes += old.sizes[i] - new.sizes[j]
            yield self._whole(i, _HISTORY_SOURCES[kind], How.EDITED, Fix.BATCH_TRIM)
        elif kind not in Kind.USER + SYSTEM_KINDS:
            blame = self._segment(old, i, i, How.EDITED)
            if kind == Kind.TOOL_CALL and (found := self._compare([i], [j], blame.name)):
                same_words = len({edit.section.bag for edit in found}) == 1 or all(
                    edit.how is How.REORDERED for edit in found
                )
                blame.values = found[0].values
                blame.how = How.REORDERED if same_words and not blame.values else How.EDITED
            yield blame
        elif i < old.last_turn and not any(k in REPLY_KINDS for k in old.kinds[:i]):
            # An opening message that holds state is a system prompt in all but name.
            yield from self._blamed(self._compare([i], [j], _USER_MESSAGE))
        else:
            for edit in self._compare([i], [j], _USER_MESSAGE)[:1]:
                blame = self._blame(edit)
                if edit.section.opener == "paragraph" or not new.has_reply:
                    blame.source = blame.name = _USER_MESSAGE if new.has_reply else "transcript"
                blame.fix = Fix.PIN
                yield blame

    def _segment(self, entry: Entry, index: int, at: int, how: How) -> Blame:
        """A change to a whole segment of history, named for its first heading if it has one."""
        kind = entry.kinds[index]
        blame = self._whole(at, _HISTORY_SOURCES.get(kind, "system message"), how, Fix.PIN)
        placed = self._placed(entry, [index]) if kind in Kind.USER + SYSTEM_KINDS else []
        if placed and (section := placed[0].section).lines:
            blame.locations, blame.fix_class = section.lines[0].locations, section.fix_class
            if section.opener != "paragraph":
                blame.source = edits.source_of(section.key)
                blame.name = edits.name_of(section, blame.name)
        return blame

    def _whole(self, segment: int, source: str, how: How, fix: Fix) -> Blame:
        offset = self._old.bytes_between(0, segment)
        return Blame(source=source, name=source, how=how, fix=fix, segment=segment, offset=offset)

    def _blamed(self, found: list[Edit]) -> list[Blame]:
        return [self._blame(edit) for edit in found]

    def _blame(self, edit: Edit) -> Blame:
        removed, added = edit.removed, edit.added
        return Blame(
            source=edit.source,
            name=edit.name,
            detail=edit.detail,
            fix=self._fix(edit),
            how=edit.how,
            values=edit.values,
            segment=edit.segment,
            offset=edit.offset,
            added_bytes=similarity.size_of(added),
            locations=edit.locations,
            fix_class=edit.section.fix_class,
            removed_text=tuple(line.text for line in removed[:_SHOWN_LINES] if line.text),
            added_text=tuple(line.text for line in added[:_SHOWN_LINES] if line.text),
        )

    def _fix(self, edit: Edit) -> Fix:
        """The shape of the change decides first, then the evidence for class A, B or C."""
        old, new, values, how = self._old, self._new, set(edit.values), edit.how
        if how is How.REORDERED:
            return Fix.SORT
        if how is How.MOVED or values == {WHITESPACE}:
            return Fix.PIN
        if values and values <= {Value.CLOCK, Value.AGE}:
            return Fix.COARSEN
        if Value.ID in values and Value.COUNTER not in values:
            return Fix.ATTACH
        if all(line.hash in new.call.echoes for line in edit.added or edit.removed):
            return Fix.FREEZE
        # A section that the first turn already had counts as grown in it.
        trail = old.verdict.trail
        grown = edit.source in trail.grown or (trail.user_turn == 0 and not edit.after)
        if how is How.REMOVED and grown:
            return Fix.ATTACH
        kept = similarity.shared_bytes(edit.before[1:], edit.after)
        body = similarity.size_of(edit.before[1:] or edit.before)
        replaced = how is How.EDITED and not values and body >= _REPLACED_BYTES and kept < body / 2
        return Fix.ATTACH if replaced and new.opens_user_turn else Fix.APPEND


def _how(removed: bool, added: bool) -> How:
    if removed or added:
        return How.EDITED if removed and added else How.REMOVED if removed else How.ADDED
    return How.REORDERED


def _take_in(system: list[Edit], lines: list[Line], how: How) -> bool:
    """Removes from `system` the edits that are these lines, arriving or leaving."""
    size = similarity.size_of(lines)
    taken = []
    for edit in system:
        changed = edit.added if how is How.ADDED else edit.removed
        own = similarity.size_of(changed)
        # One long line under another prefix shares no hash, but has nearly the same size.
        same_size = edit.how is how and size > _REPLACED_BYTES and abs(own - size) < size / 5
        if same_size or (own and 2 * similarity.shared_bytes(changed, lines) >= own):
            taken.append(edit)
    system[:] = [edit for edit in system if edit not in taken]
    return bool(taken)


def _merged(changes: Iterator[Blame] | list[Blame]) -> list[Blame]:
    """The first change of each source, in prompt order."""
    first: dict[str, Blame] = {}
    for change in sorted(changes, key=lambda change: change.offset):
        kept = first.setdefault(change.source, change)
        if kept.detail != change.detail:
            kept.detail = None
    return list(first.values())
