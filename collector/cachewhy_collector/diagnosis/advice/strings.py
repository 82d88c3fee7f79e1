"""The string that has the SDK or the proxy make a finding's fix, and its form in the replay."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from cachewhy.layout.fixes.strings import NESTED, POSITION, SCHEMAS, USER_MESSAGE, Verb, WireFix
from cachewhy.model.call import Kind
from cachewhy_collector.diagnosis.advice.findings import Finding
from cachewhy_collector.diagnosis.advice.remedies import LAYOUT_FORMATS, Remedy
from cachewhy_collector.diagnosis.advice.sample import Played
from cachewhy_collector.diagnosis.causes.wording import Clue
from cachewhy_collector.diagnosis.diff.alignment import TOOLS
from cachewhy_collector.diagnosis.verdict import Address, Blame, Fix, How, Place

_FORMATS = (*LAYOUT_FORMATS, "gemini")
# A name that fits fewer of the changes than this does not fix the finding.
_AGREEMENT = 0.8
# The sentence with a clock or an id goes alone if its section is this many times its size.
_NARROWER, _STAMPS = 3, ("{clock}", "{id}")
_MOST_UNMARKED = 3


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


def wired(finding: Finding, remedy: Remedy, calls: Sequence[Played]) -> Wired | None:
    """`remedy` is the best that the finding's own code could do."""
    if finding.example.format not in _FORMATS or not calls:
        return None
    changes = [c.blame for call in calls for c in call.changes if c.finding == finding.id]
    is_held = any(call.entry.history_is_held for call in calls)
    match remedy.fix:
        case Fix.FREEZE | Fix.APPEND | Fix.ATTACH | Fix.COARSEN if not is_held:
            return _to_tail(finding, remedy.fix, changes, calls)
        case Fix.PIN if not is_held:
            return _pinned(changes) or _unmarked(finding, calls)
        case Fix.REORDER:
            name = _name(changes, narrow=_is_narrow(finding, changes), anywhere=True)
            return _plain(Verb.REORDER, Remedy(Fix.REORDER), name) if name else None
        case Fix.SORT:
            return _sorted(finding, changes)
        case Fix.HOLD_TOOLS if not is_held and finding.example.blame.source == TOOLS:
            return _held(changes, remedy)
        # The string splits no block, and the markers that it adds have the short lifetime.
        case Fix.PLACE_MARKER if not (remedy.split or any(call.lives_long for call in calls)):
            return _plain(Verb.PLACE_MARKER, remedy, str(remedy.unmarked or ""))
        case Fix.EXTEND_TTL:
            # From GPT-5.6 on, only Responses takes a lifetime.
            refused = finding.example.format == "openai-chat" and calls[-1].rule.implicit_marker
            return None if refused else _plain(Verb.EXTEND_TTL, remedy)
        case Fix.HOLD_ROUTE if finding.example.blame.name in ("prompt_cache_key", Clue.NO_KEY):
            return _plain(Verb.CACHE_KEY, remedy)
    return None


def _plain(verb: Verb, remedy: Remedy, argument: str = "") -> Wired:
    return Wired(WireFix(verb, argument), remedy, remedy)


def _to_tail(
    finding: Finding, fix: Fix, changes: list[Blame], calls: Sequence[Played]
) -> Wired | None:
    narrow = _is_narrow(finding, changes)
    if not (name := _name(changes, narrow=narrow)):
        return None
    if fix is Fix.COARSEN:
        fix = Fix.ATTACH if "clock" in finding.example.blame.values else Fix.APPEND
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


def _pinned(changes: list[Blame]) -> Wired | None:
    moved = _addresses([blame for blame in changes if blame.how is How.MOVED])
    if len({a.name for a in moved}) != 1 or len(moved) < _AGREEMENT * len(changes):
        return None
    # A user's text must not become part of the system prompt.
    is_system = all(address.place is Place.SYSTEM for address in moved)
    return _plain(Verb.PIN if is_system else Verb.PIN_FIRST, Remedy(Fix.PIN), moved[0].name)


def _unmarked(finding: Finding, calls: Sequence[Played]) -> Wired | None:
    """What is dropped from the end of each request is harmless behind the last marker."""
    blocks = [
        len(call.parent.entry.kinds) - change.blame.segment
        for call in calls
        for change in call.changes
        if call.parent and call.marked and change.finding == finding.id
    ]
    if not blocks or max(blocks) > _MOST_UNMARKED:
        return None
    return _plain(Verb.PLACE_MARKER, Remedy(Fix.PLACE_MARKER, max(blocks)), str(max(blocks)))


def _sorted(finding: Finding, changes: list[Blame]) -> Wired | None:
    if finding.example.blame.source == TOOLS:
        return _plain(Verb.SORT, Remedy(Fix.SORT), SCHEMAS * any(blame.detail for blame in changes))
    # Items that changed places within a line are out of reach.
    whole_lines = not any(blame.removed_bytes for blame in changes)
    name = _name(changes, narrow=False)
    return _plain(Verb.SORT, Remedy(Fix.SORT), name) if name and whole_lines else None


def _held(changes: list[Blame], remedy: Remedy) -> Wired | None:
    """A tool can be held only once it has been offered, and only by a process that saw that."""
    if not any(blame.how is How.REMOVED for blame in changes):
        return None
    return Wired(WireFix(Verb.HOLD_TOOLS), Remedy(remedy.fix, moves="stays"), None)


def _addresses(changes: list[Blame]) -> list[Address]:
    return [blame.address for blame in changes if blame.address]


def _is_narrow(finding: Finding, changes: list[Blame]) -> bool:
    """Whether to name only the part of the section that changes, which must always be the same."""
    addresses = _addresses(changes)
    inner, *others = {address.inner for address in addresses} or {""}
    if others or not inner:
        return False
    is_named, is_bulk = finding.source.endswith(NESTED + inner), any(a.is_bulk for a in addresses)
    small = sum(a.size for a in addresses) > _NARROWER * sum(c.added_bytes for c in changes)
    return is_named or is_bulk or (small and inner in _STAMPS)


def _name(changes: list[Blame], *, narrow: bool, anywhere: bool = False) -> str | None:
    """The one that nearly all of the changes go by. `anywhere` allows any user message."""
    names = Counter[str]()
    for address in _addresses(changes):
        name, is_titled = address.name, not POSITION.match(address.name)
        if address.place is Place.OPENING and is_titled and not anywhere:
            name = USER_MESSAGE + NESTED + name
        reachable = address.place is not Place.TURN or (anywhere and is_titled)
        if reachable and (narrow or not address.is_bulk):
            names[name + NESTED + address.inner if narrow else name] += 1
    return next((n for n, count in names.items() if count >= _AGREEMENT * len(changes)), None)
