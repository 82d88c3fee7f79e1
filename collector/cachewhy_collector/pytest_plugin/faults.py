"""What a failed check says."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import unified_diff

from msgspec import Struct

from cachewhy.model.call import Kind
from cachewhy.model.outline import Location
from cachewhy_collector.diagnosis.causes import wording
from cachewhy_collector.diagnosis.diff import diffs
from cachewhy_collector.diagnosis.verdict import Blame
from cachewhy_collector.pytest_plugin.requests import SentRequest

_DIFF_LINES = 4


class Fault(Struct, kw_only=True):
    # Faults with one key are one mistake, made again.
    key: str
    request: int
    title: str
    sender: Location | None
    locations: Sequence[Location] = ()
    diff: Sequence[str] = ()
    hint: str = ""


def of_change(rule: str, old: SentRequest, new: SentRequest, change: Blame, hint: str) -> Fault:
    return Fault(
        key=change.source,
        request=new.number,
        title=f"{rule}: {wording.change(change)}.",
        sender=new.sender,
        locations=change.locations,
        diff=_diff(old, new, change),
        hint=hint,
    )


def message(faults: Sequence[Fault], requests: int) -> str:
    groups: dict[str, list[Fault]] = defaultdict(list)
    for fault in sorted(faults, key=lambda fault: fault.request):
        groups[fault.key].append(fault)
    heading = f"prompt_cache: {_counted(len(groups), 'fault')} in {_counted(requests, 'request')}."
    paragraphs = ("\n".join(map(diffs.printable, _lines(*group))) for group in groups.values())
    return "\n\n".join([heading, *paragraphs])


def _lines(first: Fault, *repeats: Fault) -> Iterator[str]:
    yield first.title
    yield from (f"  written at {location}" for location in first.locations)
    if first.sender:
        yield f"  sent from {first.sender}"
    yield from (f"    {line}" for line in first.diff)
    if repeats:
        numbers = [str(fault.request) for fault in repeats]
        if len(numbers) > 8:
            numbers[7:] = [f"{len(numbers) - 7} more"]
        yield f"  Again in request{'s' * (len(repeats) > 1)} {wording.listed(numbers)}."
    if first.hint:
        yield f"  {first.hint}"


def _diff(old: SentRequest, new: SentRequest, change: Blame) -> list[str]:
    if change.removed_text or change.added_text:
        return diffs.lines(change.removed_text, change.added_text, change.unquoted_lines)
    # The diagnosis quotes no line of a reply or a result, nor one that only changed places.
    segment = change.segment
    counterpart = segment if segment < old.entry.head else segment - old.entry.head + new.entry.head
    hunks = list(unified_diff(_text(old, segment), _text(new, counterpart), n=0, lineterm=""))[2:]
    removed, added = ([x[1:] for x in hunks if x[0] == sign][:_DIFF_LINES] for sign in "-+")
    return diffs.lines(removed, added)


def _text(request: SentRequest, segment: int) -> list[str]:
    blocks = request.blocks()[segment : segment + 1]
    return [
        line
        for block in blocks
        for line in ([block.name] if block.kind is Kind.TOOL else []) + block.text.split("\n")
    ]


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
