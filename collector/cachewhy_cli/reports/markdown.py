"""Writes a report as GitHub's Markdown, in which a prompt's text can format or notify nothing."""

import re
from collections.abc import Iterable

from cachewhy_cli.reports.document import Block, Code, Fields, Heading, Paragraph, Table
from cachewhy_collector.diagnosis.diff.diffs import printable

# A backslash does not stop a mention, a reference, a link or an emoji. A code span stops them all.
_ACTIVE = re.compile(r"[\\`*_~\[\]<>&@#]|://|www\.|:[\w+-]+:|GH-\d", re.IGNORECASE)


def text(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_block, blocks)) + "\n"


def _block(block: Block) -> str:
    match block:
        case Heading(words, level):
            return f"{'#' * (level + 1)} {_inline(words)}"
        case Paragraph(words, warning):
            return f"**{_inline(words)}**" if warning else _inline(words)
        case Fields():
            return "\n".join(f"- **{label}:** {_inline(value)}" for label, value in block.filled())
        case Table(columns, rows, numeric):
            rules = ["--:" if position in numeric else "---" for position in range(len(columns))]
            return "\n".join([_row(columns), f"|{'|'.join(rules)}|", *map(_row, rows)])
        case Code(language, lines):
            code = "\n".join(map(printable, lines))
            fence = _backticks(code, least=3)
            return f"{fence}{language}\n{code}\n{fence}"


def _row(cells: list[str]) -> str:
    escaped = (_inline(cell).replace("|", "\\|") for cell in cells)
    return f"| {' | '.join(escaped)} |"


def _inline(words: str) -> str:
    return " ".join(map(_word, printable(words).split(" ")))


def _word(word: str) -> str:
    if not _ACTIVE.search(word):
        return word.replace("$", "\\$")  # Two of them would enclose a formula.
    # The sentence's own punctuation stays outside the span.
    core = word.lstrip("“(")
    start, core = len(word) - len(core), core.rstrip("”),.:")
    ticks = _backticks(core, least=1)
    padding = " " * ("`" in core)
    return f"{word[:start]}{ticks}{padding}{core}{padding}{ticks}{word[start + len(core) :]}"


def _backticks(content: str, least: int) -> str:
    """A run of backticks that is longer than any in `content`."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", content))])
