"""What a call sent again, and so could have read had nothing gone wrong."""

from collections.abc import Sequence

from msgspec.structs import replace

from cachewhy.model.call import REPLY_KINDS
from cachewhy_collector.diagnosis.causes import markers
from cachewhy_collector.diagnosis.diff.alignment import Alignment
from cachewhy_collector.diagnosis.entry import OutlineSource
from cachewhy_collector.diagnosis.matching.overlap import ALIKE, Overlap
from cachewhy_collector.diagnosis.tokens import TAIL_TOKENS, Tokens
from cachewhy_collector.diagnosis.verdict import Blame, Cause, Fix, How, Relation, Sign, Trail

# Less than this is not worth a marker, or a new order of the prompt.
WORTHWHILE_TOKENS = 256
# A cut that follows another within this many calls is a sliding window.
_CALLS_BETWEEN_COMPACTIONS = 3


class Baseline:
    """`shared` tokens were sent before, and `reusable` is the part that no excuse covers."""

    def __init__(self, ranked: Sequence[Overlap], outlines: OutlineSource) -> None:
        self.overlap = overlap = ranked[0]
        self.old, self.new = old, new = overlap.old, overlap.new
        self.changes: list[Blame] = []
        self.trail, self.compacted = Trail(), False
        # How many of the old call's segments were of use to the new one.
        self.end = len(old.kinds) if overlap.is_parent else overlap.prefix
        self._shared_bytes = overlap.sent_again
        self.shared = self.reusable = self._tokens(self._shared_bytes)
        alignment = Alignment(old, new, outlines)
        if overlap.is_parent:
            self._of_parent(alignment)
        else:
            self._of_sibling(alignment, [other for other in ranked if not other.is_parent])
        # False while an outline is missing. Then the one change says only where the prompts part.
        self.attributed = not alignment.incomplete
        if not self.attributed:
            at, offset = overlap.prefix, old.bytes_between(0, overlap.prefix)
            self.changes = [Blame(source="", name="", fix=Fix.NONE, segment=at, offset=offset)]
        self.stored = markers.stored(old, self.end)
        if self.stored is not None:
            self._round_to_markers(self.stored)

    def _of_parent(self, alignment: Alignment) -> None:
        """Text that a conversation replaced counts too: left as it was, it would have been read."""
        old, new, past = self.old, self.new, self.old.verdict.trail
        self.changes = changes = alignment.of_parent()
        dropped = alignment.dropped_bytes
        answered = min(old.size - dropped, new.bytes_between(0, new.last_reply))
        kept = max(self.overlap.shared, answered)
        if new.history_is_held or kept != self.overlap.shared:
            self.shared = self.reusable = self._tokens(old.size if new.history_is_held else kept)
        if changes and self._is_tail(changes[-1], kept):
            self.reusable = self._tokens(min(kept, changes.pop().offset))
        grown = {change.source for change in changes if change.how in (How.ADDED, How.EDITED)}
        since_cut = 0 if past.cut_at is None else past.depth + 1 - past.cut_at
        rare = not 0 < since_cut < _CALLS_BETWEEN_COMPACTIONS
        # The newest turn makes up for some of a cut, but under a window for all of it.
        shrank = old.has_reply and 2 * new.history_size < (1 + ALIKE) * old.history_size
        shorter = shrank or bool(new.call.caching.cleared_tokens)
        self.compacted = rare and shorter and dropped >= (1 - ALIKE) * old.history_size
        self.trail = Trail(
            depth=0 if dropped or rare else since_cut,
            user_turn=min(past.user_turn + new.opens_user_turn, 1),
            cut_at=0 if dropped or not rare else None,
            grown=tuple(sorted(grown.union(() if new.opens_user_turn else past.grown))),
        )

    def _is_tail(self, change: Blame, kept: int) -> bool:
        """It touched only the very end of the request, which was meant for that call alone."""
        old, offset = self.old, change.offset
        whole = change.sign is Sign.REWRITE and change.how not in (How.EDITED, How.REORDERED)
        if not whole or change.segment < max(old.last_turn, markers.reach(old)):
            return False
        own = max(change.removed_bytes, change.size * (change.how is How.MOVED))
        # A closing line or two may follow it, such as "Answer as the assistant."
        closing = old.total - old.tokens(offset + own).likely < 2 * old.rule.slack_tokens
        return closing and old.tokens(kept).likely - old.tokens(offset).likely < TAIL_TOKENS

    def _of_sibling(self, alignment: Alignment, unrelated: list[Overlap]) -> None:
        old, new, overlap = self.old, self.new, self.overlap
        # The first call of a release cannot read what the release has edited.
        steady = self._steady_bytes(unrelated[1:]) if old.call.release == new.call.release else 0
        if steady and (changes := alignment.of_sibling()):
            self.changes, self.end = changes, overlap.end
        low, likely, high = scaled = self._tokens(overlap.opening + steady * bool(self.changes))
        # What such calls read when all went well is surer than scaling.
        hits = [other.old for other in unrelated if other.old.verdict.cause is Cause.HIT]
        reads = [hit.read for hit in hits if hit.verdict.relation is Relation.SIBLING]
        likely = max(filter(scaled.is_near, reads), default=likely)
        # A cache for each tenant is a choice, and its first call a cold start. One a call is not.
        caches = [other.old.cache for other in unrelated]
        expected = old.cache == new.cache or 1 < len(set(caches)) == len(caches)
        self.reusable = Tokens(min(low, likely), likely, high) if expected else Tokens.exactly(0)

    def _steady_bytes(self, peers: list[Overlap]) -> int:
        """How much of what unrelated calls share behind their first difference is no coincidence.

        It is the rest of an opening that is much the same, most of what is left, or in every call.
        """
        old, new, overlap = self.old, self.new, self.overlap
        end = self._shared_bytes
        if old.has_reply and not new.has_reply:
            # What another user asked in a later turn is no part of a prompt that opens a chat.
            end = min(overlap.between(0, old.positions(REPLY_KINDS, old.head)[0]), end)
        behind = max(end - overlap.opening, 0)
        # The opening that differs is the head, or else the worked examples behind it.
        same = old.head_key == new.head_key
        was, now = (range(e.head, e.last_turn) if same else range(e.head) for e in (old, new))
        if overlap.prefix < max(was.stop, now.stop) and overlap.likeness(was, now) >= ALIKE:
            if markers.reach(old, min(old.last_turn, overlap.end)) > overlap.prefix:
                # However little follows the change, all since the marker ahead of it is lost.
                lost = overlap.shared - old.bytes_between(0, markers.reach(old, overlap.prefix))
                return behind + 1 if new.tokens(lost).likely >= WORTHWHILE_TOKENS else 0
        elif new.tokens(behind).likely < WORTHWHILE_TOKENS:
            return 0
        elif behind < ALIKE * (max(old.size, new.size) - overlap.opening):
            peers = [peer for peer in peers if peer.old.head_key == new.head_key or peer.behind]
            others = {peer.old.verdict.conversation for peer in peers} - {old.verdict.conversation}
            in_all = set(overlap.behind).intersection(*(peer.behind for peer in peers))
            behind = min(sum(overlap.behind[hash] for hash in in_all), behind) if others else 0
        return behind if behind and new.tokens(behind).likely >= WORTHWHILE_TOKENS else 0

    def _round_to_markers(self, stored: int) -> None:
        """Such a cache rounds down to a marker, which is no fault while the marker moves along."""
        old, new, changes, marked = self.old, self.new, self.changes, markers.reach(self.old)
        moves = markers.reach(new) - new.head > marked - old.head or new.history_is_held
        spare = TAIL_TOKENS if moves and self.overlap.is_parent else WORTHWHILE_TOKENS
        # Where an earlier release had its markers is no fault of this one.
        released = not self.overlap.is_parent and old.call.release != new.call.release
        if released or self.reusable.likely - stored < spare:
            same = marked <= self.overlap.prefix and self.reusable.high
            self.reusable = Tokens.exactly(stored) if same else self.reusable.at_most(stored)
        elif changes and all(0 < marked <= change.segment < old.head for change in changes):
            # Text behind the head's marker is meant to vary. The fault is steady text behind that.
            steady = old.size - old.history_size - changes[-1].offset - changes[-1].size
            if steady > old.history_size:
                self.changes = [replace(changes[0], sign=Sign.AHEAD_OF_STEADY)]

    def _tokens(self, size: int) -> Tokens:
        """Either call's count gives a range for so many shared bytes, and the narrower one holds.

        But the old count may take in the passes of a tool that the server ran, and then not fit.
        """
        old, new = self.old, self.new
        # A value that got a few bytes shorter leaves the reported count as it is.
        by_old = old.tokens(old.size if old.size - size < 8 else size)
        by_new = new.tokens_before(new.head) if new.history_is_held else new.tokens(size)
        fits = old.call.usage.prompt_tokens and by_old.low <= by_new.high + new.rule.slack_tokens
        return (by_old if fits and by_old.spread <= by_new.spread else by_new).at_most(new.total)
