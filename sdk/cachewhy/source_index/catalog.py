"""Looks patterns up by their text. A module is parsed only once a line might come from it."""

import re
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from cachewhy.host.memo import Memo
from cachewhy.host.pace import breathe
from cachewhy.source_index import literals
from cachewhy.source_index.document import Document
from cachewhy.source_index.modules import Module, Modules
from cachewhy.source_index.pattern import (
    PHRASE,
    LineRange,
    Pattern,
    keys_of_line,
    keys_of_part,
    weigh,
)
from cachewhy.source_index.python import read_module
from cachewhy.source_index.templates import Templates

# Processor time for each batch. The application and the libraries each have a budget for parsing.
_SKIM_SECONDS = 0.7
_PARSE_SECONDS = 0.3
# A name that is missed stays missed for that call, so with nobody waiting, the budgets stretch.
_AT_LEISURE = 10
_MOST_PATTERNS = 200_000
_MOST_KEYS = 500_000
_CLUE_CHARACTERS, _WORD_LETTERS = 48, 5
_REMEMBERED_LINES = 8000
# A name that more modules than this define, such as `get`, says nothing of which is meant.
_MOST_DEFINERS = 4

# Formatting may change a string from here on.
_FORMATTED = re.compile(r"[{}%\\]")
_MARKED = re.compile(r"[:：]|^[#<*=~━─═\[【-]|[^\0-\x7f]")
_DEFINES = re.compile(r"\bdef (\w+)|^(\w+)(?::.*)? = |\b(\w+)=", re.MULTILINE)


class Unread(Exception):
    """A module that might hold the answer must wait for the next batch."""


class Matches(NamedTuple):
    """Of the distinct patterns, those that match a line and those that stand inside it."""

    whole: list[Pattern]
    inside: list[Pattern]


# Most lines get this. Remembering new lists for each would bring on full garbage collections.
_NO_MATCHES = Matches([], [])


class Catalog:
    def __init__(self, hurried: Callable[[], bool] = lambda: False) -> None:
        self._hurried = hurried
        self._modules = Modules()
        self._templates = Templates()
        self._waiting: deque[tuple[Module, str]] = deque()
        # Modules that are skimmed and not yet parsed, by the hash of their source.
        self._skimmed: dict[int, Module] = {}
        # Each with the text that a line must hold, for the module to be worth parsing.
        self._candidates: dict[str, list[tuple[int, str]]] = {}
        self._definers: defaultdict[str, list[int]] = defaultdict(list)
        self._parsed: dict[int, Document] = {}
        self._patterns: dict[str, list[Pattern]] = {}
        self._constants: dict[str, list[Pattern]] = {}
        self._documents: dict[Pattern, Document] = {}
        self._matches: Memo[int, Matches] = Memo(_REMEMBERED_LINES)
        # For `around`. Like the matches, these hold until more code is read.
        self.contexts: Memo[tuple[str, LineRange], set[Pattern]] = Memo(_MOST_PATTERNS)
        self._spent_seconds: defaultdict[bool, float] = defaultdict(float)

    def refresh(self) -> None:
        if modules := self._modules.new():
            for document in self._templates.new(modules):
                self._add(document)
            self._waiting.extend(entry for entry in modules if entry[0].library)
            self._waiting.extendleft(entry for entry in modules if not entry[0].library)
        started = time.thread_time()
        while self._waiting and not self._over(time.thread_time() - started, _SKIM_SECONDS):
            breathe()
            self._skim(*self._waiting.popleft())
        self._spent_seconds.clear()

    @property
    def covers_application(self) -> bool:
        return not self._waiting or bool(self._waiting[0][0].library)

    @property
    def full(self) -> bool:
        return len(self._documents) > _MOST_PATTERNS

    def matching(self, line: str) -> Matches:
        if (known := self._matches.get(hash(line))) is not None:
            return known
        breathe()
        keys = keys_of_line(line)
        self._load([*keys, _whole(line)], line)
        filed = {p for key in self._patterns.keys() & keys for p in self._patterns[key]}
        whole = [p for p in filed if p.match(line)]
        matches = Matches(whole, [p for p in filed if _is_phrase(p) and p.stands_in(line)])
        return self._matches.put(hash(line), matches if any(matches) else _NO_MATCHES)

    def constants(self, text: str) -> list[Pattern]:
        """Where `text` is a whole string, or a whole line of one, in the application."""
        self._load([*islice(keys_of_part(text), 1), _whole(text)], text)
        return self._constants.get(text, [])

    def document(self, pattern: Pattern) -> Document:
        return self._documents[pattern]

    def defining(self, name: str) -> list[Document]:
        """The modules of the application that may define `name`."""
        digests = self._definers.get(name, [])
        if len(digests) > _MOST_DEFINERS:
            return []
        for digest in digests:
            self._parse(digest)
        return [self._parsed[digest] for digest in digests if digest in self._parsed]

    def _over(self, spent_seconds: float, budget: float) -> bool:
        return spent_seconds > budget and (self._hurried() or spent_seconds > _AT_LEISURE * budget)

    def _forget_answers(self) -> None:
        self._matches.clear()
        self.contexts.clear()

    def _skim(self, module: Module, source: str) -> None:
        if not source or len(self._candidates) > _MOST_KEYS:
            return
        digest = hash((module.file, source))
        self._skimmed[digest] = module
        self._forget_answers()
        clues = _library_clues if module.library else _application_clues
        for key, text in set(clues(literals.skim(source))):
            self._candidates.setdefault(key, []).append((digest, text))
        if not module.library:
            for name in {match[match.lastindex or 0] for match in _DEFINES.finditer(source)}:
                self._definers[name].append(digest)

    def _load(self, keys: list[str], line: str) -> None:
        for key in self._candidates.keys() & keys:
            if met := [digest for digest, text in self._candidates[key] if text in line]:
                for digest in met:
                    self._parse(digest)
                self._candidates[key] = [c for c in self._candidates[key] if c[0] in self._skimmed]

    def _parse(self, digest: int) -> None:
        if digest not in self._skimmed:
            return
        account = bool(self._skimmed[digest].library)
        if self._over(self._spent_seconds[account], _PARSE_SECONDS) or self.full:
            raise Unread
        started = time.thread_time()
        module = self._skimmed.pop(digest)
        source = module.read()
        # A file that was edited since no longer shows the code that runs.
        if hash((module.file, source)) == digest:
            with suppress(SyntaxError, ValueError, RecursionError):
                document = Document(module.file, module.library)
                read_module(document, source)
                self._parsed[digest] = document
                self._add(document)
        self._spent_seconds[account] += time.thread_time() - started

    def _add(self, document: Document) -> None:
        self._forget_answers()
        for pattern in document.patterns:
            self._documents[pattern] = document
            if len(pattern.parts) == 1 and not document.library:
                self._constants.setdefault(pattern.parts[0], []).append(pattern)
            if pattern.distinct:
                for key in _keys(pattern):
                    self._patterns.setdefault(key, []).append(pattern)


def _is_phrase(pattern: Pattern) -> bool:
    """Whether it is the application's, and may be handed to a framework to put in a longer line."""
    return pattern.weight >= PHRASE and not pattern.heading and not pattern.location.library


def _keys(pattern: Pattern) -> set[str]:
    """One end of the text is enough to find a pattern, unless holes or other text hide it."""
    first = pattern.parts[0]
    if len(first.strip()) >= 2 and not _is_phrase(pattern):
        return set(list(keys_of_part(first))[:1])
    return {key for part in pattern.parts for key in keys_of_part(part)}


def _application_clues(parts: Iterable[str]) -> Iterator[tuple[str, str]]:
    """A short word is in most prose, so it counts only as a whole line or title."""
    for part in parts:
        text = part.strip()
        least = 3 if _MARKED.search(text) else PHRASE if part.isidentifier() else _WORD_LETTERS
        if (weight := weigh(text)) >= least:
            fixed = _fixed(text)
            yield from ((key, fixed) for key in keys_of_part(part))
        elif weight >= 2:
            yield _whole(text), ""


def _library_clues(parts: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Only the openings of prose and headings: libraries are many, and full of short strings."""
    return (
        (next(keys_of_part(text)), _fixed(text))
        for text in map(str.strip, parts)
        if (len(text) >= 4 and text[0] in "#<")
        or (" " in text and len(text) >= PHRASE)
        or (not text.isascii() and len(text) >= PHRASE // 2)
    )


def _whole(text: str) -> str:
    return f"\n{text}"


def _fixed(text: str) -> str:
    return _FORMATTED.split(text[:_CLUE_CHARACTERS], maxsplit=1)[0].strip()
