"""Decides which patterns wrote the lines of one section."""

from collections import Counter
from collections.abc import Sequence

from cachewhy.code.catalog import Catalog
from cachewhy.code.context import around
from cachewhy.code.pattern import PHRASE, Pattern, Span, is_heading

_MARKUP = "#<>*=-[]【】:： "


class Locator:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._contexts: dict[tuple[str, Span], set[Pattern]] = {}

    def locate(self, lines: Sequence[str]) -> list[list[Pattern]]:
        found = _supported([self._catalog.matching(line) for line in lines])
        if lines and not found[0] and is_heading(lines[0]):
            found[0] = self._titles(lines[0])
        if not any(found):
            return found
        # Lines with one origin settle those with several; then all of them vouch for weak ones.
        if any(len(patterns) > 1 for patterns in found):
            near = self._near([patterns for patterns in found if len(patterns) == 1])
            found = [[p for p in patterns if p in near] or patterns for patterns in found]
        if all(map(_certain, found)):
            return found
        near = self._near(found)
        weak = [pattern for pattern in near if not pattern.distinct or not pattern.parts[0]]
        return [
            patterns or [p for p in near if p.match(line)]
            if not patterns or _certain(patterns)
            else list({*patterns, *(p for p in weak if p.parts[0] and p.match(line))})
            for line, patterns in zip(lines, found, strict=True)
        ]

    def _titles(self, heading: str) -> list[Pattern]:
        """The constant in `section("Tasks", …)`, if code near it makes such a heading."""
        return [
            title
            for title in self._catalog.constants(heading.strip(_MARKUP))
            if any(
                pattern.heading and pattern.match(heading)
                for pattern in (*self._around(title), *self._catalog.document(title).patterns)
            )
        ]

    def _near(self, found: list[list[Pattern]]) -> set[Pattern]:
        anchors = {(p.location.file, p.reach): p for patterns in found for p in patterns}
        return {pattern for anchor in anchors.values() for pattern in self._around(anchor)}

    def _around(self, anchor: Pattern) -> set[Pattern]:
        key = anchor.location.file, anchor.reach
        if key not in self._contexts:
            self._contexts[key] = around(self._catalog, anchor)
        return self._contexts[key]


def _certain(patterns: list[Pattern]) -> bool:
    """Whether the line's own opening was matched, and not only a value that ends it."""
    return any(pattern.parts[0] for pattern in patterns)


def _supported(found: list[list[Pattern]]) -> list[list[Pattern]]:
    """Drop what may be chance: a word or two that is all that a file shares with the section."""
    if not any(found):
        return found
    weights: Counter[str] = Counter()
    for pattern in {pattern for patterns in found for pattern in patterns}:
        weights[pattern.location.file] += pattern.weight
    least = 0 if all(found) else PHRASE - 2
    return [
        [
            p
            for p in patterns
            if weights[p.location.file] >= (2 * PHRASE if p.location.library else least)
        ]
        for patterns in found
    ]
