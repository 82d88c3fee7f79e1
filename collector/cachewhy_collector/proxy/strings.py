"""Finds the string literals in source code of languages that quote as C and JavaScript do."""

import re
from collections.abc import Iterator

from cachewhy.source_index import literals
from cachewhy.source_index.document import CodeScope, Document, Text
from cachewhy.source_index.pattern import HOLE

SUFFIXES = {
    ".cjs", ".cs", ".dart", ".ex", ".go", ".java", ".js", ".jsx", ".kt", ".mjs", ".mts", ".php",
    ".rb", ".rs", ".scala", ".swift", ".ts", ".tsx",
}  # fmt: skip

_FIELD = r"[$#]\{(?:[^{}]++|\{[^{}]*+\})*+\}"
_TOKEN = re.compile(
    r"//[^\n]*+|/\*.*?(?:\*/|\Z)|^[ \t]*+\# [^\n]*+"
    r'|"""(?P<block>.*?)"""'
    r'|"(?P<double>(?:[^"\\\n]++|\\.)*+)"'
    r"|'(?P<single>(?:[^'\\\n]++|\\.)*+)'"
    rf"|`(?P<backtick>(?:[^`\\$]++|\\.|{_FIELD}|\$)*+)`",
    re.DOTALL | re.MULTILINE,
)
# JavaScript's and Kotlin's, Ruby's, and Swift's. Other placeholders are read with the text.
_INTERPOLATION = re.compile(rf"{_FIELD}|\\\([^()\n]*+\)")
_ESCAPE = re.compile(r"\\(?:u([\da-fA-F]{4})|(.))")
_CONTROLS = {"n": "\n", "r": "", "t": "\t"}
_PLUS_BEFORE = re.compile(r"\+\s*$")
_PLUS_AFTER = re.compile(r"\s*\+")


def read_source(document: Document, source: str) -> None:
    scope = CodeScope((1, source.count("\n") + 1))
    document.add(
        Text(text, line, scope)
        for chunks in _literals(source)
        for text, line in literals.lines(chunks)
    )


def _literals(source: str) -> Iterator[list[literals.Chunk]]:
    """Each literal's rows, with a hole wherever a value is put in or added on."""
    line, position = 1, 0
    for token in _TOKEN.finditer(source):
        line += source.count("\n", position, token.start())
        position = token.start()
        if token.lastgroup:
            body = _INTERPOLATION.sub(_hole, token[token.lastgroup])
            before = HOLE * bool(_PLUS_BEFORE.search(source, max(position - 40, 0), position))
            after = HOLE * bool(_PLUS_AFTER.match(source, token.end()))
            rows = f"{before}{body}{after}".split("\n")
            yield [(_unescape(row), number) for number, row in enumerate(_ended(rows), line)]


def _ended(rows: list[str]) -> list[str]:
    """A backslash at the end of a row joins it to the next."""
    return [row[:-1] if row.endswith("\\") else row + "\n" for row in rows[:-1]] + rows[-1:]


def _hole(field: re.Match[str]) -> str:
    return HOLE + "\\\n" * field[0].count("\n")


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda m: chr(int(m[1], 16)) if m[1] else _CONTROLS.get(m[2], m[2]), text)
