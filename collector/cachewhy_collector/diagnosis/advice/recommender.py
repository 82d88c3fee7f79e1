"""Picks one fix for a finding from all its occurrences, and says how sure that is."""

from collections import Counter
from enum import StrEnum

from msgspec import Struct

from cachewhy.model.outline import FixClass
from cachewhy_collector.diagnosis.fixes import RECIPES
from cachewhy_collector.diagnosis.verdict import Fix

_ENOUGH_OCCURRENCES = 3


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
        fix = next(fix for fix in Fix if RECIPES[fix].fix_class == declared)
        return Recommendation(fix, Confidence.SURE, why)
    weighed = _weighed(votes)
    fix = max(sorted(weighed), key=weighed.__getitem__)
    agreed, total = weighed[fix], weighed.total()
    sure = agreed >= _ENOUGH_OCCURRENCES and agreed >= 0.8 * total
    confidence = Confidence.SURE if sure else Confidence.LIKELY
    if fix is Fix.APPEND:  # Echoes are counted in, but are no evidence for it.
        agreed = max(1, agreed - votes[Fix.FREEZE])
    recipe = RECIPES[fix]
    why = f"{agreed:,} of {total:,} changes {recipe.evidence}." if recipe.evidence else ""
    return Recommendation(
        fix, Confidence.CONFIRM_FIRST if recipe.needs_confirming else confidence, why
    )


def _weighed(votes: Counter[Fix]) -> Counter[Fix]:
    """The votes for the classes A, B and C bear on each other."""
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
