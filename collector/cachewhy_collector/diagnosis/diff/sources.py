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


def position_of(section: Section, index: int, part: str) -> str:
    return f"{part}, {'paragraph' if section.opener == 'paragraph' else 'section'} {index + 1}"


def name_of(section: Section, fallback: str) -> str:
    if section.name and section.opener == "subheading" and section.parent_name:
        return labelled(section.parent_name, section.name)
    return section.name or section.parent_name or fallback


def source_of(key: int) -> str:
    return f"{key & 0xFFFFFFFFFFFF:012x}"
