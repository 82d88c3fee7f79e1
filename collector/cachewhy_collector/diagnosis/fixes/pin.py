"""For text that was sent, and then moved, dropped or rendered anew."""

from cachewhy.layout.fixes.strings import Verb
from cachewhy_collector.diagnosis.diff.history import STORED_SOURCES
from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.fixes.attach import AT_THE_END, where_to_drop
from cachewhy_collector.diagnosis.fixes.common import strings
from cachewhy_collector.diagnosis.fixes.common.recipe import Recipe, Words
from cachewhy_collector.diagnosis.fixes.common.snippets import Setup, Snippet, has_layout
from cachewhy_collector.diagnosis.fixes.common.strings import Wired
from cachewhy_collector.diagnosis.fixes.place_marker import markers_left
from cachewhy_collector.diagnosis.replay.remedy import Case, Remedy, with_markers
from cachewhy_collector.diagnosis.rules import Rule
from cachewhy_collector.diagnosis.tally import Example
from cachewhy_collector.diagnosis.verdict import Blame, Fix, How, Place, Sign

# Text up to this size may keep its size and yet change, as a line with a clock does.
_STAMP_BYTES = 256
_MOST_UNMARKED = 3

_WRITTEN = Snippet(
    python="""
# Give $name one place in the history. Store each message as it was sent, and send that again.
history.append(message_as_sent)
""",
    typescript="""
// Give $name one place in the history. Store each message as it was sent, and send that again.
history.push(messageAsSent);
""",
)
_STORED = Snippet(
    python="""
import json

# Store each message exactly as it was sent or received, and send that again.
history.append(json.loads(stored_text))  # From a text column, which keeps key order.
""",
    typescript="""
// Store each message exactly as it was sent or received, and send that again.
history.push(JSON.parse(storedText)); // From a text column, which keeps key order.
""",
)


class Pin(Recipe):
    label = "Pin it in place"
    words = Words(
        "Give it one place and one rendering, and replay it there",
        "Text that used to sit next to the newest message will be further from it.",
    )
    evidence = "moved, dropped or rewrote something already sent"
    hint = AT_THE_END
    verbs = (Verb.PLACE_MARKER,)

    def fits(self, blame: Blame, entry: Entry) -> bool:
        return blame.sign is Sign.REWRITE

    def notes(self, example: Example, rule: Rule) -> list[str]:
        dropped = [] if example.blame.how is How.EDITED else where_to_drop(rule)
        return super().notes(example, rule) + dropped + markers_left(example, rule)

    def snippet(self, setup: Setup) -> str | None:
        blame = setup.example.blame
        if not _uses_layout(setup.example):
            return setup.fill(_STORED if blame.source in STORED_SOURCES else _WRITTEN)
        is_steady = blame.how is How.MOVED or blame.values or setup.remedy.once
        return setup.placed("pin" if is_steady else "attach")

    def remedies(self, case: Case) -> list[Remedy]:
        remedy = Remedy(self.fix, once=_is_constant(case.changes))
        marks = _uses_layout(case.example) and case.is_marked
        return with_markers(remedy, case.calls) if marks else [remedy]

    def growth(self, blame: Blame, remedy: Remedy) -> int:
        return 0 if remedy.once else super().growth(blame, remedy)

    def wired(self, case: Case, remedy: Remedy) -> Wired | None:
        return None if case.history_is_held else _pinned(case.changes) or _unmarked(case)


def _uses_layout(example: Example) -> bool:
    return has_layout(example) and example.blame.source not in STORED_SOURCES


def _is_constant(changes: list[Blame]) -> bool:
    taken = all(c.how is How.REMOVED and c.source not in STORED_SOURCES for c in changes)
    sizes = {change.removed_bytes for change in changes}
    return taken and len(changes) > 2 and len(sizes) == 1 and min(sizes) > _STAMP_BYTES


def _pinned(changes: list[Blame]) -> Wired | None:
    moved = [blame.address for blame in changes if blame.how is How.MOVED and blame.address]
    if len({a.name for a in moved}) != 1 or len(moved) < strings.AGREEMENT * len(changes):
        return None
    # A user's text must not become part of the system prompt.
    is_system = all(address.place is Place.SYSTEM for address in moved)
    return strings.plain(Verb.PIN if is_system else Verb.PIN_FIRST, Remedy(Fix.PIN), moved[0].name)


def _unmarked(case: Case) -> Wired | None:
    """What is dropped from the end of each request is harmless behind the last marker."""
    blocks = [
        len(call.parent.entry.kinds) - change.blame.segment
        for call in case.calls
        for change in call.changes
        if call.parent and call.marked and change.finding == case.id
    ]
    if not blocks or (most := max(blocks)) > _MOST_UNMARKED:
        return None
    return strings.plain(Verb.PLACE_MARKER, Remedy(Fix.PLACE_MARKER, most), str(most))
