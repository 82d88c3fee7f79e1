"""Writes a report to a terminal. Strings go in as `Text`, in which rich sees no markup."""

import io
from collections.abc import Iterable
from typing import IO

from rich import box
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.rule import Rule
from rich.syntax import Syntax
from rich.table import Column
from rich.table import Table as Grid
from rich.text import Text

from cachewhy_cli.reports.document import Block, Code, Fields, Heading, Paragraph, Table
from cachewhy_collector.diagnosis.diff.diffs import printable

_READABLE_WIDTH, _CODE_WIDTH = 100, 2000
_LEAST_COLUMN_WIDTH = 16
_LABEL_WIDTH = 10


def write(blocks: Iterable[Block], to: IO[str]) -> None:
    if isinstance(to, io.TextIOWrapper):
        to.reconfigure(errors="replace")  # Not every terminal can spell every prompt.
    console = Console(file=to)
    width = min(console.width, _READABLE_WIDTH)
    options, previous = console.options.update_width(width), None
    for block in blocks:
        follows_its_title = isinstance(previous, Heading) and previous.level == 3
        if previous and not follows_its_title:
            console.line()
        # Code is neither wrapped nor indented, so that it can be pasted.
        is_code = isinstance(block, Code) and block.language != "diff"
        own = options.update_width(_CODE_WIDTH) if is_code else options
        for segments in console.render_lines(_renderable(block, width), own, pad=False):
            line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
            line.rstrip()  # Tables pad their lines, which would wrap once the window shrinks.
            console.print(line, soft_wrap=True)
        previous = block


def _renderable(block: Block, width: int) -> RenderableType:
    match block:
        case Heading(text, 3):
            return _text(text, "bold cyan")
        case Heading(text, level):
            title = _text(text, "bold")
            return Rule(title, characters="═" if level == 1 else "─", style="dim", align="left")
        case Paragraph(text, warning):
            return _text(text, "yellow" if warning else "")
        case Fields():
            return _fields(block.filled())
        case Table(columns, rows) if len(columns) > 3 and width < _LEAST_COLUMN_WIDTH * len(
            columns
        ):
            # Too narrow for columns, so each row becomes a list of its own.
            return Group(*(_stacked(columns, row) for row in rows))
        case Table():
            return _table(block)
        case Code("diff", lines):
            return Padding(_diff(lines), (0, 0, 0, 4))
        case Code(language, lines):
            code = "\n".join(map(printable, lines))
            return Syntax(code, language, theme="ansi_dark")


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style, overflow="fold")


def _fields(pairs: Iterable[tuple[str, str]]) -> Grid:
    grid = Grid.grid(Column(min_width=_LABEL_WIDTH, no_wrap=True), Column(), padding=(0, 2, 0, 0))
    for label, value in pairs:
        grid.add_row(_text(label, "bold"), _text(value))
    return grid


def _diff(lines: list[str]) -> Grid:
    """The signs have a column of their own, so a wrapped line cannot pass for another."""
    grid = Grid.grid(Column(no_wrap=True), Column(), padding=(0, 1, 0, 0))
    for line in lines:
        grid.add_row(_text(line[0]), _text(line[2:]), style="red" if line[0] == "-" else "green")
    return grid


def _stacked(columns: list[str], row: list[str]) -> Group:
    fields = _fields(zip(columns[1:], row[1:], strict=True))
    return Group(_text(row[0], "cyan"), Padding(fields, (0, 0, 0, 2)))


def _table(table: Table) -> Grid:
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, border_style="dim")
    for position, column in enumerate(table.columns):
        grid.add_column(_text(column), justify="right" if position in table.numeric else "left")
    for row in table.rows:
        grid.add_row(*map(_text, row))
    return grid
