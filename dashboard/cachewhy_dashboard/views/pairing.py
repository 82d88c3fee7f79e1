"""Sets the parts of two prompts side by side, just as the diagnosis pairs them."""

from collections.abc import Iterable, Iterator
from typing import Literal

from cachewhy_collector.diagnosis.diff import edits, sequences
from cachewhy_collector.diagnosis.diff.alignment import Alignment
from cachewhy_collector.diagnosis.diff.comparison import Comparison
from cachewhy_collector.diagnosis.entry import Entry, OutlineSource
from cachewhy_collector.diagnosis.verdict import Relation
from cachewhy_dashboard.views.prompt import PromptPart, parts

# A tail is a call's own, and was not meant to be in the other.
Difference = Literal["same", "edited", "added", "removed", "moved", "tail"]
Paired = tuple[PromptPart | None, PromptPart | None, Difference]
# Parts of the earlier prompt, each with its counterpart.
_Pairs = Iterator[tuple[PromptPart, PromptPart]]


def pairing(earlier: Entry | None, this: Entry, outlines: OutlineSource) -> Iterator[Paired]:
    """In the order of this prompt. Both calls have their verdicts, if there are two."""
    new = parts(this, outlines, range(len(this.kinds)))
    if earlier is None:
        return ((None, part, "tail") for part in new)
    old = parts(earlier, outlines, range(len(earlier.kinds)))
    was, now = _regions(earlier, old), _regions(this, new)
    pairs = [
        *_tools(was[0], now[0]),
        *_system(was[1], now[1], Comparison(earlier, this, outlines)),
        *_history(was[2], now[2], earlier, this, outlines),
    ]
    return _laid_out(old, new, pairs, earlier, this)


def _regions(entry: Entry, found: list[PromptPart]) -> list[list[PromptPart]]:
    regions = (
        range(entry.tools),
        range(entry.tools, entry.head),
        range(entry.head, len(entry.kinds)),
    )
    return [[part for part in found if part.segment in region] for region in regions]


def _tools(old: list[PromptPart], new: list[PromptPart]) -> _Pairs:
    """A tool goes by its name, and one that only changed places is left unpaired."""
    was, now = ([part.section.key if part.section else part.hash for part in s] for s in (old, new))
    yield from _between(old, new, sequences.gaps(was, now))


def _system(old: list[PromptPart], new: list[PromptPart], comparison: Comparison) -> _Pairs:
    yield from _between(old, new, sequences.gaps(*([p.hash for p in s] for s in (old, new))))
    texts = [comparison.text(e, range(e.tools, e.head)) for e in (comparison.old, comparison.new)]
    if comparison.incomplete:
        return
    was, now = texts
    old, new = ([part for part in side if part.section] for side in (old, new))
    for edit in edits.compare(was, now, "", 0):
        # A source may have several sections: first those of one name, then the rest in order.
        gone, come = [], list(edit.come)
        for i in edit.gone:
            namesakes = [j for j in come if now.sections[j].key == was.sections[i].key]
            if namesakes:
                come.remove(namesakes[0])
                yield old[i], new[namesakes[0]]
            else:
                gone.append(i)
        yield from ((old[i], new[j]) for i, j in zip(gone, come, strict=False))


def _history(
    old: list[PromptPart],
    new: list[PromptPart],
    earlier: Entry,
    this: Entry,
    outlines: OutlineSource,
) -> _Pairs:
    if this.history_is_held:
        return
    alignment = Alignment(earlier, this, outlines)
    (alignment.of_parent if this.verdict.relation is Relation.PARENT else alignment.of_sibling)()
    gaps = (
        (_shifted(gone, earlier), _shifted(come, this)) for gone, come in alignment.history.gaps()
    )
    yield from (pair for pair in _between(old, new, gaps) if pair[0].hash == pair[1].hash)
    for i, j in alignment.history.counterparts.items():
        yield old[i - earlier.head], new[j - this.head]


def _shifted(segments: range, entry: Entry) -> range:
    return range(segments.start - entry.head, segments.stop - entry.head)


def _between(old: list[PromptPart], new: list[PromptPart], gaps: Iterable[sequences.Gap]) -> _Pairs:
    i = j = 0
    for gone, come in gaps:
        yield from zip(old[i : gone.start], new[j : come.start], strict=True)
        i, j = gone.stop, come.stop
    yield from zip(old[i:], new[j:], strict=False)


def _laid_out(
    old: list[PromptPart],
    new: list[PromptPart],
    pairs: list[tuple[PromptPart, PromptPart]],
    earlier: Entry,
    this: Entry,
) -> Iterator[Paired]:
    counterparts, taken = {id(now): was for was, now in pairs}, {id(was) for was, _ in pairs}
    gone = [part for part in old if id(part) not in taken]
    moved = {p.hash for p in gone} & {p.hash for p in new if id(p) not in counterparts}
    old_end = max([earlier.head, *(was.segment + 1 for was, _ in pairs)])
    new_end = max([this.head, *(now.segment + 1 for _, now in pairs)])
    if this.verdict.relation is Relation.PARENT and not this.history_is_held:
        old_end = max(old_end, earlier.end)

    def alone(part: PromptPart, end: int, how: Difference) -> Difference:
        return "moved" if part.hash in moved else how if part.segment < end else "tail"

    # What is gone stands right behind the part that it followed.
    behind: dict[int, list[Paired]] = {0: []}
    run = behind[0]
    for part in old:
        if id(part) in taken:
            run = behind[id(part)] = []
        else:
            run.append((part, None, alone(part, old_end, "removed")))
    yield from behind[0]
    for part in new:
        if was := counterparts.get(id(part)):
            yield was, part, "same" if was.hash == part.hash else "edited"
            yield from behind.pop(id(was), ())
        else:
            yield None, part, alone(part, new_end, "added")
