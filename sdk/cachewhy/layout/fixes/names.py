"""A source's name as a finding prints it, and what it matches."""

import re
from fnmatch import translate
from functools import lru_cache
from glob import escape

from cachewhy.fingerprint.values import Value
from cachewhy.layout.fixes.strings import ANY, NESTED, POSITION, USER_MESSAGE

# A finding cuts a title, and a nested name, at these lengths.
_CUT_TITLE, _CUT_NAME = 60, 80
_LINE = re.compile(r"line ([1-9]\d{0,3})")
_VALUES = {f"{{{kind}}}": kind.value for kind in Value}


class Name:
    def __init__(self, text: str) -> None:
        position = POSITION.match(text)
        self.in_user_message = text.startswith((USER_MESSAGE + NESTED, f"{USER_MESSAGE}, "))
        self.text = text = text.removeprefix(USER_MESSAGE + NESTED)
        self.index = int(position[2]) - 1 if position and position.end() == len(text) else None
        parts = text.split(NESTED)
        cut = [part + ANY * (len(part) >= _CUT_TITLE - 1) for part in parts]
        whole = NESTED.join(cut) + ANY * (len(text) >= _CUT_NAME - 1)
        self._match = re.compile(translate(escape(whole).replace(ANY, "*"))).match
        # The section around a key, or around a kind of value.
        self.outer = Name(NESTED.join(parts[:-1])) if parts[1:] else None
        self.last = Name(whole.rpartition(NESTED)[2]) if parts[1:] else self
        self.value = _VALUES.get(parts[-1]) if parts[1:] else None
        line = parts[1:] and _LINE.fullmatch(parts[-1])
        self.line = int(line[1]) - 1 if line else None
        # Text that must stand in a prompt that has this source.
        self.clue = "" if position else max(parts[0].split(ANY), key=len)

    def matches(self, label: str) -> bool:
        return self.clue in label and self._match(label) is not None


name = lru_cache(maxsize=256)(Name)
