"""Concludes from what two calls share whether one carries on the other's conversation."""

from cachewhy.model.call import REPLY_KINDS, Kind
from cachewhy.model.outline import Line
from cachewhy_collector.diagnosis.entry import Entry, OutlineSource, common_prefix
from cachewhy_collector.diagnosis.matching.overlap import ALIKE, Overlap, shared_lines

# Less shared history than this could be two users who both said "yes".
DISTINCTIVE_BYTES = 48
# Less than this beside a question is a name or a label, and no summary of a conversation.
_SUMMARY_BYTES = 200


def continues(overlap: Overlap, outlines: OutlineSource, *, related: bool) -> bool:
    """The new call holds the end of the old one, or is known to be `related`, and goes on."""
    old, new = overlap.old, overlap.new
    ours, theirs = new.call.conversation, old.call.conversation
    if (ours and theirs and ours != theirs) or old.end == old.head:
        return False
    if overlap.prefix >= old.end:
        return True
    alike, turn = overlap.head_likeness >= ALIKE, overlap.between(old.last_turn, old.end)
    if not new.has_reply and not old.has_reply:
        kept = overlap.shared - overlap.opening + DISTINCTIVE_BYTES >= old.size - overlap.shared
        return alike and kept and _transcript_grew(old, new, outlines)
    if not new.has_reply:  # A compaction may keep the last turn beside its summary.
        kept = 2 * turn >= max(old.bytes_between(old.last_turn), 2 * DISTINCTIVE_BYTES)
        kept &= new.history_size >= overlap.between(old.head) + _SUMMARY_BYTES
        return (kept or (related and alike)) and is_much_shorter(new, old)
    if not _is_answered(old, new):
        return False
    if related:
        return True
    if overlap.between(old.head) < DISTINCTIVE_BYTES:
        return alike and new.history_up_to(new.last_reply) == old.history_up_to(old.end)
    asked = new.answered_turn
    turns = old.bytes_between(old.last_turn, old.end), new.bytes_between(asked, new.last_reply)
    if 2 * turn >= max(min(turns), 2 * DISTINCTIVE_BYTES):
        return True
    # Examples that are drawn from a pool meet by chance, so a reply alone is not enough.
    held = max(overlap.prefix - old.head, 0) + sum(n >= DISTINCTIVE_BYTES for n in overlap.held)
    mostly = 2 * held >= old.end - old.head or 2 * overlap.between(old.head) >= old.history_size
    return mostly and overlap.between(old.last_reply, old.last_turn) > 0


def is_much_shorter(new: Entry, old: Entry) -> bool:
    return old.has_reply and new.history_size < ALIKE * old.history_size


def _is_answered(old: Entry, new: Entry) -> bool:
    """The newest reply came after the old call, which rules out a fork and shared examples."""
    reply, question = new.hashes[new.last_turn - 1], new.hashes[new.last_reply - 1]
    return (
        new.hashes.count(reply) > old.hashes.count(reply)
        # A stock reply is told apart by what it answers.
        or question in old.hashes[old.last_turn :]
        or len(new.positions(REPLY_KINDS)) > len(old.positions(REPLY_KINDS))
    )


def _transcript_grew(old: Entry, new: Entry, outlines: OutlineSource) -> bool:
    """A conversation inside one message gains lines at its end, and may lose its oldest."""
    lines = [entry.lines(entry.positions(Kind.USER), outlines) for entry in (old, new)]
    was, now = _forms(*lines), _forms(*reversed(lines))
    start = common_prefix(was, now)
    # Closing instructions follow every transcript, and a cue such as "Assistant:" gets completed.
    closing = max(common_prefix(was[start:][::-1], now[start:][::-1]), 1)
    was, now = was[start:-closing], now[start:-closing]
    if not was or not now:
        return start > 1 and bool(now)
    # Chunks of one document overlap too, but by less than a transcript keeps.
    kept = was[was.index(now[0]) :] if now[0] in was else []
    return 2 * len(kept) > max(len(was), 2) and len(now) > len(kept) and now[: len(kept)] == kept


def _forms(lines: list[Line], other: list[Line]) -> list[int]:
    """A hash for each line that is the same in both texts where they share it."""
    restamped = {x.hash for x in shared_lines(lines, other)} - {line.hash for line in other}
    return [line.masked_hash if line.hash in restamped else line.hash for line in lines]
