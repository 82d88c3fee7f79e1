"""How a fix string would name the text that changed, and how much text that name takes in."""

import re
from collections.abc import Sequence
from itertools import takewhile

from cachewhy.layout.fixes.strings import ANY, NESTED
from cachewhy.model.outline import FIELDS_KEY, Section
from cachewhy_collector.diagnosis.diff.edits import WHITESPACE, Edit, Text
from cachewhy_collector.diagnosis.diff.sources import opens_with_key, position_of, source_of
from cachewhy_collector.diagnosis.matching.overlap import size_of
from cachewhy_collector.diagnosis.verdict import Address, How, Place

# A title is the same section whatever its numbers.
_NUMBER = re.compile(r"\d[\d:./-]*")


def of_edit(edit: Edit, old: Text, new: Text, part: str, place: Place) -> Address | None:
    side, indexes = (new, edit.come) if edit.come else (old, edit.gone)
    sections = side.sections
    owners = [at for at, each in enumerate(sections) if source_of(each.key) == edit.source]
    at = next(iter([at for at in owners if at in indexes] or owners or indexes), None)
    if at is None or (section := sections[at]).key == FIELDS_KEY or not section.lines:
        return None
    changed, first = edit.changed, section.lines[0]
    # The name of a `Key: value` line means that line, and not the rest of its paragraph.
    is_key = opens_with_key(section)
    size = first.size if is_key and {line.name for line in changed} == {first.name} else None
    name = _title(section) if owners and not (is_key and size is None) else ""
    if not name:
        # What comes and goes would leave its position to another section.
        if not (edit.gone and edit.come) and any(
            s.opener != "subheading" for s in sections[at + 1 :]
        ):
            return None
        name, size = position_of(section, at, part), _size(sections, at)
    size = size or sum(_size(sections, own) for own in owners)
    total = sum(each.size for each in sections)
    grown = size_of(edit.added) - size_of(edit.removed)
    return Address(
        name=name,
        place=place,
        size=size if edit.come else 0,
        earlier_size=max(size - grown, 0) if edit.come else size,
        inner=_inner(edit, section),
        is_bulk=place is Place.SYSTEM and at == 0 and 2 * size > total,
    )


def of_message(sections: Sequence[Section], place: Place) -> Address | None:
    """For one that moved whole. Only a single section with a title can be found again."""
    size = sum(section.size for section in sections)
    if sections and (name := _title(sections[0])) and _size(sections, 0) == size:
        return Address(name=name, place=place, size=size, earlier_size=size)
    return None


def _inner(edit: Edit, section: Section) -> str:
    """The one key, kind of value or line that changed, unless that is the section's title."""
    changed = edit.changed
    is_title = section.lines[0] in changed and section.opener != "paragraph"
    if edit.how is not How.EDITED or is_title:
        return ""
    keys, kinds = {line.name for line in changed}, set(edit.values) - {WHITESPACE}
    if len(keys) == 1 and (key := keys.pop()):
        return key
    if len(kinds) == 1:
        return f"{{{kinds.pop()}}}"
    is_one = len(edit.added) == len(edit.removed) == 1 and section.lines[1:]
    if is_one and changed[0] in section.lines:
        return f"line {section.lines.index(changed[0]) + 1}"
    return ""


def _title(section: Section) -> str:
    if not section.name or section.opener == "paragraph":
        return ""
    if section.opener == "declared":
        return section.name
    parent = section.parent_name if section.opener == "subheading" else None
    title = NESTED.join(filter(None, [parent, section.name]))
    masked = _NUMBER.sub(ANY, title)
    return masked if masked.strip(f"{ANY} ") else ""


def _size(sections: Sequence[Section], at: int) -> int:
    """With its subsections."""
    keys = {sections[at].key}

    def is_inside(section: Section) -> bool:
        inside = section.opener == "subheading" and section.parent_key in keys
        keys.add(section.key)
        return inside

    return sections[at].size + sum(each.size for each in takewhile(is_inside, sections[at + 1 :]))
