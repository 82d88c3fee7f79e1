"""What the recipes make fix strings from, and a string's form in the replay."""

from collections import Counter

from msgspec import Struct

from cachewhy.layout.fixes.strings import NESTED, POSITION, USER_MESSAGE, Verb, WireFix
from cachewhy.model.call import Kind
from cachewhy_collector.diagnosis.replay.remedy import Case, Remedy
from cachewhy_collector.diagnosis.verdict import Address, Blame, Fix, Place

# A name that fits fewer of the changes than this does not fix the finding.
AGREEMENT = 0.8
# The sentence with a clock or an id goes alone if its section is this many times its size.
_NARROWER, _NARROWER_UNTITLED, _STAMPS = 3, 1.25, ("{clock}", "{id}")


class Wired(Struct, frozen=True):
    """A string, as one process applies it, and as several do that share a conversation."""

    fix: WireFix
    one_process: Remedy
    # None if it does nothing there.
    spread: Remedy | None

    @property
    def needs_limit(self) -> bool:
        """Other agents' requests would match it too, and might lose by it."""
        dear = self.fix.verb in (Verb.PLACE_MARKER, Verb.EXTEND_TTL, Verb.HOLD_TOOLS)
        return dear or bool(POSITION.match(self.fix.source))


def plain(verb: Verb, remedy: Remedy, argument: str = "") -> Wired:
    """A string that needs no memory, and so does the same on any number of processes."""
    return Wired(WireFix(verb, argument), remedy, remedy)


def to_tail(case: Case, fix: Fix) -> Wired | None:
    """Takes the source to the end of the request, as `freeze`, `append` or `attach` does."""
    changes, calls, narrow = case.changes, case.calls, is_narrow(case)
    if case.history_is_held or not (name := name_of(changes, narrow=narrow)):
        return None
    if fix is Fix.FREEZE and POSITION.match(name):
        fix = Fix.APPEND  # After an edit to the prompt it would freeze some other text.
    riding = Remedy(Fix.ATTACH, moves="rides", narrow=narrow)
    # A process replays text only where the history shows whose it is, and the text lasts.
    known = sum(bool(c.call.conversation) or Kind.TOOL_CALL in c.entry.kinds for c in calls)
    followers = sum(call.follows for call in calls)
    lasts = fix is Fix.FREEZE or (fix is Fix.APPEND and 3 * len(changes) < 2 * followers)
    kept = Remedy(fix, moves="stays", narrow=narrow)
    return Wired(
        WireFix(Verb(fix), name), kept if lasts and 2 * known > followers else riding, riding
    )


def _addresses(changes: list[Blame]) -> list[Address]:
    return [blame.address for blame in changes if blame.address]


def is_narrow(case: Case) -> bool:
    """Whether to name only the part of the section that changes, which must always be the same."""
    changes = case.changes
    addresses = _addresses(changes)
    inner, *others = {address.inner for address in addresses} or {""}
    if others or not inner:
        return False
    is_named, is_bulk = case.source.endswith(NESTED + inner), any(a.is_bulk for a in addresses)
    # A section with no title may hold rules too, and its position is no simpler a name.
    times = _NARROWER_UNTITLED if POSITION.match(addresses[0].name) else _NARROWER
    small = sum(a.size for a in addresses) > times * sum(c.added_bytes for c in changes)
    return is_named or is_bulk or (small and inner in _STAMPS)


def name_of(changes: list[Blame], *, narrow: bool, anywhere: bool = False) -> str | None:
    """The one that nearly all of the changes go by. `anywhere` allows any user message."""
    names = Counter[str]()
    for address in _addresses(changes):
        name, is_titled = address.name, not POSITION.match(address.name)
        if address.place is Place.OPENING and is_titled and not anywhere:
            name = USER_MESSAGE + NESTED + name
        reachable = address.place is not Place.TURN or (anywhere and is_titled)
        if reachable and (narrow or not address.is_bulk):
            names[name + NESTED + address.inner if narrow else name] += 1
    return next((n for n, count in names.items() if count >= AGREEMENT * len(changes)), None)
