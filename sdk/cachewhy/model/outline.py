"""The inside of a segment, as it leaves the application: sections, then lines."""

from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import Annotated, Literal

from msgspec import Meta, Struct

FixClass = Literal["A", "B", "C"]
# The collector checks these bounds as it decodes.
Long = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Size = Annotated[int, Meta(ge=0, lt=2**32)]


class Capture(StrEnum):
    """How much of a prompt may leave the application."""

    HASHES = "hashes"
    NAMES = "names"
    TEXT = "text"


class Field(StrEnum):
    """The names in a section of fields. None is the application's, so every level shows them."""

    ID = "id"
    NAME = "name"
    ARGUMENTS = "arguments"
    CONTENT = "content"
    TOOLS = "tools"
    URL = "url"
    DATA = "data"
    FILE_ID = "file id"
    FILE_NAME = "file name"
    MEDIA_TYPE = "media type"
    DETAIL = "detail"
    OTHER = "other fields"
    # These name a media segment's section, or a line of the tool result that holds the media.
    IMAGE = "image"
    AUDIO = "audio"
    VIDEO = "video"
    DOCUMENT = "document"


# The key of a section whose lines are a block's fields, and not its text.
FIELDS_KEY = 0


class Location(Struct, frozen=True, array_like=True, omit_defaults=True, order=True, gc=False):
    """Where a piece of prompt text stands in code or in a template."""

    file: str
    line: int
    function: str = ""
    # The package's name, when the text is a framework's and not the application's own.
    library: str = ""

    def __str__(self) -> str:
        function = f" in {self.function}" if self.function else ""
        library = f" (library {self.library})" if self.library else ""
        return f"{self.file}:{self.line}{function}{library}"


class Line(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """One line that is not blank."""

    hash: int
    size: Size
    # Equal for lines that differ only in spacing or in clocks, ages, ids and counters.
    masked_hash: int
    # Equal for lines that hold the same words in any order.
    unordered_hash: int
    # For each kind of value in the line, a hash of the values.
    values: dict[str, int] = {}
    # More than one location means that the text stands in several places.
    locations: tuple[Location, ...] = ()
    name: str | None = None
    text: str | None = None
    # Of a long line: the hash and size of each stretch of a few sentences.
    stretches: tuple[tuple[int, Size], ...] = ()


class Section(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """A tool, a declared source, the text under a heading or in a tag, or a paragraph."""

    hash: Long
    size: Size
    # What the section is, whatever it holds today: a hash of its heading and those around it.
    key: int
    opener: Literal["declared", "tool", "heading", "subheading", "paragraph"]
    lines: tuple[Line, ...]
    # Of a tool: equal for definitions that hold the same words in any order.
    unordered_hash: int = 0
    parent_key: int | None = None
    name: str | None = None
    parent_name: str | None = None
    fix_class: FixClass | None = None
    # It holds new text that was only hashed: headings there open no section, and values stay in.
    rough: bool = False


Outline = tuple[Section, ...]
# The segments whose outlines the reader has. None for one that keeps nothing, and needs every
# outline with every call.
Sent = set[int] | None


class Outlines(Struct, array_like=True):
    """Outlines by segment hash. A section is kept once, however many segments hold it."""

    segments: dict[Long, tuple[Long, ...]] = {}
    sections: dict[Long, Section] = {}

    def add(self, segment: int, outline: Outline) -> None:
        self.segments[segment] = tuple(section.hash for section in outline)
        self.sections.update((section.hash, section) for section in outline)

    def get(self, segment: int) -> Outline | None:
        return assembled(self.segments.get(segment), self.sections.get)


def assembled(
    hashes: Sequence[int] | None, find: Callable[[int], Section | None]
) -> Outline | None:
    """The outline that has these sections, or None while any part of it has not arrived."""
    outline = tuple(filter(None, map(find, hashes or ())))
    return outline if hashes is not None and len(outline) == len(hashes) else None
