"""Follows names through the code to find what else can write into a pattern's section."""

from collections.abc import Iterator

from cachewhy.source_index.catalog import Catalog
from cachewhy.source_index.document import Document
from cachewhy.source_index.pattern import LineRange, Pattern

# Enough for placeholder, variable, function, and the function that one calls.
_STEPS = 4
_MOST_SPANS = 60


def around(catalog: Catalog, anchor: Pattern) -> set[Pattern]:
    """The patterns under the same heading as `anchor`, and in what those lines use."""
    frontier = [(catalog.document(anchor), anchor.reach)]
    seen = set(frontier)
    for _ in range(_STEPS):
        found = (place for start in frontier for place in _used(catalog, *start))
        frontier = [place for place in dict.fromkeys(found) if place not in seen]
        if len(seen) + len(frontier) > _MOST_SPANS:
            break
        seen.update(frontier)
    return {pattern for document, span in seen for pattern in document.within(span)}


def _used(
    catalog: Catalog, document: Document, span: LineRange
) -> Iterator[tuple[Document, LineRange]]:
    names = {name for line in range(span[0], span[1] + 1) for name in document.uses.get(line, ())}
    for name in names:
        places = _definitions(catalog, document, span, name)
        # Whatever holds a heading of its own, such as a list of all sections, is not this one.
        if not any(p.heading and p.weight for found, lines in places for p in found.within(lines)):
            yield from places


def _definitions(
    catalog: Catalog, document: Document, span: LineRange, name: str
) -> list[tuple[Document, LineRange]]:
    local = [
        (document, definition.span)
        for definition in document.definitions.get(name, ())
        if definition.within and definition.within[0] <= span[0] <= definition.within[1]
    ]
    if local:
        return local
    others = [] if document.library else catalog.defining(name)
    return [
        (found, definition.span)
        for found in {document, *others}
        for definition in found.definitions.get(name, ())
        if not definition.within
    ]
