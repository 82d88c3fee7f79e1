"""The sources of a prompt's head, as rows that keep their identity from one call to the next."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import groupby
from typing import Annotated, TypeVar

from fastapi import Query
from msgspec import Struct

from cachewhy_collector.diagnosis.diff.alignment import TOOLS
from cachewhy_collector.diagnosis.diff.sources import owner_of, source_of
from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.verdict import Blame
from cachewhy_collector.store.records.outlines import StoredOutlines
from cachewhy_dashboard.views.prompt import PromptPart, label, parts

MOST_ROWS = 24


class Extent(Struct):
    """Where a source stands in one prompt, in bytes."""

    name: str
    start: int
    end: int


R = TypeVar("R")
Unfolded = Annotated[bool, Query(description="A row for every source, however many there are.")]


def heads(
    entries: Sequence[Entry], outlines: StoredOutlines, blamed: Collection[str]
) -> dict[int, dict[str, Extent]]:
    """Each distinct head's sources, under the names that the diagnosis blames them by."""
    distinct = {entry.head_key: entry for entry in entries}
    outlines.fetch({h for entry in distinct.values() for h in entry.hashes[: entry.head]})
    system = {
        key: parts(entry, outlines, range(entry.tools, entry.head))
        for key, entry in distinct.items()
    }
    seen = Counter(key for found in system.values() for key in _section_keys(found))
    lasting = {
        key: source_of(key)
        for key, count in seen.items()
        if 2 * count > len(distinct) or source_of(key) in blamed
    }
    return {
        key: _tools(entry, outlines, blamed) | _spans(system[key], lasting)
        for key, entry in distinct.items()
    }


def order(spans: dict[str, Extent], changes: dict[str, Blame]) -> list[str]:
    """A change that is no section of the head, such as a trim, gets a row where it happened."""
    starts = {source: change.offset for source, change in changes.items()}
    starts |= {source: span.start for source, span in spans.items()}
    return sorted(starts, key=starts.__getitem__)


def merged_order(orders: Iterable[Iterable[str]]) -> list[str]:
    """One order for all: a source goes behind the one that it first followed."""
    merged: list[str] = []
    for sources in dict.fromkeys(map(tuple, orders)):
        known = set(merged)
        for previous, source in zip((None, *sources), sources, strict=False):
            if source not in known:
                merged.insert(merged.index(previous) + 1 if previous else 0, source)
    return merged


def folded(rows: Sequence[R], alone: Callable[[R], bool]) -> list[list[R]]:
    """Groups of neighbours, for when there are more than `MOST_ROWS`."""
    return [list(run) for _, run in groupby(rows, lambda row: alone(row) and id(row))]


def _section_keys(found: list[PromptPart]) -> set[int]:
    return {part.section.key for part in found if part.section}


def _tools(entry: Entry, outlines: StoredOutlines, blamed: Collection[str]) -> dict[str, Extent]:
    """All of them as one source, and each that is edited in some call as one more."""
    spans = {TOOLS: Extent(TOOLS, 0, entry.bytes_between(0, entry.tools))} if entry.tools else {}
    for part in parts(entry, outlines, range(entry.tools)) if blamed else ():
        if part.section and (source := source_of(part.section.key)) in blamed:
            name = part.section.name or f"tool {part.segment + 1}"
            spans[source] = Extent(name, part.offset, part.offset + entry.sizes[part.segment])
    return spans


def _spans(system: list[PromptPart], lasting: dict[int, str]) -> dict[str, Extent]:
    spans, anchor = dict[str, Extent](), 0
    for index, part in enumerate(system):
        section = part.section
        if section and section.key in lasting:
            source, anchor = lasting[section.key], section.key
        else:
            source = owner_of(section, anchor)
        if source not in spans:
            spans[source] = Extent(label(part, index), part.offset, part.offset)
        if spans[source].end == part.offset:  # A source in several places is shown at its first.
            spans[source].end += part.size
    return spans
