"""A remedy is a fix with its parameters. The candidates come from the traffic."""

from collections import Counter
from collections.abc import Sequence
from statistics import median_low
from typing import Literal

from msgspec import Struct

from cachewhy_collector.diagnosis.advice.sample import Played
from cachewhy_collector.diagnosis.advice.tally import Example
from cachewhy_collector.diagnosis.advice.trims import Trim, Trims
from cachewhy_collector.diagnosis.causes.baseline import WORTHWHILE_TOKENS
from cachewhy_collector.diagnosis.diff.history import STORED_SOURCES
from cachewhy_collector.diagnosis.verdict import Fix, How

# The wire formats that `Layout` can arrange.
LAYOUT_FORMATS = ("anthropic-messages", "bedrock-converse", "openai-chat", "openai-responses")
_SCRIPTS = (".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs")
_SCRIPT_FRAMEWORKS = ("vercel-ai", "claude-code", "opencode")
_MARKER_POSITIONS = 3
# Text up to this size may keep its size and yet change, as a line with a clock does.
_STAMP_BYTES = 256


class Remedy(Struct, frozen=True, omit_defaults=True):
    """With no fix, the finding is only imagined away, to see what it holds up."""

    fix: Fix
    # So many blocks stay behind the last marker. None leaves the application's markers alone.
    unmarked: int | None = None
    # The steady tokens that get a block of their own, with the last marker behind it.
    split: int = 0
    trim: Trim | None = None
    # The text that each turn brings is always the same, so one copy in the head will do.
    once: bool = False
    # A fix string takes the source to the end of a request, where it rides on each one or stays.
    moves: Literal["", "rides", "stays"] = ""
    # It takes only the lines that change.
    narrow: bool = False


def candidates(
    finding: str, fix: Fix, example: Example, calls: Sequence[Played], trims: Trims
) -> list[Remedy]:
    if fix is Fix.BATCH_TRIM:
        return [Remedy(fix, trim=trim) for trim in trims.candidates(finding)]
    once = fix is Fix.PIN and _is_constant(finding, calls)
    if fix is Fix.PLACE_MARKER or (uses_layout(fix, example) and any(c.marked for c in calls)):
        placed = [Remedy(fix, unmarked, once=once) for unmarked in _marker_positions(calls)]
        split = _steady_tokens(finding, calls) * (fix is Fix.PLACE_MARKER)
        return placed + [Remedy(fix, split=split)] * bool(split)
    return [Remedy(fix, once=once)]


def values(
    finding: str, remedy: Remedy, calls: Sequence[Played], trims: Trims, *, longer: bool
) -> dict[str, int | str]:
    """Its parameters, for snippets and settings. Another step may make lifetimes `longer`."""
    if remedy.trim:
        return {**trims.values(finding, remedy.trim)}
    found: dict[str, int | str] = {}
    if remedy.unmarked:
        found["unmarked"] = "history" if remedy.unmarked == _longest(calls) else remedy.unmarked
    if longer or 2 * sum(call.lives_long for call in calls) > len(calls):
        found["marker_ttl"] = "1h"
    return found


def is_typescript(example: Example) -> bool:
    places = example.blame.locations or ([example.site] if example.site else [])
    in_script = any(place.file.endswith(_SCRIPTS) for place in places)
    return in_script or example.framework in _SCRIPT_FRAMEWORKS


def has_layout(example: Example) -> bool:
    """`Layout` needs Python, and the request that a framework keeps to itself."""
    return example.format in LAYOUT_FORMATS and not example.framework and not is_typescript(example)


def uses_layout(fix: Fix, example: Example) -> bool:
    """`Layout` also places the markers."""
    written = fix is Fix.PIN and example.blame.source not in STORED_SOURCES
    return (written or fix in (Fix.FREEZE, Fix.APPEND, Fix.ATTACH)) and has_layout(example)


def _steady_tokens(finding: str, calls: Sequence[Played]) -> int:
    """What unrelated calls share, if that mostly ends inside a block, where no marker can stand."""
    own = [call for call in calls if finding in call.obstacles and call.verdict.lost_tokens]
    inside = [
        shared
        for call in own
        if call.earlier and not call.follows
        if (shared := call.read + call.verdict.lost_tokens)
        > call.earlier.entry.tokens_before(call.shared).high + WORTHWHILE_TOKENS
    ]
    return median_low(inside) if 2 * len(inside) > len(own) else 0


def _is_constant(finding: str, calls: Sequence[Played]) -> bool:
    own = [change.blame for call in calls for change in call.changes if change.finding == finding]
    taken = all(blame.how is How.REMOVED and blame.source not in STORED_SOURCES for blame in own)
    sizes = {blame.removed_bytes for blame in own}
    return taken and len(own) > 2 and len(sizes) == 1 and min(sizes) > _STAMP_BYTES


def _marker_positions(calls: Sequence[Played]) -> list[int]:
    """The very end, wherever later calls tend to part from earlier ones, and the head alone."""
    ends = [(c.earlier.entry, c.shared) for c in calls if c.earlier]
    unshared = Counter(len(old.kinds) - shared for old, shared in ends if shared > old.head)
    usual = (blocks for blocks, _ in unshared.most_common(_MARKER_POSITIONS))
    return sorted({0, *usual, _longest(calls)})


def _longest(calls: Sequence[Played]) -> int:
    return max(len(call.entry.kinds) - call.entry.head for call in calls)
