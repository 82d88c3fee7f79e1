"""Finds named sources in a request's messages, and takes them out."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from cachewhy.fingerprint.sections import Splitter
from cachewhy.host.memo import Memo
from cachewhy.layout.dialects.chat import Dialect, PromptParts
from cachewhy.layout.dialects.fields import is_system
from cachewhy.layout.fixes.names import Name
from cachewhy.layout.fixes.page import Page
from cachewhy.layout.values import Json

_REMEMBERED_CHARACTERS = 4_000_000
# A message that moves stands at the start of a history, or next to its newest turn.
_NEAR_TURNS = 2


class Spellings:
    """How the application spaces a prompt while a source that comes and goes is absent."""

    def __init__(self) -> None:
        self._seen: Memo[bytes, tuple[int, str]] = Memo(_REMEMBERED_CHARACTERS)

    def settled(self, text: str, cuts: int) -> str:
        """Of the texts that differ only in line ends, the one that took the fewest cuts."""
        words = text.encode().translate(None, b"\r\n")
        known = self._seen.get(words)
        if known and known[0] < cuts:
            return known[1]
        return self._seen.put(words, (cuts, text), 2 * len(text))[1]


class Texts:
    def __init__(self, dialect: Dialect, prompt: PromptParts, splitter: Splitter) -> None:
        self._dialect, self._prompt, self._splitter = dialect, prompt, splitter
        # By the message's id: the message, and a page for each of its text blocks or its string.
        self._pages: dict[int, tuple[Json, list[tuple[Json | None, Page]]]] = {}

    @cached_property
    def head(self) -> list[Json]:
        return self._prompt.instructions + self._prompt.system

    @cached_property
    def turns(self) -> list[Json]:
        return list(filter(self._dialect.opens_turn, self._prompt.history))

    @cached_property
    def first_turn(self) -> list[Json]:
        return list(filter(self._dialect.opens_turn, self._prompt.history[:1]))

    def has(self, name: Name) -> bool:
        return any(self._sections(self.head, name))

    def take(self, name: Name, *, from_turns: bool = False) -> str:
        """From the system prompt, or else from the one later message that has it."""
        if name.in_user_message:
            return self.take_from(self.first_turn, name)
        if (text := self.take_from(self.head, name)) or name.index is not None:
            return text
        later = [m for m in self._prompt.history if is_system(m)]
        if from_turns:
            later += self.turns[:_NEAR_TURNS] + self.turns[_NEAR_TURNS:][-_NEAR_TURNS:]
        holders = [message for message in later if any(self._sections([message], name))]
        # What several messages hold is being replayed by the application itself.
        return self.take_from(holders or later, name) if len(holders or later) == 1 else ""

    def take_from(self, messages: list[Json], name: Name, *, whole_run: bool = False) -> str:
        """`whole_run` takes the untitled paragraphs behind one that is named by its position."""
        by_title = name.index is None
        found = [
            page.take(
                section if by_title or not whole_run else _run(page, section), by_title=by_title
            )
            for page, section in self._sections(messages, name)
        ]
        if not found and name.outer:
            found = [_inside(*each, name) for each in self._sections(messages, name.outer)]
        elif not found and name.index is None:
            pages = (page for page in self._pages_of(messages) if name.clue in page.text)
            found = [p.take_key(range(len(p.passages)), name, nested=False) for p in pages]
        return "\n\n".join(filter(None, found))

    def sort(self, name: Name) -> bool:
        """Call it before anything is taken."""
        messages = self.first_turn if name.in_user_message else self.head
        moved = [page.sort(section) for page, section in self._sections(messages, name)]
        if any(moved):
            self._write(None, everything=True)
        return any(moved)

    def finish(self, spellings: Spellings | None) -> None:
        """Write what is left into the prompt. Raises ValueError if that cannot be done."""
        if spellings:
            list(self._pages_of(self.head))
        emptied = self._write(spellings, everything=False)
        if not emptied:
            return
        prompt, is_input = self._prompt, self._dialect.is_input
        spoken = [message for message in prompt.history if not is_system(message)]
        for at, message in enumerate(spoken):
            if id(message) in emptied:
                around = spoken[max(at - 1, 0) : at + 2]
                if not any(is_input(each) and id(each) not in emptied for each in around):
                    raise ValueError("A turn would be left without its message.")
        for messages in (prompt.instructions, prompt.system, prompt.history):
            messages[:] = [message for message in messages if id(message) not in emptied]

    def _write(self, spellings: Spellings | None, *, everything: bool) -> set[int]:
        """Gives the ids of the messages of which nothing is left."""
        key, emptied, head = self._dialect.blocks_key, set(), set(map(id, self.head))
        for message, pages in self._pages.values():
            for block, page in pages:
                rest = page.rest()
                if spellings and id(message) in head:
                    rest = spellings.settled(rest, page.cuts)
                if not (page.cuts or everything):
                    continue
                if rest.strip() or everything:
                    (block or message)["text" if block else key] = rest
                elif block is None or not self._remove(message[key], block):
                    emptied.add(id(message))
        self._pages = {}
        return emptied

    def _remove(self, blocks: list[Json], block: Json) -> bool:
        """Its marker goes to the block ahead of it. Tells whether any block is left."""
        at, marker = [id(each) for each in blocks].index(id(block)), self._dialect.marker_key
        if at and block.get(marker) and self._dialect.can_mark(blocks[at - 1]):
            blocks[at - 1].setdefault(marker, block[marker])
        del blocks[at]
        return bool(blocks)

    def _sections(self, messages: list[Json], name: Name) -> Iterator[tuple[Page, range]]:
        index = name.index
        for page in self._pages_of(messages):
            if index is None:
                yield from ((page, section) for section in page.sections(name))
                continue
            if 0 <= index < len(page.passages):
                yield page, page.section_at(index)
                return
            index -= len(page.passages)

    def _pages_of(self, messages: Iterable[Json]) -> Iterator[Page]:
        for message in messages:
            if id(message) not in self._pages:
                content = message[self._dialect.blocks_key]
                blocks = [
                    b for b in self._dialect.blocks(message) if isinstance(b.get("text"), str)
                ]
                texts = (
                    [(None, content)]
                    if isinstance(content, str)
                    else [(b, b["text"]) for b in blocks]
                )
                pages = [(block, Page(text, self._splitter)) for block, text in texts]
                self._pages[id(message)] = message, pages
            yield from (page for _, page in self._pages[id(message)][1])


def _inside(page: Page, section: range, name: Name) -> str:
    """A key, a line or a kind of value within a section, under that section's title."""
    if name.value:
        text = page.take_values(section, name.value)
    elif name.line is not None:
        text = page.take_line(section, name.line)
    else:
        text = page.take_key(section, name.last, nested=True)
    return f"{page.heading(section)}:\n{text}" if text and page.heading(section) else text


def _run(page: Page, section: range) -> range:
    titled = (at for at in range(section.start, len(page.passages)) if page.passages[at].titles)
    return range(section.start, max(section.stop, next(titled, section.stop)))
