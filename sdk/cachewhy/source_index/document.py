"""What the index keeps of one module or template."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from cachewhy.model.outline import Location
from cachewhy.source_index import literals
from cachewhy.source_index.pattern import HOLE, LineRange, Pattern, is_heading, weigh_line

_WORD = re.compile(r"\w+")
_JINJA_COMMENT = re.compile(r"\{#(?:[^#{]++|#(?!\})|\{(?!#))*+#\}")
_JINJA_MACRO = re.compile(r"\{%-?\s*(?:macro\s+(\w+)|endmacro)")


class CodeScope(Struct, frozen=True):
    """A function, a statement outside any function, or a whole template."""

    span: LineRange
    function: str = ""


class Text(Struct, frozen=True):
    """A line of a string, before its placeholders are read."""

    text: str
    line: int
    scope: CodeScope
    # The call or pair that the string is a direct part of, as in `section("Tasks", body)`.
    holder: LineRange | None = None


class Definition(Struct, frozen=True):
    """Lines that give a name its value."""

    span: LineRange
    # For a local variable, the function that can see it.
    within: LineRange | None = None


class Document:
    def __init__(self, file: str, library: str, *, nameable: bool = True) -> None:
        self.file = file
        self.library = library
        self.nameable = nameable
        self.patterns: list[Pattern] = []
        self.uses: defaultdict[int, set[str]] = defaultdict(set)
        self.definitions: defaultdict[str, list[Definition]] = defaultdict(list)

    def add(self, texts: Iterable[Text]) -> None:
        """Take in all of the file's strings."""
        forms = []
        headings: defaultdict[CodeScope, list[int]] = defaultdict(list)
        for text in sorted(texts, key=lambda text: text.line):
            for placeholder in literals.PLACEHOLDER.findall(text.text):
                self.uses[text.line].update(_WORD.findall(placeholder))
            for form in literals.renderings(text.text):
                forms.append((form, text))
                if is_heading(form):
                    headings[text.scope].append(text.line)
        for form, text in forms:
            heading = is_heading(form)
            holder = None if heading or HOLE in form else text.holder
            reach = holder or _between(headings[text.scope], text.line, text.scope.span)
            location = Location(self.file, text.line, text.scope.function, self.library)
            parts = tuple(form.split(HOLE))
            self.patterns.append(
                Pattern(parts, location, reach, weigh_line(form), heading, self.nameable)
            )

    def within(self, span: LineRange) -> list[Pattern]:
        low, high = (
            bisect_right(self.patterns, line, key=lambda pattern: pattern.location.line)
            for line in (span[0] - 1, span[1])
        )
        return self.patterns[low:high]


def read_template(document: Document, text: str) -> None:
    rows = _JINJA_COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text).split("\n")
    macro = None
    for number, row in enumerate(rows, 1):
        if tag := _JINJA_MACRO.search(row):
            macro = (tag[1], number) if tag[1] else macro
            if macro and "endmacro" in row:
                document.definitions[macro[0]].append(Definition((macro[1], number)))
    scope = CodeScope((1, len(rows)))
    document.add(Text(row, number, scope) for number, row in enumerate(rows, 1))


def _between(headings: list[int], line: int, scope: LineRange) -> LineRange:
    """From the heading at or above `line` to just before the next one."""
    after = bisect_right(headings, line)
    return (
        headings[after - 1] if after else scope[0],
        headings[after] - 1 if after < len(headings) else scope[1],
    )
