"""The parts of a report. Every string is plain text, so only the two writers need to escape."""

from typing import Literal

from msgspec import Struct

from cachewhy_collector.diagnosis.fixes.common.snippets import Language


class Heading(Struct):
    text: str
    level: Literal[1, 2, 3] = 2


class Paragraph(Struct):
    text: str
    warning: bool = False


class Fields(Struct):
    """Labelled values. Those that are empty are left out."""

    pairs: list[tuple[str, str]]

    def filled(self) -> list[tuple[str, str]]:
        return [(label, value) for label, value in self.pairs if value]


class Table(Struct):
    columns: list[str]
    rows: list[list[str]]
    # The positions of the columns that hold numbers.
    numeric: tuple[int, ...] = ()


class Code(Struct):
    language: Literal["diff", Language]
    lines: list[str]


Block = Heading | Paragraph | Fields | Table | Code
