"""Aligns a call with an earlier one, and lists every change ahead of its new tail."""

from collections.abc import Collection, Iterator

from cachewhy.fingerprint.values import Value
from cachewhy.model.call import SYSTEM_KINDS, Kind
from cachewhy_collector.diagnosis.diff import edits
from cachewhy_collector.diagnosis.diff.comparison import Comparison
from cachewhy_collector.diagnosis.diff.edits import WHITESPACE, Edit, Text
from cachewhy_collector.diagnosis.diff.history import HistoryDiff
from cachewhy_collector.diagnosis.entry import Entry, OutlineSource, common_prefix
from cachewhy_collector.diagnosis.matching.overlap import shared_bytes, size_of
from cachewhy_collector.diagnosis.verdict import Blame, How, Sign

TOOLS, SYSTEM_PROMPT, SIDE_CALL = "tools", "system prompt", "side call"
# Whatever edits this many tools at once is one source.
_MANY_TOOLS = 3
_OWN_CONTENT = (Sign.ECHO, Sign.STATE, Sign.ONE_TURN, Sign.REWRITE)


class Alignment:
    def __init__(self, old: Entry, new: Entry, outlines: OutlineSource) -> None:
        self._old, self._new = old, new
        self._comparison = Comparison(old, new, outlines)
        self.history = HistoryDiff(self._comparison)

    @property
    def incomplete(self) -> bool:
        return self._comparison.incomplete

    @property
    def dropped_bytes(self) -> int:
        return self.history.dropped_bytes

    def of_parent(self) -> list[Blame]:
        old, new = self._old, self._new
        if new.history_is_held:
            # Such a request repeats its tools and instructions, or leaves out both.
            return _first_of_each(self._head(self._system(Kind.SYSTEM))) if new.head else []
        if old.head_key == new.head_key:
            return _first_of_each(list(self.history.changes([])))
        # A system message in front of the first question looks like head until it moves on.
        later = [new.hashes[j] for j in new.positions(SYSTEM_KINDS, new.head)]
        moved = [i for i in range(old.tools, old.head) if old.hashes[i] in later]
        system = self._system(SYSTEM_KINDS, moved)
        history = list(self.history.changes(system))
        if self._is_side_call():
            side = self._comparison.whole(
                old.shared_prefix(new), SIDE_CALL, How.EDITED, Sign.SIDE_CALL
            )
            side.name += " without the tools" * (new.tools < old.tools)
            side.removed_bytes, side.added_bytes = (e.bytes_between(0, e.head) for e in (old, new))
            return [side]
        left = [self.history.segment(old, i, i, How.MOVED) for i in moved]
        return _first_of_each([*self._head(system), *left, *history])

    def of_sibling(self) -> list[Blame]:
        """What varies between unrelated calls is one fault, but for clocks, ids and orders."""
        old, new = self._old, self._new
        if old.head_key != new.head_key:
            changes = _first_of_each(self._head(self._system(SYSTEM_KINDS)))
        else:
            changes = self.history.of_sibling()
        varying = [c for c in changes if c.sign in _OWN_CONTENT and Value.ID not in c.values]
        for change in varying:
            change.sign = Sign.AHEAD_OF_STEADY
        return [change for change in changes if change not in varying[1:]]

    def _head(self, system: list[Edit]) -> list[Blame]:
        return [*self._tools(), *map(self._comparison.blame, system)]

    def _system(self, kinds: str, without: Collection[int] = ()) -> list[Edit]:
        old, new = self._old, self._new
        before = [i for i in old.positions(kinds, old.tools, old.head) if i not in without]
        after = new.positions(kinds, new.tools, new.head)
        return self._comparison.edits(before, after, SYSTEM_PROMPT)

    def _tools(self) -> Iterator[Blame]:
        old, new = self._old, self._new
        if old.hashes[: old.tools] == new.hashes[: new.tools]:
            return
        before, after = (self._comparison.text(entry, range(entry.tools)) for entry in (old, new))
        was, now = (
            {section.key: text.only(index) for index, section in enumerate(text.sections)}
            for text in (before, after)
        )
        if list(was) != list(now):
            yield self._tool_list(was, now)
        edited = [k for k in was if k in now and was[k].sections[0].hash != now[k].sections[0].hash]
        for key in edited:
            yield from self._tool_edit(was[key], now[key], alone=len(edited) < _MANY_TOOLS)

    def _tool_list(self, was: dict[int, Text], now: dict[int, Text]) -> Blame:
        gone = [tool.sections[0] for key, tool in was.items() if key not in now]
        come = [tool.sections[0] for key, tool in now.items() if key not in was]
        how = How.of(removed=bool(gone), added=bool(come))
        sign = Sign.ORDER if how is How.REORDERED else Sign.TOOL_SET
        blame = self._comparison.whole(common_prefix(list(was), list(now)), TOOLS, how, sign)
        blame.removed_text = tuple(tool.name for tool in gone if tool.name)
        blame.added_text = tuple(tool.name for tool in come if tool.name)
        return blame

    def _tool_edit(self, was: Text, now: Text, *, alone: bool) -> Iterator[Blame]:
        tool = was.sections[0]
        for edit in edits.compare(was, now, "tool", was.offsets[0]):
            blame = self._comparison.blame(edit)
            blame.name, blame.detail = tool.name or f"tool {was.segments[0] + 1}", None
            same_words = tool.unordered_hash == now.sections[0].unordered_hash
            shuffled = same_words and edit.values != (WHITESPACE,)
            if shuffled or not alone:  # Whatever shuffles one schema shuffles them all.
                blame.source, blame.name, blame.detail = TOOLS, TOOLS, tool.name
            if shuffled:
                blame.how, blame.sign, blame.values = How.REORDERED, Sign.ORDER, ()
            elif blame.sign in (Sign.ECHO, Sign.STATE):
                blame.sign = Sign.TOOL_SET
            yield blame

    def _is_side_call(self) -> bool:
        """The history is sent under another head altogether, not under an edited one."""
        old, new = self._old, self._new
        if 4 * new.tools < old.tools:
            return True
        was, now = (e.lines(range(e.tools, e.head), self._comparison.outlines) for e in (old, new))
        if not was or not now or was[0].masked_hash == now[0].masked_hash:
            return False
        sizes = size_of(was), size_of(now)
        one_edited_line = len(was) == len(now) == 1 and min(sizes) > 0.8 * max(sizes)
        return shared_bytes(was, now) < 0.2 * min(sizes) and not one_edited_line


def _first_of_each(changes: list[Blame]) -> list[Blame]:
    """The first change of each source, in prompt order."""
    if len(changes) < 2:
        return changes
    first: dict[str, Blame] = {}
    for change in sorted(changes, key=lambda change: change.offset):
        kept = first.setdefault(change.source, change)
        if kept.detail != change.detail:
            kept.detail = None
    return list(first.values())
