"""Which source a section belongs to, and what that is called. Findings and pages share this."""

from cachewhy.model.outline import Section
from cachewhy_collector.diagnosis.verdict import labelled


def owner_of(section: Section | None, anchor: int) -> str:
    """The source of a section that comes and goes. `anchor` is the last lasting key ahead of it."""
    if section and (parent := parent_of(section)):
        return parent
    return f"after {source_of(anchor)}"


def parent_of(section: Section) -> str | None:
    """The source that a subsection stands in."""
    key = section.parent_key if section.opener == "subheading" else None
    return None if key is None else source_of(key)


def opens_with_key(section: Section) -> bool:
    """It has its name from a `Key: value` line, and not from a heading."""
    return (
        bool(section.lines) and section.name is not None and section.name == section.lines[0].name
    )


def position_of(section: Section, index: int, part: str) -> str:
    return f"{part}, {'paragraph' if section.opener == 'paragraph' else 'section'} {index + 1}"


def name_of(section: Section, fallback: str) -> str:
    if section.name and section.opener == "subheading" and section.parent_name:
        return labelled(section.parent_name, section.name)
    return section.name or section.parent_name or fallback


def source_of(key: int) -> str:
    return f"{key & 0xFFFFFFFFFFFF:012x}"
