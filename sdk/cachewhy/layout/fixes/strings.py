"""Reads and writes a fix's string: `verb`, then perhaps `@limit`, then perhaps `=argument`."""

import re
from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

# In a name it stands for any text, as it does in a finding.
ANY = "…"
NESTED = " › "
USER_MESSAGE = "user message"
POSITION = re.compile(rf"(system prompt|{USER_MESSAGE}), (?:paragraph|section) ([1-9]\d{{0,3}})")
SCHEMAS = "tool schemas"
MAX_FIXES, MAX_CHARACTERS = 64, 300
_LIMIT = re.compile(r"(?:tool|model|section):.+|[^:]+\.py(?::\w+)?")


class Verb(StrEnum):
    FREEZE = "freeze"
    APPEND = "append"
    ATTACH = "attach"
    PIN = "pin"
    PIN_FIRST = "pin_first"
    REORDER = "reorder"
    SORT = "sort"
    HOLD_TOOLS = "hold_tools"
    PLACE_MARKER = "place_marker"
    EXTEND_TTL = "extend_ttl"
    CACHE_KEY = "cache_key"


# These put a source behind the history, and those give it a steady place.
TO_TAIL = (Verb.FREEZE, Verb.APPEND, Verb.ATTACH)
MOVES = (*TO_TAIL, Verb.PIN, Verb.PIN_FIRST, Verb.REORDER)
_OTHER_WORDS = {"coarsen": Verb.ATTACH, "hold_route": Verb.CACHE_KEY}


class WireFix(Struct, frozen=True, cache_hash=True):
    verb: Verb
    argument: str = ""
    # Whose requests it is for: `file.py:function`, `tool:name`, `model:name` or `section:name`.
    limit: str = ""

    def __str__(self) -> str:
        limit = f"@{self.limit.replace('=', ANY)}" if self.limit else ""
        string = f"{self.verb}{limit}{'=' * bool(self.argument)}{self.argument}"
        # These would end the string in a variable, or would not survive being shown and copied.
        return "".join([c if c.isprintable() and c != ";" else ANY for c in string])

    @property
    def source(self) -> str:
        """The name of the text that it works on, if any."""
        is_named = self.verb is Verb.SORT and self.argument not in ("tools", SCHEMAS)
        return self.argument if is_named or self.verb in MOVES else ""

    def unnamed(self) -> "WireFix":
        """For where no name may leave the application."""
        is_named = self.source and not POSITION.fullmatch(self.source.partition(f"{NESTED}{{")[0])
        argument = ANY if is_named else self.argument
        return WireFix(self.verb, argument, self.limit and ANY)


def parse(strings: str | Iterable[str]) -> tuple[WireFix, ...]:
    """A list of fixes, or one string of them between semicolons. Raises if one cannot work."""
    if isinstance(strings, str):
        strings = filter(str.strip, strings.split(";"))
    fixes = tuple(dict.fromkeys(map(_parse, strings)))
    if len(fixes) > MAX_FIXES:
        raise ValueError(f"{len(fixes)} fixes are listed, and the limit is {MAX_FIXES}.")
    taken: dict[tuple[str, str, str], WireFix] = {}
    for fix in fixes:
        subject = "source" if fix.verb in MOVES else fix.verb
        rival = taken.setdefault((subject, fix.source, fix.limit), fix)
        if rival is not fix and fix.verb is not Verb.SORT:
            raise ValueError(f"The fixes '{rival}' and '{fix}' contradict each other. Keep one.")
    return fixes


def _parse(string: object) -> WireFix:
    if not isinstance(string, str):
        raise TypeError(f"A fix is a string such as 'sort', not {type(string).__name__}.")
    if len(string) > MAX_CHARACTERS:
        raise ValueError(f"The fix {string[:40]!r}… is over {MAX_CHARACTERS} characters long.")
    opening, equals, argument = map(str.strip, string.partition("="))
    word, at, limit = map(str.strip, opening.partition("@"))
    if word not in tuple(Verb):
        raise ValueError(f"{string!r} is not a fix. {_suggestion(word)}")
    fix = WireFix(Verb(word), argument, limit)
    if at and not _LIMIT.fullmatch(limit):
        problem = "needs file.py:function, tool:NAME, model:NAME or section:NAME after the @"
    elif fix.verb in MOVES and not argument.strip(ANY):
        problem = f"needs the name of a source, as in '{word}=Task list'"
    elif equals and not argument:
        problem = "has nothing after the ="
    elif "\n" in string.strip():
        problem = "has more than one line"
    elif fix.verb is Verb.PLACE_MARKER and not re.fullmatch(r"[0-9]{0,6}", argument):
        problem = "takes the number of blocks to leave unmarked, as in 'place_marker=1'"
    elif fix.verb in (Verb.HOLD_TOOLS, Verb.EXTEND_TTL) and argument:
        problem = f"takes no argument: write '{opening}'"
    elif fix.verb is Verb.CACHE_KEY and len(argument) > 64:
        problem = "has a key of over 64 characters, which OpenAI refuses"
    else:
        return fix
    raise ValueError(f"The fix {string!r} {problem}.")


def _suggestion(word: str) -> str:
    from difflib import get_close_matches  # Only a mistake pays for the import.

    close = get_close_matches(_OTHER_WORDS.get(word, word.lower()), list(map(str, Verb)), n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(Verb)}."
