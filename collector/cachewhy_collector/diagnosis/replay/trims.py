"""Puts back what a conversation cut from its history, so that it can be cut in batches instead."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from statistics import median_high

from msgspec import Struct

from cachewhy.model.call import REPLY_KINDS, Kind
from cachewhy_collector.diagnosis.diff.history import CLEARED, OLDEST_TURNS
from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.replay.sample import Played, PlayedChange
from cachewhy_collector.diagnosis.verdict import Cause

# Cuts that come more often than this are a sliding window still.
_CALLS_BETWEEN_CUTS = 3
# A question and its answer, where the whole conversation is one message.
_TURN_MESSAGES = 2


class Trim(Struct, frozen=True):
    """Leaves the newest `keep` messages alone, and cuts those before them `batch` at a time."""

    keep: int
    batch: int

    def cut(self, messages: int) -> int:
        """How many of the oldest are cut."""
        over = messages > self.keep + self.batch
        return (messages - self.keep) // self.batch * self.batch if over else 0


class Uncut:
    """Every message that a conversation has had, and how it was seen to cut them."""

    def __init__(self, sizes: Sequence[int]) -> None:
        # The bytes up to each message, and behind the last.
        self.ends = [0, *accumulate(sizes)]
        # The messages that are tool results, which a window keeps with their calls.
        self.results: set[int] = set()
        self.finding = ""
        # The oldest message that was cut, and what a call reads if it is cut again.
        self.first, self.floor = 0, 0.0
        # How much of a message goes: all under a window, and less where only results are pruned.
        self.share = 1.0

    def passed(self, messages: int) -> int:
        """The bytes from the first message that may be cut to the end of so many."""
        return max(self.ends[messages] - self.ends[self.first], 0)


class Position(Struct):
    history: Uncut
    # How many messages the conversation has had at this call, and how many bytes it lacks.
    messages: int
    removed: float


class Trims:
    def __init__(self, calls: Sequence[Played]) -> None:
        self._places: dict[Played, Position] = {}
        # For each finding and cut: how many messages it left alone, and how many the call added.
        self._seen: dict[str, list[tuple[int, int]]] = {}
        self._windows: set[str] = set()
        if any(change.blame.is_cut for call in calls for change in call.changes):
            for call in calls:
                self._places[call] = self._place(call)

    def candidates(self, finding: str) -> list[Trim]:
        """A window's limit starts at the size that it has now, as a multiple of four messages."""
        if not (seen := self._seen.get(finding)):
            return []
        kept, step = max(kept for kept, _ in seen), median_high(step for _, step in seen)
        least = _CALLS_BETWEEN_CUTS * step
        if finding not in self._windows:
            return [Trim(kept, max(kept, least) * times) for times in (1, 2, 4)]
        half = max(round(kept / 4) * 2, least + least % 2)
        return [Trim(size, size) for size in (half, half + half // 4 * 2, 2 * half)]

    def values(self, finding: str, trim: Trim) -> dict[str, int]:
        """The same trim in each unit that a framework may count in."""
        places = [(c, p) for c, p in self._places.items() if p.history.finding == finding]
        messages = sum(place.messages for _, place in places)
        tokens = sum(p.history.ends[p.messages] * call.per_byte for call, p in places) / messages
        asked = sum(call.entry.opens_user_turn for call, _ in places) or 1
        added = sum(p.messages - self._before(call, p) for call, p in places)
        sizes = {"limit": trim.keep + trim.batch, "keep": trim.keep}
        return {
            **sizes,
            "batch": trim.batch,
            **{f"{n}_turns": max(round(size * asked / added), 1) for n, size in sizes.items()},
            **{f"{n}_tokens": _round(size * tokens) for n, size in sizes.items()},
            "cut_tokens": _round(trim.batch * tokens * places[-1][1].history.share),
        }

    def finding(self, call: Played) -> str:
        """The finding whose fix changes how this call's history is cut."""
        return place.history.finding if (place := self._places.get(call)) else ""

    def growth(self, call: Played, trim: Trim) -> float:
        """How many tokens longer the prompt is, or shorter."""
        place = self._places[call]
        history = place.history
        end = trim.cut(place.messages)
        while end and end in history.results and history.finding in self._windows:
            end += 1
        cut = history.share * history.passed(min(end, place.messages))
        return (place.removed - cut) * call.per_byte

    def read(self, call: Played, trim: Trim) -> float | None:
        """The most that the call can read, if it is the one that cuts a batch."""
        place = self._places[call]
        history, was = place.history, trim.cut(self._before(call, place))
        if trim.cut(place.messages) <= max(was, history.first):
            return None
        left = (1 - history.share) * history.passed(was) * call.per_byte
        return history.floor if call.marked else call.rounded(history.floor + left)

    def _before(self, call: Played, place: Position) -> int:
        before = self._places.get(call.parent) if call.parent else None
        return before.messages if before and before.history is place.history else 0

    def _place(self, call: Played) -> Position:
        entry, before = call.entry, self._places.get(call.parent) if call.parent else None
        cut = next((c for c in call.changes if c.blame.is_cut), None)
        ours = before and cut and before.history.finding in ("", cut.finding)
        if not (before and call.parent) or (call.verdict.cause is Cause.COMPACTION and not ours):
            sizes = _messages(entry, entry.head)
            return Position(Uncut(sizes), len(sizes), 0)
        history, old = before.history, call.parent.entry
        if len(history.ends) > before.messages + 1:  # A fork, or a retry.
            history = _forked(history, before.messages)
        if entry.has_reply:
            added = _messages(entry, entry.last_reply) * (entry.hashes != old.hashes)
        else:
            grown = entry.history_size - old.history_size + (cut.blame.removed_bytes if cut else 0)
            added = [max(grown, 0) // _TURN_MESSAGES] * _TURN_MESSAGES
        if entry.kinds[entry.last_turn : entry.last_turn + 1] == Kind.TOOL_RESULT:
            asked = len(_messages(entry, entry.last_turn)) * bool(added)
            history.results.update(range((end := before.messages + len(added)) - asked, end))
        history.ends += [history.ends[-1] + size for size in accumulate(added)]
        cleared = (call.call.caching.cleared_tokens or 0) / call.per_byte
        removed = history.ends[-1] - entry.history_size + cleared if cut else before.removed
        place = Position(history, len(history.ends) - 1, removed)
        if cut and ours:
            self._note(cut, call, place, len(added))
        return place

    def _note(self, cut: PlayedChange, call: Played, place: Position, added: int) -> None:
        history, old = place.history, (call.parent or call).entry
        behind = len(_messages(old, cut.blame.segment))
        if not history.finding:
            history.finding, history.floor = cut.finding, cut.read
            history.first = max(place.messages - added - behind, 0) * old.has_reply
        if cut.blame.source in (OLDEST_TURNS, CLEARED):
            gone = bisect_left(history.ends, history.ends[history.first] + place.removed * 0.99)
            kept = place.messages - gone
            self._windows |= {cut.finding} if cut.blame.source == OLDEST_TURNS else set()
        else:
            kept = behind
            history.share = min(place.removed / (history.passed(place.messages - kept) or 1), 1)
        self._seen.setdefault(cut.finding, []).append((max(kept, 1), max(added, 1)))


def _forked(history: Uncut, messages: int) -> Uncut:
    fork = Uncut(())
    vars(fork).update(vars(history), ends=history.ends[: messages + 1])
    fork.results = {at for at in history.results if at < messages}
    fork.first = min(fork.first, messages)
    return fork


def _messages(entry: Entry, start: int) -> list[int]:
    """The sizes of the messages from a segment on. A call lists only their blocks."""
    format, sizes, last = entry.call.format, list[int](), None
    for at in range(start, len(entry.kinds)):
        kind = entry.kinds[at]
        own = format == "openai-responses" or (kind == Kind.TOOL_RESULT and "-chat" in format)
        if (role := at if own else str(kind in REPLY_KINDS)) != last:
            sizes.append(0)
        sizes[-1], last = sizes[-1] + entry.sizes[at], role
    return sizes


def _round(tokens: float) -> int:
    return int(float(f"{max(tokens, 1):.2g}"))
