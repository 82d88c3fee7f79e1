"""Picks one fix for a finding from all its occurrences, and says how sure that is."""

from collections import Counter
from enum import StrEnum

from msgspec import Struct

from cachewhy.model.outline import FixClass
from cachewhy_collector.diagnosis.rules import Rule
from cachewhy_collector.diagnosis.verdict import FIX_OF_CLASS, Blame, Cause, Fix

_ENOUGH_OCCURRENCES = 3
_SIGNS = {
    Fix.FREEZE: "repeated what a tool call or result had just told the model",
    Fix.APPEND: "were not seen to reach the model any other way",
    Fix.ATTACH: "were content for one turn or one request",
    Fix.COARSEN: "touched only clocks or ages",
    Fix.PIN: "moved, dropped or rewrote something already sent",
    Fix.SORT: "had the same items in another order",
    Fix.REORDER: "stood ahead of text that stayed the same",
    Fix.HOLD_TOOLS: "added, removed or redefined a tool",
    Fix.BATCH_TRIM: "cut old history",
    Fix.INHERIT: "sent a conversation's history under another head",
}


class Confidence(StrEnum):
    SURE = "sure"
    LIKELY = "likely"
    CONFIRM_FIRST = "confirm first"


class Recommendation(Struct):
    fix: Fix
    confidence: Confidence
    # Empty where the evidence of one occurrence says it all.
    why: str = ""


def recommend(votes: Counter[Fix], declared: FixClass | None) -> Recommendation:
    """`votes` has the occurrences that pointed to each fix. What it saves is for the replay."""
    if declared:
        why = f"You declared this source to be class {declared}."
        return Recommendation(FIX_OF_CLASS[declared], Confidence.SURE, why)
    weighed = _weighed(votes)
    fix = max(sorted(weighed), key=weighed.__getitem__)
    agreed, total = weighed[fix], weighed.total()
    sure = agreed >= _ENOUGH_OCCURRENCES and agreed >= 0.8 * total
    confidence = Confidence.SURE if sure else Confidence.LIKELY
    if fix is Fix.APPEND:  # Echoes are counted in, but are no evidence for it.
        agreed = max(1, agreed - votes[Fix.FREEZE])
    why = f"{agreed:,} of {total:,} changes {_SIGNS[fix]}." if fix in _SIGNS else ""
    # Only the user knows whether nothing else changes the state, or whether it is a hand-off.
    unknowable = fix in (Fix.FREEZE, Fix.INHERIT)
    return Recommendation(fix, Confidence.CONFIRM_FIRST if unknowable else confidence, why)


def is_suspicion(blame: Blame, rule: Rule) -> bool:
    """Nothing else explains the miss, but this is not known to cause one."""
    is_setting = blame.cause in (Cause.PARAMETER, Cause.ROUTE)
    return blame.cause is Cause.PROVIDER or (is_setting and rule.spoils(blame.source) is None)


def _weighed(votes: Counter[Fix]) -> Counter[Fix]:
    weighed = votes.copy()
    # A miss without a clue says nothing against the clues that others gave.
    if len(weighed) > 1:
        del weighed[Fix.NONE]
    # Content for one turn arrives looking like state, and shows what it is only when it leaves.
    arrivals = min(votes[Fix.ATTACH], votes[Fix.APPEND])
    weighed.update({Fix.ATTACH: arrivals, Fix.APPEND: -arrivals})
    # A wrong freeze leaves the model with stale state, so every real change must be an echo.
    if votes[Fix.APPEND] or votes[Fix.ATTACH]:
        weighed[Fix.APPEND] += weighed.pop(Fix.FREEZE, 0)
    return weighed
