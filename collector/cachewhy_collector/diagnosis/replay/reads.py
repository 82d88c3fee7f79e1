"""What a call would read with some remedies.

It starts from what it really read. A remedy removes its finding's changes, so the read goes on to
the next change that is left.
"""

from cachewhy_collector.diagnosis.causes import markers
from cachewhy_collector.diagnosis.causes.no_loss import UNREAD_WRITES
from cachewhy_collector.diagnosis.causes.obstacles import IMAGES
from cachewhy_collector.diagnosis.causes.suspects import is_suspicion
from cachewhy_collector.diagnosis.replay.behaviour import Effect
from cachewhy_collector.diagnosis.replay.prompts import After, Prompts
from cachewhy_collector.diagnosis.replay.sample import Played, PlayedChange
from cachewhy_collector.diagnosis.verdict import Blame, Cause, Fix


def read_by(prompts: Prompts, call: Played, before: After, mended: list[PlayedChange]) -> float:
    # Steady text that is moved ahead gets a marker of its own.
    reordered = prompts.split > 0 or any(prompts.has(c, Effect.OWN_MARKER) for c in mended)
    marks = reordered or prompts.unmarked is not None
    placed = marks and not reordered and call.marked and call.earlier is not None
    trims = prompts.workload.trims
    trim = remedy.trim if (remedy := prompts.remedies.get(trims.finding(call))) else None
    if not all(_is_lifted(prompts, call, *each, marks) for each in call.obstacles.items()):
        return call.read
    if not (placed or mended or call.verdict.lost_tokens or call.obstacles):
        read = _undisturbed(prompts, call, before)
    else:
        whole = (
            _placed(prompts, call, before, None)
            if placed
            else _whole(prompts, call, before, mended)
        )
        read, unspoilt = 0.0, 1.0
        for change in call.changes:
            share = unspoilt * _surviving(prompts, call, change)
            reach = _placed(prompts, call, before, change) if placed else change.read
            read, unspoilt = read + share * min(reach, whole), unspoilt - share
        read += unspoilt * whole
    cut = trims.read(call, trim) if trim else None
    return read if cut is None else min(read, cut)


def _is_lifted(prompts: Prompts, call: Played, finding: str, blame: Blame, marks: bool) -> bool:
    if (remedy := prompts.remedies.get(finding)) is None:
        return prompts.behaviours[blame.fix].effect is Effect.MARKERS and marks
    if remedy.fix is Fix.NONE:
        return True
    doubtful = is_suspicion(blame, call.rule) or blame.source == IMAGES
    return blame.fix is not Fix.NONE and (prompts.hopeful or not doubtful)


def _undisturbed(prompts: Prompts, call: Played, before: After) -> float:
    """It reads what it did, and what the remedies added to that."""
    if call.parent and call.verdict.cause is not Cause.COMPACTION:
        return call.read + before.gained * bool(call.read)
    entry, read = call.entry, call.read + prompts.more_tools(call) * bool(call.read)
    ahead = call.read / call.per_byte if call.per_byte else 0
    for at, segment in enumerate(entry.hashes if prompts.pinned and call.earlier else ()):
        size = prompts.pinned.get(segment)
        if size and entry.bytes_between(0, at + 1) > ahead + size / 2:
            read += size * call.per_byte
    return read


def _whole(prompts: Prompts, call: Played, before: After, mended: list[PlayedChange]) -> float:
    """What it reads with nothing in the way, under the application's own markers."""
    unread = any(blame.source == UNREAD_WRITES for blame in call.obstacles.values())
    attributed = (call.obstacles or call.changes) and not unread
    whole: float = call.read + call.verdict.lost_tokens * bool(attributed)
    if not call.parent:
        return whole + prompts.more_tools(call) * bool(whole)
    if mended:  # The source may have shrunk, and now stays as it was.
        old = call.parent.entry
        stored = markers.stored(old, call.shared)
        sent = old.tokens_before(call.shared).likely if stored is None else stored
        whole = max(whole, call.rounded(sent))
    return whole + before.gained * bool(whole)


def _placed(prompts: Prompts, call: Played, before: After, change: PlayedChange | None) -> float:
    """What it reads up to a change, with a marker behind the head and one in the history."""
    old = (call.earlier or call).entry
    longer = prompts.longer or call.lives_long
    lifetime = call.rule.long_ttl_seconds if longer else call.rule.ttl_seconds
    if not call.read and lifetime and (call.verdict.idle_seconds or 0) > lifetime:
        return 0
    end = min(call.shared, change.blame.segment) if change else call.shared
    last = len(old.kinds) - (prompts.unmarked or 0)
    if old.head < last <= end:
        return call.rounded(old.tokens_before(last).likely + before.gained)
    if end < old.head and (call.changes or not (prompts.state and prompts.hopeful)):
        return min(call.read, old.tokens_before(end).high)
    head = old.tokens_before(old.head)
    if end >= old.head and not call.changes and head.is_near(call.read):
        return call.read + prompts.more_tools(call)
    # Another conversation's own state stands behind the steady text, which has its marker.
    apart = not call.follows and old.head_key != call.entry.head_key
    state = sum(prompts.state.values()) * call.per_byte * apart
    return call.rounded(head.likely - state + prompts.more_tools(call))


def _surviving(prompts: Prompts, call: Played, change: PlayedChange) -> float:
    """The share of such changes that still happen."""
    if (remedy := prompts.remedies.get(change.finding)) is None:
        return 1
    if prompts.held and prompts.has(change, Effect.ALL_TOOLS):
        return prompts.held[call] != prompts.held.get(call.parent)
    return prompts.behaviours[remedy.fix].surviving(change.blame, call, prompts.hopeful)


def short_of_moved(prompts: Prompts, call: Played, read: float) -> float:
    """Moved text is read only where it stays, and only by its own conversation."""
    old, unread = call.earlier, 0.0
    goes_on = call.follows and call.verdict.cause is not Cause.COMPACTION
    for moved, remedy in prompts.moved:
        if not goes_on or prompts.rides(old or call, moved, remedy):
            size = moved.sizes.get(old, moved.sizes[None]) * call.per_byte
            unread += min(max(read - moved.offset * call.per_byte, 0), size)
    return call.rounded(max(read - unread, 0)) if unread else read
