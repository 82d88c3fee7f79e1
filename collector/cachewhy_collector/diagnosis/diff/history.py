"""Finds what happened to the messages of an earlier call: trimmed, moved, edited or gone."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from cachewhy.layout.fixes.strings import TO_TAIL
from cachewhy.model.call import REPLY_KINDS, SYSTEM_KINDS, Kind
from cachewhy.model.outline import FIELDS_KEY, Line, Section
from cachewhy_collector.diagnosis.diff import addresses, sequences
from cachewhy_collector.diagnosis.diff.comparison import Comparison
from cachewhy_collector.diagnosis.diff.edits import Edit
from cachewhy_collector.diagnosis.diff.sources import name_of, source_of
from cachewhy_collector.diagnosis.entry import Entry, common_prefix
from cachewhy_collector.diagnosis.matching.overlap import shared_bytes, size_of
from cachewhy_collector.diagnosis.tokens import TAIL_TOKENS
from cachewhy_collector.diagnosis.verdict import Blame, How, Place, Sign

OLDEST_TURNS, USER_MESSAGE = "oldest turns", "user message"
CLEARED, MESSAGE_ORDER = "history that the server clears", "order of messages"
_SOURCES: dict[str, str] = {
    Kind.THINKING: "earlier reasoning",
    Kind.ASSISTANT: "earlier replies",
    Kind.TOOL_CALL: "earlier tool calls",
    Kind.TOOL_RESULT: "earlier tool results",
    Kind.MEDIA: "earlier media",
    Kind.USER: USER_MESSAGE,
}
# The sources that an application stores and sends again, and does not write itself.
STORED_SOURCES = frozenset(_SOURCES.values()) - {USER_MESSAGE}
_WRITTEN_KINDS = Kind.USER + SYSTEM_KINDS
_SPOKEN_KINDS = Kind.ASSISTANT + Kind.TOOL_CALL
_SUMMARY_BYTES = 160


class HistoryDiff:
    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        self._old, self._new = comparison.old, comparison.new
        # How much of the history was cut away.
        self.dropped_bytes = 0
        # For each of the old call's segments that was found edited, the new call's.
        self.counterparts: dict[int, int] = {}

    def changes(self, system: list[Edit]) -> Iterator[Blame]:
        """An edit in `system` that is only a message moving in or out is taken out of it."""
        old, new = self._old, self._new
        cleared = (new.call.caching.cleared_tokens or 0) - (old.call.caching.cleared_tokens or 0)
        if cleared > 0:  # No request shows where, but the oldest reasoning and results go first.
            first = next(iter(old.positions(Kind.THINKING + Kind.TOOL_RESULT)), old.head)
            yield self._cut(first, CLEARED, cleared * old.size // old.total)
        for gone, come in self.gaps():
            if gone.start <= old.last_reply < old.last_turn and self._gained_turns(gone, come):
                # All that follows has moved for this one reason.
                yield self._comparison.whole(
                    gone.start, "newer turns", How.ADDED, Sign.AHEAD_OF_STEADY
                )
                return
            if self._is_trim(gone, come):
                yield self._trimmed(gone, come)
            else:
                yield from self._replaced(gone, list(come), system)

    def gaps(self) -> Iterator[sequences.Gap]:
        """The stretches of segments that took each other's place, ahead of the new tail."""
        old, new = self._old, self._new
        before = old.hashes[old.head : max([old.end, *(m.end for m in old.call.caching.markers)])]
        if new.hashes[new.head : new.head + len(before)] == before:
            return
        # Leaving out the new tail makes a block that follows it the one that moved.
        grew = new.has_reply and new.hashes[new.last_reply :] != old.hashes[old.last_reply :]
        after = new.hashes[new.head : new.last_reply if grew else None]
        for was, now in sequences.gaps(before, after):
            gone = range(old.head + was.start, old.head + was.stop)
            come = range(new.head + now.start, new.head + now.stop)
            if was.start < len(before):
                yield gone, come

    def of_sibling(self) -> list[Blame]:
        """How the first messages in which two unrelated calls differ do so."""
        old, new = self._old, self._new
        i = old.shared_prefix(new)
        if i >= min(len(old.kinds), len(new.kinds)):
            return []
        if old.hashes[i] in new.hashes[i:] and new.hashes[i] in old.hashes[i:]:
            return [self._comparison.whole(i, MESSAGE_ORDER, How.REORDERED, Sign.ORDER)]
        whole = [k for k in old.positions(SYSTEM_KINDS, i + 1) if self._moved(k)]
        if whole:  # A system message in the history is better known than what stands ahead of it.
            return [self.segment(old, whole[0], i, How.MOVED)]
        self.counterparts[i] = i
        if not old.kinds[i] == new.kinds[i] == Kind.USER or self._moved(i):
            return [self.segment(old, i, i, How.EDITED)]
        found = self._comparison.edits([i], [i], USER_MESSAGE)
        for edit in found:  # An untitled input is known by its first words, which vary.
            if edit.section.opener == "paragraph" and not edit.values:
                edit.source = "input"
        return list(map(self._comparison.blame, found))

    def segment(self, entry: Entry, index: int, at: int, how: How) -> Blame:
        """A change to a whole segment, named for its first heading if it has one."""
        kind, size = entry.kinds[index], entry.sizes[index]
        blame = self._comparison.whole(at, _SOURCES.get(kind, "system message"), how, Sign.REWRITE)
        blame.size = size
        blame.removed_bytes = size if how is How.REMOVED else 0
        blame.added_bytes = size if how is How.ADDED else 0
        sections = self._comparison.text(entry, [index]).sections if kind in _WRITTEN_KINDS else []
        sections = [section for section in sections if section.key != FIELDS_KEY]
        if sections and (section := sections[0]).lines:
            blame.locations, blame.fix_class = section.lines[0].locations, section.fix_class
            blame.address = addresses.of_message(
                sections, Place.SYSTEM if kind in SYSTEM_KINDS else Place.TURN
            )
            _name_for(blame, section)
        return blame

    @cached_property
    def _counts(self) -> tuple[Counter[int], Counter[int]]:
        return Counter(self._old.hashes), Counter(self._new.hashes)

    def _moved(self, i: int) -> bool:
        """The old call's segment is elsewhere in the new one, and is not a stock phrase."""
        was, now = (counts[self._old.hashes[i]] for counts in self._counts)
        return was == 1 and now > 0

    def _gained_turns(self, gone: range, come: range) -> bool:
        was, now = self._old.kinds[gone.start : gone.stop], self._new.kinds[come.start : come.stop]
        fresh = [j for j in come if self._new.hashes[j] not in self._counts[0]]
        more = all(now.count(kind) > was.count(kind) for kind in (Kind.USER, Kind.ASSISTANT))
        return more and any(self._new.kinds[j] == Kind.ASSISTANT for j in fresh)

    def _is_trim(self, gone: range, come: range) -> bool:
        """Whole turns are gone, as against replies that were rendered anew."""
        old, new = self._old, self._new
        opens = gone.start == old.head < old.last_reply and gone.stop <= old.last_reply
        # A window's first step may take only a question.
        if opens and not come and old.kinds[gone.stop] in REPLY_KINDS:
            return not any(map(self._moved, gone))
        lost = sum(old.kinds[i] in _SPOKEN_KINDS and not self._moved(i) for i in gone)
        asked = any(old.kinds[i] not in REPLY_KINDS for i in gone)
        return asked and lost > sum(new.kinds[j] in _SPOKEN_KINDS for j in come)

    def _trimmed(self, gone: range, come: range) -> Blame:
        """Where the user's turns stay, replies or tool calls were pruned, and no window slid."""
        old, new, outlines = self._old, self._new, self._comparison.outlines
        asked = old.lines(old.positions(Kind.USER, gone.start, gone.stop), outlines)
        kept = shared_bytes(asked, new.lines(come, outlines)) if asked and come else 0
        kinds, several = old.kinds[gone.start : gone.stop], old.kinds.count(Kind.USER) > 1
        source, size = OLDEST_TURNS, old.bytes_between(gone.start, gone.stop) - kept
        if several and 2 * kept >= size_of(asked) and (kept or Kind.USER not in kinds):
            source = _SOURCES[Kind.TOOL_CALL if Kind.TOOL_CALL in kinds else Kind.ASSISTANT]
        return self._cut(gone.start, source, size)

    def _cut(self, segment: int, source: str, size: int) -> Blame:
        self.dropped_bytes += size
        blame = self._comparison.whole(segment, source, How.REMOVED, Sign.CUT)
        blame.removed_bytes = size
        return blame

    def _replaced(self, gone: range, come: list[int], system: list[Edit]) -> Iterator[Blame]:
        old, new, outlines = self._old, self._new, self._comparison.outlines
        for i in gone:
            counterpart = self._counterpart(i, gone, come)
            if self._moved(i):
                _take_in(system, old.lines([i], outlines), How.ADDED)
                yield self.segment(old, i, i, How.MOVED)
            elif counterpart is not None:
                come.remove(counterpart)
                self.counterparts[i] = counterpart
                yield from self._edited(i, counterpart)
            elif old.kinds[i] == Kind.MEDIA and i < old.last_turn:
                del come[:1]  # Its placeholder.
                yield self._cut(i, _SOURCES[Kind.MEDIA], old.sizes[i])
            else:
                moved = _take_in(system, old.lines([i], outlines), How.ADDED)
                yield self.segment(old, i, i, How.MOVED if moved else How.REMOVED)
        for j in come if gone.stop < len(old.hashes) else ():
            if new.hashes[j] not in self._counts[0]:
                moved = _take_in(system, new.lines([j], outlines), How.REMOVED)
                yield self.segment(new, j, gone.start, How.MOVED if moved else How.ADDED)

    def _counterpart(self, i: int, gone: range, come: list[int]) -> int | None:
        """The next of its kind or, where more of that kind came than went, the nearest in size."""
        old, new, kind = self._old, self._new, self._old.kinds[i]
        alike = [j for j in come if new.kinds[j] == kind]
        spare = max(len(alike) - old.kinds.count(kind, i, gone.stop), 0)
        return min(alike[: spare + 1], key=lambda j: abs(new.sizes[j] - old.sizes[i]), default=None)

    def _edited(self, i: int, j: int) -> Iterator[Blame]:
        old, new, kind = self._old, self._new, self._old.kinds[i]
        opening = not any(reply in old.kinds[:i] for reply in REPLY_KINDS)
        if kind == Kind.TOOL_RESULT and self._lost_its_tail(i, j):
            return
        if kind == Kind.TOOL_RESULT and 2 * new.sizes[j] < old.sizes[i]:
            yield self._cut(i, _SOURCES[kind], old.sizes[i] - new.sizes[j])
        elif kind not in _WRITTEN_KINDS:
            yield self._rendered_anew(i, j)
        elif not new.has_reply:
            yield from self._transcript(i, j)
        elif opening and i < old.last_turn:
            # An opening message that holds state is a system prompt in all but name.
            yield from map(self._comparison.blame, self._comparison.edits([i], [j], USER_MESSAGE))
        elif found := self._comparison.edits([i], [j], USER_MESSAGE):
            # Whatever wrapped the message is one fault, however many sections it had.
            blame = self._comparison.blame(found[0])
            blame.removed_bytes = sum(size_of(edit.removed) for edit in found)
            blame.sign = Sign.REWRITE
            section = found[0].section
            state = opening and blame.how is not How.REMOVED and section.opener != "paragraph"
            if not state:
                blame.source = blame.name = USER_MESSAGE
                _name_for(blame, section)
            yield blame

    def _lost_its_tail(self, i: int, j: int) -> bool:
        """The request's last result carried a little text that was meant for that call alone.

        No hash shows that only its end is gone, so a fix string or the read must bear that out.
        """
        old, new = self._old, self._new
        gone = old.sizes[i] - new.sizes[j]
        rest = old.tokens(old.size - gone)
        if i != old.end - 1 or gone <= 0 or old.total - rest.likely >= TAIL_TOKENS:
            return False
        is_read = new.read >= rest.low > old.tokens_before(i).high
        return is_read or any(s.startswith(TO_TAIL) for s in old.call.fixes.applied)

    def _rendered_anew(self, i: int, j: int) -> Blame:
        """The field that changed is named, where the segment has several."""
        blame = self.segment(self._old, i, i, How.EDITED)
        if self._old.kinds[i] in REPLY_KINDS and self._old.kinds[i] != Kind.TOOL_CALL:
            return blame
        outlines = self._comparison.outlines
        if (was := outlines.get(self._old.hashes[i])) and outlines.get(self._new.hashes[j]):
            for edit in self._comparison.edits([i], [j], blame.name)[:1]:
                blame.how, blame.values = edit.how, edit.values
                blame.detail = " ".join(filter(None, (was[0].name, edit.detail))) or None
        return blame

    def _transcript(self, i: int, j: int) -> Iterator[Blame]:
        """A conversation inside one message, which grows at its end and may be cut at its start."""
        comparison = self._comparison
        for edit in comparison.edits([i], [j], USER_MESSAGE):
            if edit.values or edit.how is How.REORDERED:
                yield comparison.blame(edit)
        was = self._old.lines([i], comparison.outlines)
        now = self._new.lines([j], comparison.outlines)
        # A rough line has no masked hash.
        forms = {line.hash: line.masked_hash for line in was + now}
        same = common_prefix(*([forms[line.hash] for line in side] for side in (was, now)))
        if dropped := size_of(was) - shared_bytes(was, now):
            blame = self._cut(i, OLDEST_TURNS, dropped)
        else:
            blame = comparison.whole(i, "transcript", How.ADDED, Sign.REWRITE)
        blame.offset += size_of(was[:same])
        yield blame


def _name_for(blame: Blame, section: Section) -> None:
    """A heading in a message may be the user's or a file's, and each would be a finding.

    So it is a source only if the application is known to have written it, or carries it along.
    """
    if section.opener == "paragraph":
        return
    if section.opener == "declared" or section.lines[0].locations or blame.how is How.MOVED:
        blame.source, blame.name = source_of(section.key), name_of(section, blame.name)
    else:
        blame.detail = section.name


def _take_in(system: list[Edit], lines: list[Line], how: How) -> bool:
    """Removes from `system` the edits that are these lines, arriving or leaving."""
    size, taken = size_of(lines), []
    for edit in system:
        changed = edit.added if how is How.ADDED else edit.removed
        own = size_of(changed)
        # One long line under another prefix shares no hash, but has nearly the same size.
        same_size = edit.how is how and size > _SUMMARY_BYTES and abs(own - size) < size / 5
        if same_size or (own and 2 * shared_bytes(changed, lines) >= own):
            taken.append(edit)
    system[:] = [edit for edit in system if edit not in taken]
    return bool(taken)
