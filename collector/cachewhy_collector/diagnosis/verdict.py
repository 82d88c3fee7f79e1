"""What the diagnosis says about one call."""

from collections.abc import Iterator
from enum import Enum, IntEnum, StrEnum, auto

from msgspec import Struct

from cachewhy.model.call import Call
from cachewhy.model.outline import FixClass, Location


class Cause(StrEnum):
    HIT = "hit"
    COLD = "cold"
    COMPACTION = "compaction"
    FAILED = "failed"
    DRIFT = "drift"
    PARAMETER = "parameter"
    MARKER = "marker"
    EXPIRED = "expired"
    CONCURRENT = "concurrent"
    ROUTE = "route"
    TOO_SHORT = "too_short"
    PROVIDER = "provider"
    UNREPORTED = "unreported"
    # It has counts, but cannot be compared with the calls that it may have followed.
    UNKNOWN = "unknown"


class Fix(StrEnum):
    """A loss points to the first of these whose recipe fits it. The names are stored."""

    FREEZE = "freeze"
    APPEND = "append"
    ATTACH = "attach"
    COARSEN = "coarsen"
    PIN = "pin"
    SORT = "sort"
    REORDER = "reorder"
    HOLD_TOOLS = "hold_tools"
    BATCH_TRIM = "batch_trim"
    INHERIT = "inherit"
    PLACE_MARKER = "place_marker"
    EXTEND_TTL = "extend_ttl"
    WARM_FIRST = "warm_first"
    HOLD_PARAMETER = "hold_parameter"
    HOLD_ROUTE = "hold_route"
    # It fits any loss, and so stays last.
    NONE = "none"


class Sign(Enum):
    """What the diagnosis saw in a loss, for the fixes to go by."""

    # The same items came in another order.
    ORDER = auto()
    # Only clocks or ages changed.
    TIME = auto()
    # The latest tool exchange had told the model of the change.
    ECHO = auto()
    # The text was there for one turn or one request.
    ONE_TURN = auto()
    # Any other change to what the application wrote.
    STATE = auto()
    # What had been sent was moved, dropped or rendered anew.
    REWRITE = auto()
    # What varies stands ahead of text that stays the same.
    AHEAD_OF_STEADY = auto()
    # A tool came, went or was redefined.
    TOOL_SET = auto()
    # Old history is gone.
    CUT = auto()
    # A conversation's history came under another head.
    SIDE_CALL = auto()
    # The entry expired, and the longest lifetime on offer would have lasted.
    SHORT_GAP = auto()


class Excuse(IntEnum):
    """Why tokens that were sent before and not read are no loss. The numbers are stored."""

    COMPACTION = 1
    MINIMUM = 2
    MARKER = 3
    TAIL = 4
    COLD_START = 5
    CHANCE = 6
    BLOCKS = 7
    GUESSED_BLOCKS = 8
    SLACK = 9


class How(StrEnum):
    EDITED = "edited"
    ADDED = "added"
    REMOVED = "removed"
    MOVED = "moved"
    REORDERED = "reordered"

    @classmethod
    def of(cls, *, removed: bool, added: bool) -> "How":
        if removed and added:
            return cls.EDITED
        return cls.REMOVED if removed else cls.ADDED if added else cls.REORDERED


class Relation(StrEnum):
    """How a call stands to the earlier call that it is compared with."""

    PARENT = "parent"  # It was meant to extend that call.
    SIBLING = "sibling"  # It shares only that call's opening.


class Place(StrEnum):
    SYSTEM = "S"
    # The user message that opens the history, and any later message.
    OPENING = "O"
    TURN = "T"


class Address(Struct, kw_only=True, array_like=True, gc=False):
    """What a fix string would call a source, and the bytes of all that this name takes in."""

    name: str
    place: Place
    size: int
    earlier_size: int
    # The one key or kind of value within it that changed.
    inner: str = ""
    # It is the opening of the system prompt, and most of it.
    is_bulk: bool = False


class Blame(Struct, kw_only=True, omit_defaults=True, gc=False):
    """What a call's loss is charged to. One agent's, of one cause and source, are a finding."""

    # Stable across calls, whatever the source's position or content.
    source: str
    name: str
    # What this one occurrence points to. A finding weighs all of its occurrences.
    fix: Fix
    cause: Cause = Cause.DRIFT
    lost_tokens: int = 0
    # Its own part of the verdict's evidence, if that has several.
    evidence: str = ""
    # The one key or tool, within the source, that changed.
    detail: str | None = None
    # The rest describes drift.
    how: How | None = None
    # The kinds of value that changed, if nothing else did: clock, age, id, counter or whitespace.
    values: tuple[str, ...] = ()
    # Where the change is in the earlier call's prompt: the segment, and bytes from the start.
    segment: int = 0
    offset: int = 0
    removed_bytes: int = 0
    added_bytes: int = 0
    # The size of the whole source after the change.
    size: int = 0
    locations: tuple[Location, ...] = ()
    fix_class: FixClass | None = None
    # Excerpts of the first lines that changed, if their text was captured.
    removed_text: tuple[str, ...] = ()
    added_text: tuple[str, ...] = ()
    # How many lines came or went, of the kind whose text can be captured.
    lines: int = 0
    address: Address | None = None
    # It is there until the fix is chosen, and is not stored.
    sign: Sign | None = None

    @property
    def unquoted_lines(self) -> int:
        return max(self.lines - len(self.removed_text) - len(self.added_text), 0)

    @property
    def is_cut(self) -> bool:
        return self.sign is Sign.CUT or self.fix is Fix.BATCH_TRIM

    @property
    def label(self) -> str:
        return labelled(self.name, self.detail)


class Trail(Struct, frozen=True, array_like=True, gc=False):
    """What later calls need to know of this one's past, so that no verdict looks further back."""

    # These count no further than matters, or one late call would change all that follow it.
    depth: int = 0
    user_turn: int = 0
    # The depth at which history was last cut, if that was lately.
    cut_at: int | None = None
    # Sources that gained or changed lines in this user turn.
    grown: tuple[str, ...] = ()
    # Stored trails have three fields here that nothing reads.
    unused_1: object = None
    unused_2: object = None
    unused_3: object = None
    # The same for calls that are one kind of prompt.
    agent: int = 0


class Verdict(Struct, kw_only=True, array_like=True, gc=False):
    """Stored for each call, as an array: new fields go at the end."""

    cause: Cause
    evidence: str
    conversation: str
    lost_tokens: int = 0
    # The loss was scaled from sizes, because no reported count gave it.
    estimated: bool = False
    earlier_call: str | None = None
    relation: Relation | None = None
    idle_seconds: float | None = None
    # Every change against the earlier call, in prompt order, with its share of the loss.
    changes: tuple[Blame, ...] = ()
    # The blame for `cause`, unless that lies with the changes.
    blame: Blame | None = None
    trail: Trail = Trail()
    # What else stands in the way, and would strike once `cause` is mended.
    further: tuple[Blame, ...] = ()
    # Sent before and not read, but put down to rounding, the minimum, a compaction or a cold start.
    # None if that was not measured.
    excused_tokens: int | None = None
    # cachewhy failed on the call.
    set_aside: bool = False
    # The earlier call is of another release.
    crosses_releases: bool = False
    # For most of the excused tokens, and the size of block that it speaks of.
    excuse: Excuse | None = None
    block_tokens: int = 0

    def __post_init__(self) -> None:
        if self.blame:
            self.blame.cause = self.cause

    @property
    def agent(self) -> str:
        """Empty in a verdict from before agents were told apart."""
        return f"{self.trail.agent:08x}" if self.trail.agent else ""

    def continues(self, call: Call) -> bool:
        """Its call goes on with a conversation. A log says so itself, and names no parent."""
        log = call.caching.logged
        return self.relation is Relation.PARENT or bool(log and log.earlier)

    def as_precedent(self) -> "Verdict":
        """All that later calls may read of it. They are diagnosed again when this changes."""
        changes = [Blame(source=c.source, name="", fix=c.fix) for c in self.changes]
        return Verdict(
            cause=self.cause,
            evidence="",
            conversation=self.conversation,
            relation=self.relation,
            changes=tuple(changes),
            trail=self.trail,
            excused_tokens=self.excused_tokens if self.relation is Relation.PARENT else None,
        )

    def blames(self) -> Iterator[Blame]:
        """What this call adds to findings."""
        own = (self.blame, *self.further) if self.blame else self.further
        yield from own
        # A blame for drift, as on a new release, stands for all the changes.
        if not any(blame.cause is Cause.DRIFT for blame in own):
            yield from (change for change in self.changes if change.lost_tokens)


def labelled(name: str, detail: str | None) -> str:
    return f"{name} › {detail}"[:80] if detail and not name.endswith(detail) else name
