"""What became of the fix strings that a service lists."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec import Struct

from cachewhy.layout.fixes.names import name
from cachewhy.layout.fixes.strings import ANY, NESTED, Verb, parse
from cachewhy.model.call import Call, Fixes
from cachewhy_collector.diagnosis.advice.findings import Finding
from cachewhy_collector.diagnosis.fixes import RECIPES

# The latest calls of a service that show which strings it lists.
LISTING_CALLS = 1000
# After fewer calls, a string's source may only not have come up yet.
_TELLING_CALLS = 5
# A string that none of so many calls lists has been taken off the list.
_CURRENT_CALLS = 50


class Listed(Struct):
    string: str
    # How many of the service's latest calls list it.
    calls: int = 0
    is_stopped: bool = False
    was_ever_applied: bool = False
    # By id, the sources of the findings that it keeps away.
    mends: dict[str, str] = {}

    @property
    def trouble(self) -> str | None:
        if self.is_stopped:
            return "was stopped, since the provider refused the changed request"
        if self.calls >= _TELLING_CALLS and not self.was_ever_applied:
            return f"has changed none of the latest {self.calls:,} calls that list it"
        return None


def listed(latest: Sequence[Fixes], earlier: Mapping[str, Listed] = {}) -> dict[str, Listed]:
    """`latest` is of a service's calls, the newest first."""
    found: dict[str, Listed] = {}
    for age, own in enumerate(latest):
        is_current = age < _CURRENT_CALLS
        for string in own.applied + own.unmatched + own.stopped:
            if is_current and string not in found:
                applied = string in earlier and earlier[string].was_ever_applied
                found[string] = Listed(string, was_ever_applied=applied)
            if each := found.get(string):
                each.calls += 1
                each.is_stopped |= is_current and string in own.stopped
                each.was_ever_applied |= string in own.applied
    return found


def fixed_by(finding: Finding, calls: Sequence[Call]) -> list[str]:
    """The strings that were applied to these calls, and that are for this finding's fault."""
    applied = dict.fromkeys(string for call in calls for string in call.fixes.applied)
    return [string for string in applied if _mends(string, finding)]


def _mends(string: str, finding: Finding) -> bool:
    address = finding.example.blame.address
    verb, _, argument = string.partition("=")
    # Where no name may leave the application, there is only the verb to go by.
    if argument == ANY:
        return address is not None and verb.partition("@")[0] in tuple(Verb)
    with suppress(ValueError):
        [fix] = parse([f"{verb.partition('@')[0]}{'=' * bool(argument)}{argument}"])
        if not fix.source:
            return fix.verb in RECIPES[finding.fix].verbs
        own = name(fix.source)
        labels = [finding.source, *finding.source.split(NESTED), address.name if address else ""]
        return any(each.matches(label) for each in (own, own.outer) if each for label in labels)
    return False
