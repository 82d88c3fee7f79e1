"""Decides which patterns wrote the lines of one section."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from cachewhy.fingerprint.titles import AFTER_TITLE, BULLET
from cachewhy.source_index.catalog import Catalog, Matches
from cachewhy.source_index.context import around
from cachewhy.source_index.pattern import PHRASE, Pattern

_MARKUP = "#<>*=~━─═-[]【】 "
_MOST_FOLLOWED = 4


class Locator:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def locate(self, lines: Sequence[str]) -> list[list[Pattern]]:
        matches = [self._matching(line) for line in lines]
        found = self._whole(lines, _supported([match.whole for match in matches]))
        return _with_pieces(found, matches) if any(match.inside for match in matches) else found

    def _matching(self, line: str) -> Matches:
        """A list's bullets are often added far from where its items were written."""
        found = self._catalog.matching(line)
        if not found.whole and (bullet := BULLET.match(line)):
            item = self._catalog.matching(line[bullet.end() :].lstrip())
            return Matches(item.whole, found.inside) if item.whole else found
        return found

    def _whole(self, lines: Sequence[str], found: list[list[Pattern]]) -> list[list[Pattern]]:
        if lines and not found[0]:
            found[0] = self._titles(lines[0])
        if not any(found):
            return found
        # Lines with one origin settle those with several; then all of them vouch for weak ones.
        if any(len(patterns) > 1 for patterns in found):
            near = self._near([patterns for patterns in found if len(patterns) == 1])
            found = [[p for p in patterns if p in near] or patterns for patterns in found]
        if all(map(_certain, found)):
            return found
        by_initial: defaultdict[str, list[Pattern]] = defaultdict(list)
        for pattern in self._near(found):
            by_initial[pattern.parts[0][:1]].append(pattern)
        return [
            _widened(line, patterns, by_initial[line[:1]] + by_initial[""])
            for line, patterns in zip(lines, found, strict=True)
        ]

    def _titles(self, line: str) -> list[Pattern]:
        """The constant in `section("Tasks", …)`, if code near it makes such a heading or key."""
        title = AFTER_TITLE.split(line, maxsplit=1)[0].strip(_MARKUP)
        if title == line:
            return []
        constants = self._catalog.constants(title)
        # Following a common word through the code would have most of the application parsed.
        follow = len(constants) <= _MOST_FOLLOWED
        return [
            constant
            for constant in constants
            if _make_title(self._catalog.document(constant).patterns, line)
            or (follow and _make_title(self._around(constant), line))
        ]

    def _near(self, found: list[list[Pattern]]) -> set[Pattern]:
        anchors = {(p.location.file, p.reach): p for patterns in found for p in patterns}
        return {pattern for anchor in anchors.values() for pattern in self._around(anchor)}

    def _around(self, anchor: Pattern) -> set[Pattern]:
        key = anchor.location.file, anchor.reach
        if (near := self._catalog.contexts.get(key)) is None:
            near = around(self._catalog, anchor)
            self._catalog.contexts.put(key, near, 1 + len(near))
        return near


def _make_title(patterns: Iterable[Pattern], line: str) -> bool:
    return any(not p.weight and (p.heading or p.labelled) and p.match(line) for p in patterns)


def _certain(patterns: list[Pattern]) -> bool:
    """Whether the line's own opening was matched, and not only a value that ends it."""
    return any(pattern.parts[0] for pattern in patterns)


def _widened(line: str, patterns: list[Pattern], near: list[Pattern]) -> list[Pattern]:
    """Add the section's weak patterns, where they could have written the line just as well."""
    if _certain(patterns):
        return patterns
    weak = [p for p in near if (p.parts[0] or not patterns) and p.match(line)]
    # `- [{}] {}` accounts for more of a line than `- {}` does.
    spelt = [sum(map(len, p.parts)) for p in weak]
    return [*patterns, *(p for p, size in zip(weak, spelt, strict=True) if size == max(spelt))]


def _with_pieces(found: list[list[Pattern]], matches: list[Matches]) -> list[list[Pattern]]:
    """Where no string of the application wrote a whole line, add those that fill a value into it.

    A phrase turns up in prose by chance, so its file must share more than that with the section.
    """
    weights = _weights([*found, *(match.inside for match in matches)])
    pieces = (
        [p for p in match.inside if len(p.parts) > 1 and weights[p.location.file] >= 2 * PHRASE]
        for match in matches
    )
    return list(map(_completed, found, pieces))


def _completed(whole: list[Pattern], pieces: list[Pattern]) -> list[Pattern]:
    own = [p for p in whole if not p.location.library]
    if not own:
        return whole + pieces
    # Of a paragraph that is put together from sentences, one with a value is what can change.
    ends_only = all(len(p.parts) > 1 and not p.frames_value for p in own)
    return (ends_only and [p for p in pieces if p.frames_value]) or whole


def _weights(found: list[list[Pattern]]) -> Counter[str]:
    """How much text each file shares with the section."""
    weights: Counter[str] = Counter()
    for pattern in {pattern for patterns in found for pattern in patterns}:
        weights[pattern.location.file] += pattern.weight
    return weights


def _supported(found: list[list[Pattern]]) -> list[list[Pattern]]:
    """Drop what may be chance: a word or two that is all that a file shares with the section."""
    if not any(found):
        return found
    weights = _weights(found)
    least = 0 if all(found) else PHRASE - 2
    return [
        [
            p
            for p in patterns
            if weights[p.location.file] >= (2 * PHRASE if p.location.library else least)
        ]
        for patterns in found
    ]
